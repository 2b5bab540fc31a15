// Package scatter copies many ranges of bytes with one kernel launch, where the
// driver would take a call and a few microseconds for each.
//
// The ranges travel in the launch's parameters. So they need no memory that
// must outlive the call, and a graph can capture them.
package scatter

import (
	"context"
	_ "embed"
	"encoding/binary"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

//go:embed scatter.ptx
var ptx string

const (
	// Unit is the alignment, of target and source to each other, that is fastest.
	Unit = 16

	// KernelName is the name of the kernel in its PTX.
	KernelName = "purecuda_scatter"

	// MaxEntries is how many copies one launch makes: what fits in the 4 KiB of
	// parameters that every driver allows.
	MaxEntries = 168
	entrySize  = 24

	threads    = 256
	blockBytes = 2 * threads * Unit
	maxBlocks  = 512 // for one entry
)

// Kernel is the loaded kernel, which lasts as long as its context.
type Kernel struct{ function cu.Function }

var kernels = core.NewPerDevice(func(owner *core.Device) (*Kernel, error) {
	k := new(Kernel)
	return k, owner.Call("load the copy kernel", func(t calls.Table, c cu.Context) error {
		module, err := core.RetryOutOfMemory(owner, func() (cu.Module, error) {
			module, _, err := t.ModuleLoadData(c, []byte(ptx+"\x00"))
			return module, err
		})
		if err != nil {
			return err
		}
		unload := owner.OnClose(core.Suppliers, func() error { return t.ModuleUnload(c, module) })
		if k.function, err = core.RetryOutOfMemory(owner, func() (cu.Function, error) { return t.ModuleGetFunction(c, module, KernelName) }); err != nil {
			_ = unload.Run() // the first error says more
		}
		return err
	})
})

// Load returns the kernel of d's context. The first call loads it, which can
// wait for running work. If ctx ends first, the loading goes on.
func Load(ctx context.Context, d *core.Device) (*Kernel, error) {
	return kernels.GetContext(ctx, d.ContextOwner())
}

// Launches returns how many launches a list of n copies takes.
func Launches(n int) int { return (n + MaxEntries - 1) / MaxEntries }

// List collects copies for one stream, and launches them whenever it is full.
type List struct {
	table   calls.Table
	context cu.Context
	stream  cu.Stream
	launch  calls.Launch
	filled  int
	longest int
}

// NewList returns an empty list, for use within one [core.Work].
func (k *Kernel) NewList(t calls.Table, c cu.Context, s cu.Stream) *List {
	// The allocator aligns a block of this size to it, which is more than a launch needs.
	params := make([]byte, 4096)
	return &List{table: t, context: c, stream: s, launch: calls.Launch{
		Function: k.function,
		Block:    [3]uint32{threads, 1, 1},
		Args:     [][]byte{params[:MaxEntries*entrySize]},
	}}
}

// Add adds a copy. Those between two calls of Flush run in no particular order.
func (l *List) Add(dst, src cu.DevicePtr, size int) error {
	entry := l.launch.Args[0][l.filled*entrySize:]
	binary.LittleEndian.PutUint64(entry, uint64(dst))
	binary.LittleEndian.PutUint64(entry[8:], uint64(src))
	binary.LittleEndian.PutUint64(entry[16:], uint64(size))
	if l.filled == 0 {
		l.launch.CopiedBytes = 0
	}
	l.longest, l.launch.CopiedBytes = max(l.longest, size), l.launch.CopiedBytes+size
	if l.filled++; l.filled < MaxEntries {
		return nil
	}
	return l.Flush()
}

// Flush queues what has been added.
func (l *List) Flush() error {
	if l.filled == 0 {
		return nil
	}
	l.launch.Grid = [3]uint32{uint32(l.filled), uint32(min(l.longest/blockBytes+1, maxBlocks)), 1}
	l.filled, l.longest = 0, 0
	return l.table.LaunchKernel(l.context, &l.launch, l.stream)
}
