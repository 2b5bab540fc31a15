package blas_test

import (
	"context"
	"fmt"
	"log"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/blas"
	"github.com/purecuda/purecuda/driver/cudatest"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// A layer of a neural network, y = ReLU(x·wᵀ + bias), on a simulated device.
func ExampleMul() {
	ctx := context.Background()
	dev := must(must(cudatest.New()).Open(0)) // or driver.Open(0)
	defer dev.Close()
	s := must(dev.NewStream())
	upload := func(values ...float32) alloc.Buffer[float32] {
		buf := must(alloc.Make[float32](s, len(values)))
		if err := async.Upload(ctx, s, buf, values); err != nil {
			log.Fatal(err)
		}
		return buf
	}

	x := blas.MatrixOf(upload(1, 2, 3, 4, 5, 6), 2, 3)  // two inputs
	w := blas.MatrixOf(upload(1, 1, 1, 1, 0, -1), 2, 3) // a row for each output
	out := must(alloc.Make[float32](s, 4))
	y := make([]float32, 4)

	err := blas.Mul(s, blas.MatrixOf(out, 2, 2), x, w.T(), blas.Bias(upload(-10, 3)), blas.ReLU())
	if err == nil {
		err = async.Download(ctx, s, y, out)
	}
	fmt.Println(y, err)
	// Output: [0 1 5 1] <nil>
}
