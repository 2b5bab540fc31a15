// Command tma blurs an image with a kernel of its own that uses bulk tensor
// copies (TMA), compiled at run time, and checks the result on the CPU.
//
// It needs NVRTC and a GPU of compute capability 9.0 or later.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/async/tile"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/nvrtc"
)

//go:embed blur.cu
var source string

const (
	rows, cols         = 1080, 1900 // neither is a whole number of tiles
	tileRows, tileCols = 32, 64
)

var kernelName = fmt.Sprintf("blur<%d, %d>", tileRows, tileCols)

func main() {
	log.SetFlags(0)
	dev, err := driver.Open(0)
	if err != nil {
		log.Fatal(err)
	}
	err = run(context.Background(), dev)
	if closeErr := dev.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("blurred %d×%d pixels with %s, and the CPU agrees\n", cols, rows, kernelName)
}

func run(ctx context.Context, dev *driver.Device) error {
	image := make([]float32, rows*cols)
	for i := range image {
		image[i] = float32(rand.IntN(256))
	}
	blurred, err := blur(ctx, dev, image)
	if err != nil {
		return err
	}
	for i, got := range blurred {
		if want := meanAround(image, i/cols, i%cols); got != want {
			return fmt.Errorf("pixel %d is %v, and should be %v", i, got, want)
		}
	}
	return nil
}

func blur(ctx context.Context, dev *driver.Device, image []float32) ([]float32, error) {
	kernel, err := compile(dev)
	if err != nil {
		return nil, err
	}
	s, err := dev.NewStream()
	if err != nil {
		return nil, err
	}
	defer s.Close()

	both, err := alloc.Make[float32](s, 2*len(image))
	if err != nil {
		return nil, err
	}
	defer both.Close()
	in, out := both.Slice(0, len(image)), both.Slice(len(image), both.Len())
	if err := async.Upload(ctx, s, in, image); err != nil {
		return nil, err
	}

	// Each map has the shape of the kernel's array in shared memory.
	src, err := tile.NewTensorMap(tile.Of(in, rows, cols), []int{tileRows + 2, tileCols + 8})
	if err != nil {
		return nil, err
	}
	dst, err := tile.NewTensorMap(tile.Of(out, rows, cols), []int{tileRows, tileCols})
	if err != nil {
		return nil, err
	}
	config := driver.LaunchConfig{
		Grid:  driver.Dim{X: (cols + tileCols - 1) / tileCols, Y: (rows + tileRows - 1) / tileRows},
		Block: driver.Dim{X: 256},
	}
	if err := s.Launch(kernel, config, dst, src); err != nil {
		return nil, err
	}
	blurred := make([]float32, len(image))
	return blurred, async.Download(ctx, s, blurred, out)
}

// compile returns the kernel, whose module the device closes.
func compile(dev *driver.Device) (*driver.Kernel, error) {
	prog, err := nvrtc.Compile(dev, source, nvrtc.File("blur.cu"), nvrtc.Headers(tile.Headers()), nvrtc.Names(kernelName))
	if err != nil {
		return nil, err
	}
	mod, err := dev.LoadModule(prog.Image)
	if err != nil {
		return nil, err
	}
	return mod.Kernel(prog.Names[kernelName])
}

func meanAround(image []float32, row, col int) float32 {
	var sum float32
	for y := max(row-1, 0); y <= min(row+1, rows-1); y++ {
		for x := max(col-1, 0); x <= min(col+1, cols-1); x++ {
			sum += image[y*cols+x]
		}
	}
	return sum / 9
}
