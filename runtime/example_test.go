package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	cudaruntime "github.com/purecuda/purecuda/runtime"
	"github.com/purecuda/purecuda/runtime/cudart"
)

// Memory from cudaMalloc, filled by the runtime on a stream of ours, and read as a
// typed buffer.
func Example() {
	dev, err := driver.Open(0)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer dev.Close()

	got := make([]byte, 4)
	err = cudaruntime.Do(dev, func() error {
		var p unsafe.Pointer
		if err := cudaruntime.Check("cudaMalloc", cudart.Malloc(&p, 4)); err != nil {
			return err
		}
		defer cudart.Free(p) //nolint:errcheck // on the way out
		buf, err := alloc.Borrow[byte](dev, cudaruntime.Addr(p), 4)
		if err != nil {
			return err
		}
		defer buf.Close()

		s, err := dev.NewStream()
		if err != nil {
			return err
		}
		if err := cudaruntime.Check("cudaMemsetAsync", cudart.MemsetAsync(p, 7, 4, cudart.Stream(s.Raw()))); err != nil {
			return err
		}
		return async.Download(context.Background(), s, got, buf)
	})
	fmt.Printf("%d %v\n", got, err)
}

func ExampleCheck() {
	err := cudaruntime.Check("cudaMalloc", cudart.ErrorMemoryAllocation)
	fmt.Println(err)
	fmt.Println(errors.Is(err, driver.ErrOutOfMemory))
	// Output:
	// cuda: cudaMalloc: out of memory (cudaErrorMemoryAllocation, 2)
	// true
}
