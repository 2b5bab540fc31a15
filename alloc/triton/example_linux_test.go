package triton_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/purecuda/purecuda/alloc/triton"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver/cudatest"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// This builds the body of a request, on a simulated GPU and with no server. A real
// program gives NewRegion a [triton.Server], and calls Register before the request.
func Example() {
	ctx := context.Background()
	dev := must(must(cudatest.New()).Open(0))
	defer dev.Close()
	s := must(dev.NewStream())

	region := must(triton.NewRegion(dev, nil, "myapp", 1<<20))
	defer region.Close()
	x := must(triton.NewTensor[float32](region, "x", 1, 3))
	y := must(triton.NewTensor[int64](region, "y", 1))

	if err := async.Upload(ctx, s, x.Buffer(), []float32{1, 2, 3}); err != nil {
		log.Print(err)
		return
	}
	fmt.Printf("%s\n", must(json.Marshal(must(x.Input(ctx))))) // waits for the upload
	fmt.Printf("%s\n", must(json.Marshal(must(y.Output(ctx)))))
	// Output:
	// {"name":"x","shape":[1,3],"datatype":"FP32","parameters":{"shared_memory_region":"myapp","shared_memory_byte_size":12}}
	// {"name":"y","parameters":{"shared_memory_region":"myapp","shared_memory_byte_size":8,"shared_memory_offset":256}}
}
