package alloc

import (
	"context"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/core"
)

// Resource is where [Make] gets memory. It is safe from any goroutine.
type Resource interface {
	// Allocate returns a block of size bytes, which is more than zero, aligned to
	// 256. Work queued on s from now on may use it, and the CPU may at once if it
	// can reach it. s is never being captured.
	Allocate(s *driver.Stream, size int) (Block, error)

	// Free takes back a block exactly as Allocate returned it. Queued work may go
	// on using it until the fence is done.
	Free(b Block, after Fence) error
}

// Block is memory from a [Resource].
type Block struct {
	Addr cu.DevicePtr // as kernels see it
	Size int
	Host []byte // as the CPU sees it, or nil
	Kind Kind
}

// Fence is the end of the queued work that uses a block. The zero Fence is done.
type Fence struct{ fence core.Fence }

// Done reports, without waiting, whether the work has finished or can never run.
func (f Fence) Done() bool { return f.fence.Done() }

// Wait waits until the fence is done or ctx ends.
func (f Fence) Wait(ctx context.Context) error { return core.Wrap("wait for fence", f.fence.Wait(ctx)) }
