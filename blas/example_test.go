package blas_test

import (
	"context"
	"fmt"
	"log"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/blas"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// open stands for driver.Open(0). This GPU is simulated, so that the examples run anywhere.
func open() (*driver.Device, *driver.Stream) {
	dev := must(must(cudatest.New()).Open(0))
	return dev, must(dev.NewStream())
}

func bufferOf(s *driver.Stream, values ...float32) alloc.Buffer[float32] {
	buf := must(alloc.Make[float32](s, len(values)))
	if err := async.Upload(context.Background(), s, buf, values); err != nil {
		log.Fatal(err)
	}
	return buf
}

func valuesOf(s *driver.Stream, buf alloc.Buffer[float32]) []float32 {
	values := make([]float32, buf.Len())
	return must(values, async.Download(context.Background(), s, values, buf))
}

// A layer of a neural network: y = ReLU(x·wᵀ + bias).
func ExampleMul() {
	dev, s := open()
	defer dev.Close()
	x := blas.MatrixOf(bufferOf(s, 1, 2, 3, 4, 5, 6), 2, 3)  // two inputs
	w := blas.MatrixOf(bufferOf(s, 1, 1, 1, 1, 0, -1), 2, 3) // a row for each output
	y := must(alloc.Make[float32](s, 4))

	err := blas.Mul(s, blas.MatrixOf(y, 2, 2), x, w.T(), blas.Bias(bufferOf(s, -10, 3)), blas.ReLU())
	fmt.Println(valuesOf(s, y), err)
	// Output: [0 1 5 1] <nil>
}

// A residual connection: y += w·x.
func ExampleMulVec() {
	dev, s := open()
	defer dev.Close()
	w := blas.MatrixOf(bufferOf(s, 1, 2, 3, 4, 5, 6), 2, 3)
	x, y := bufferOf(s, 1, 0, -1), bufferOf(s, 10, 20)

	err := blas.MulVec(s, blas.VectorOf(y), w, blas.VectorOf(x), blas.Accumulate(1))
	fmt.Println(valuesOf(s, y), err)
	// Output: [8 18] <nil>
}

// Three matrices, each times the same one, which swaps their columns.
func ExampleMulBatch() {
	dev, s := open()
	defer dev.Close()
	a := blas.BatchOf(bufferOf(s, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12), 3, 2, 2)
	swap := blas.MatrixOf(bufferOf(s, 0, 1, 1, 0), 2, 2)
	c := must(alloc.Make[float32](s, 12))

	err := blas.MulBatch(s, blas.BatchOf(c, 3, 2, 2), a, swap.Batch(3, 0))
	fmt.Println(valuesOf(s, c), err)
	// Output: [2 1 4 3 6 5 8 7 10 9 12 11] <nil>
}
