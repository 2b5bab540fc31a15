package cudart_test

import (
	"bytes"
	"fmt"

	"github.com/purecuda/purecuda/runtime/cudart"
)

// The name of the first GPU, with whichever libcudart is installed.
func Example() {
	var version int32
	if err := cudart.RuntimeGetVersion(&version).Err(); err != nil {
		fmt.Println(err)
		return
	}

	var name [256]byte
	var r cudart.Result
	if version >= 13000 {
		var prop cudart.DeviceProp13
		r = cudart.GetDeviceProperties(&prop, 0)
		name = prop.Name
	} else {
		var prop cudart.DeviceProp12
		r = cudart.GetDevicePropertiesV2(&prop, 0)
		name = prop.Name
	}
	if r != cudart.Success {
		fmt.Println(r)
		return
	}
	text, _, _ := bytes.Cut(name[:], []byte{0})
	fmt.Println(string(text))
}

func ExampleResult() {
	fmt.Println(cudart.ErrorInsufficientDriver)
	// Output: the driver is missing, or older than this runtime (cudaErrorInsufficientDriver, 35)
}
