package cu_test

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/driver/cu"
)

// The name of the first GPU, or the reason why there is none.
func Example() {
	if err := cu.Init(0).Err(); err != nil {
		fmt.Println(err)
		return
	}
	var dev cu.Device
	if err := cu.DeviceGet(&dev, 0).Err(); err != nil {
		fmt.Println(err)
		return
	}
	name := make([]byte, 256)
	if err := cu.DeviceGetName(&name[0], int32(len(name)), dev).Err(); err != nil {
		fmt.Println(err)
		return
	}
	name, _, _ = bytes.Cut(name, []byte{0})
	fmt.Println(string(name))
}

func ExampleResult() {
	err := fmt.Errorf("loading the weights: %w", cu.ErrorOutOfMemory)
	fmt.Println(err)
	fmt.Println(errors.Is(err, cu.ErrorOutOfMemory))
	// Output:
	// loading the weights: out of memory (CUDA_ERROR_OUT_OF_MEMORY, 2)
	// true
}
