package libcuda

import (
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// launchScratch holds what a launch passes by address.
type launchScratch struct {
	params []unsafe.Pointer
	config cu.LaunchConfig
	attrs  [2]cu.LaunchAttribute
	node   cu.KernelNodeParams
}

// The driver reads as many arguments as the kernel has parameters, and before CUDA
// 12.4 cannot say how many that is. So that too few do not have it follow stray
// pointers, spareArgs more follow them, all zero.
const spareArgs = 32

var zeroArg [32 << 10 / 8]uint64 // as large as a kernel's parameters can be

const (
	// From this version on, a launch is known to take its context from its stream, whichever
	// is current. Not having to make it current saves 2% of a launch.
	contextFromStreamSince = 13000

	// The handles up to this one name the default streams of the current context.
	lastDefaultStream = 2
)

func (t *table) LaunchKernel(c cu.Context, l *calls.Launch, s cu.Stream) error {
	scratch, args := t.pointToArgs(l)
	config := scratch.configure(l, s)
	if t.version >= contextFromStreamSince && s > lastDefaultStream && !l.First {
		r := cu.LaunchKernelEx(config, l.Function, args, nil)
		if r != cu.ErrorInvalidContext && r != cu.ErrorInvalidHandle {
			return r.Err()
		}
		// This driver wants the context after all, and has queued nothing.
	}
	return cuLaunchKernelEx(c, config, l.Function, args, nil).Err()
}

// pointToArgs returns l's scratch space, and in it the array of pointers to l's
// arguments that the driver takes.
func (t *table) pointToArgs(l *calls.Launch) (*launchScratch, *unsafe.Pointer) {
	scratch, ok := l.Scratch.(*launchScratch)
	if !ok {
		scratch = new(launchScratch)
		l.Scratch = scratch
	}
	if len(l.Args) == 0 {
		return scratch, nil
	}
	args := l.Args
	if len(scratch.params) < len(args)+spareArgs {
		scratch.params = make([]unsafe.Pointer, 2*len(args)+spareArgs)
	}
	params := scratch.params[:len(args)]
	for i := range args {
		params[i] = address(args[i])
	}
	if t.version < calls.ParamInfoSince {
		for i := range spareArgs {
			scratch.params[len(args)+i] = unsafe.Pointer(&zeroArg)
		}
	}
	return scratch, &params[0]
}

// configure describes a launch to cuLaunchKernelEx.
func (s *launchScratch) configure(l *calls.Launch, stream cu.Stream) *cu.LaunchConfig {
	attrs := s.attrs[:0]
	if l.Cooperative {
		attr := cu.LaunchAttribute{Id: cu.LaunchAttributeCooperative}
		*attr.Value.Cooperative() = 1
		attrs = append(attrs, attr)
	}
	if l.Cluster != [3]uint32{} {
		attr := cu.LaunchAttribute{Id: cu.LaunchAttributeClusterDimension}
		dim := attr.Value.ClusterDim()
		dim.X, dim.Y, dim.Z = l.Cluster[0], l.Cluster[1], l.Cluster[2]
		attrs = append(attrs, attr)
	}
	c := &s.config
	c.GridDimX, c.GridDimY, c.GridDimZ = l.Grid[0], l.Grid[1], l.Grid[2]
	c.BlockDimX, c.BlockDimY, c.BlockDimZ = l.Block[0], l.Block[1], l.Block[2]
	c.SharedMemBytes, c.HStream = l.Shared, stream
	c.Attrs, c.NumAttrs = &s.attrs[0], uint32(len(attrs))
	return c
}
