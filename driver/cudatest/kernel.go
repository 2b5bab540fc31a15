package cudatest

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/sim"
)

// Kernel gives the simulator a Go function to run in place of the named kernel,
// in any module. It is for a kernel that has no PTX, uses an instruction that the
// simulator does not support, or is too slow to interpret. It is called once for
// each launch, and does the work of all threads.
//
// The function takes a [Grid] and then the kernel's parameters, and has no
// results. A slice stands for a pointer: it reaches to the end of the driver's
// allocation, which for cached memory may hold other buffers too, and is nil if
// the GPU cannot reach the address. Other parameters are numbers, or arrays and
// structs of them, of the same size as in the PTX.
//
// A panic, such as an index out of range, is a kernel fault. Its code is
// [cu.ErrorIllegalAddress], unless the value is another [cu.Result]. A function
// that blocks holds up its own stream and no other.
func Kernel(name string, function any) Option {
	k, err := sim.NewKernelOf(function, newGrid)
	return func(s *settings) {
		s.require(err == nil, "kernel %s: %v", name, err)
		if s.Kernels == nil {
			s.Kernels = map[string]*sim.Kernel{}
		}
		s.Kernels[name] = k
	}
}

// Grid is the launch that a simulated kernel runs in. The memory that it gives,
// like the kernel's slices, is valid until the kernel returns.
type Grid struct {
	Blocks       driver.Dim
	Threads      driver.Dim // in each block
	Cluster      driver.Dim // zero without clusters
	SharedMemory int        // dynamic, in bytes

	launch *sim.Grid
}

func newGrid(g *sim.Grid) Grid {
	dim := func(d [3]uint32) driver.Dim { return driver.Dim{X: int(d[0]), Y: int(d[1]), Z: int(d[2])} }
	return Grid{dim(g.Blocks), dim(g.Threads), dim(g.Cluster), int(g.Shared), g}
}

// Size returns the number of threads in the launch.
func (g Grid) Size() int64 {
	volume := func(d driver.Dim) int64 { return int64(d.X) * int64(d.Y) * int64(d.Z) }
	return volume(g.Blocks) * volume(g.Threads)
}

// Global returns the address of a variable that the kernel's PTX declares, or 0.
func (g Grid) Global(name string) cu.DevicePtr {
	if g.launch == nil {
		return 0
	}
	return cu.DevicePtr(g.launch.Global(name))
}

// Slice follows an address that a kernel found in a struct, in memory or with
// [Grid.Global]. The result is what a slice parameter would have been.
func Slice[T any](g Grid, addr cu.DevicePtr) []T {
	if g.launch == nil {
		return nil
	}
	return sim.Slice[T](g.launch, uint64(addr))
}
