// Package tile moves rectangular pieces of arrays on the GPU.
//
// It offers three ready operations, which need only the driver, and a header and
// tensor maps for kernels of your own.
//
// # Tensors
//
// A [Tensor] gives a buffer a shape, outermost dimension first, as in a Go array
// type. [Tensor.Box] picks a window. Neither moves or owns memory.
//
//	image := tile.Of(buf, 1080, 1920)
//	patch := image.Box([]int{-8, -8}, []int{256, 256}) // sticks out at the top left
//
// # Ready operations
//
// [Copy], [Transpose] and [Reduce] queue work on a stream, like a kernel launch,
// and can be captured in a graph. Each can use plain loads, cp.async or bulk
// tensor copies, and takes the fastest [Path] that the GPU and the alignment allow.
// Any shape and alignment gives the right answer; rows that start and end
// on multiples of 16 bytes are the fastest.
//
//	err := tile.Copy(s, tile.Of(out, 256, 256), patch) // zeros where it sticks out
//
// # Your own kernels
//
// [Headers] holds tile.cuh, which wraps cp.async, the bulk tensor copies of
// compute capability 9.0 (TMA), and their barriers and fences. [NewTensorMap] makes
// the tensor map that a bulk copy needs.
//
//	prog, err := nvrtc.Compile(dev, source, nvrtc.Headers(tile.Headers()))
//	m, err := tile.NewTensorMap(image, []int{32, 64})
//	err = s.Launch(kernel, config, m)
package tile

import (
	"embed"
	"io/fs"
)

//go:embed tile.cuh
var headers embed.FS

// Headers returns a file system that holds tile.cuh, for NVRTC. For nvcc, put
// this package's directory on the include path.
func Headers() fs.FS { return headers }
