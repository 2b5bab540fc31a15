package alloc

import (
	"context"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/fit"
)

// Resource is where [Make] gets memory. It is safe from any goroutine.
//
// A [Supplier] or a [Pool] takes memory from the driver. A [Cache], [Budget],
// [Limit], [Meter] or [Debug] wraps another resource, and they stack in any order.
// But a Budget cannot wait for room under a resource of your own, which has no context.
//
// If a method of your own resource panics or calls [runtime.Goexit], that reaches
// the caller of Make or Close, and the resources above it stay usable. While a
// device is closing, it becomes an error of [driver.Device.Close] instead.
type Resource interface {
	// Allocate returns a block of size bytes, which is more than zero, aligned to
	// 256. Work queued on s from now on may use it, and the CPU may at once if it
	// can reach it. s is never being captured. If there is no room, the error
	// matches [driver.ErrOutOfMemory].
	Allocate(s *driver.Stream, size int) (Block, error)

	// Free takes back a block exactly as Allocate returned it. Queued work may go
	// on using it until the fence is done. An error that matches
	// [driver.ErrInvalid] means that the block was not taken.
	Free(b Block, after Fence) error
}

// Block is memory from a [Resource]. Its unexported fields identify it to the
// resource that made it, so pass on the whole value and not a rebuilt one.
type Block struct {
	Addr cu.DevicePtr // as kernels see it
	Size int
	Host []byte // as the CPU sees it; nil for DeviceMemory, and only then
	Kind Kind

	fromPool bool                 // which peer access does not cover
	serial   uint32               // distinguishes allocations that reuse the same memory
	cached   *fit.Range[blockTag] // set by a Cache
}

// part returns size bytes of b from offset, without the fields that identify b to
// its resource.
func (b *Block) part(offset, size int) Block {
	p := Block{Addr: b.Addr + cu.DevicePtr(offset), Size: size, Kind: b.Kind, fromPool: b.fromPool}
	if b.Host != nil {
		p.Host = b.Host[offset : offset+size : offset+size]
	}
	return p
}

// Fence is the end of the queued work that uses a block. The zero Fence is done.
type Fence struct{ fence core.Fence }

// FenceOn returns the end of the work queued on s so far, for a block that only
// s has used. It does not call the driver.
func FenceOn(s *driver.Stream) Fence {
	if stream := bridge.CoreStream(s); stream.Valid() {
		return Fence{core.FenceAt(stream.Tail())}
	}
	return Fence{}
}

// Poll reports, without waiting, whether the work has finished or can never run.
func (f Fence) Poll() bool { return f.fence.Done() }

// Wait waits until the fence is done or ctx ends.
func (f Fence) Wait(ctx context.Context) error {
	return cudaerr.Wrap("wait for fence", f.fence.Wait(ctx))
}

const (
	allocateOp = "allocate"
	freeOp     = "free"
)

var errNoResource = cudaerr.Invalid("the resource is nil or did not come from its constructor")

func errNotLive(b Block) error {
	return cudaerr.Invalid("the block at %#x was freed already, or is not from this resource", b.Addr)
}
