package nvrtc_test

import (
	"fmt"
	"log"
	"testing/fstest"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/nvrtc"
)

func ExampleCompile() {
	dev, err := driver.Open(0)
	if err != nil {
		log.Print(err)
		return
	}
	defer dev.Close()

	// An embed.FS or an os.DirFS does as well.
	headers := fstest.MapFS{"twice.cuh": {Data: []byte(`template <class T> __device__ T twice(T x) { return x + x; }`)}}
	prog, err := nvrtc.Compile(dev, `
		#include "twice.cuh"
		template <class T> __global__ void grow(T* x) { x[threadIdx.x] = twice(x[threadIdx.x]); }`,
		nvrtc.Headers(headers), nvrtc.Names("grow<float>"))
	if err != nil {
		log.Print(err) // includes the compiler's log
		return
	}
	mod, err := dev.LoadModule(prog.Image)
	if err != nil {
		log.Print(err)
		return
	}
	grow, err := mod.Kernel(prog.Names["grow<float>"])
	fmt.Println(grow.Name(), err)
}
