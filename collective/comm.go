package collective

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Comm is one rank's end of a communicator. It is safe from any goroutine, but all ranks must run
// their operations in the same order.
type Comm struct {
	object     core.Object // operations and graphs use it, so that it outlasts them
	dev        *core.Device
	rank, size int

	closeTimeout time.Duration

	// library holds the library's communicator while nobody is calling it. Whoever frees it takes
	// it out for good. Nothing that waits for the GPU is done while it is out.
	library chan calls.Communicator

	// alive ends when the communicator fails or is released, with the reason as its cause.
	alive  context.Context
	end    context.CancelCauseFunc
	ending sync.Once

	ended    chan bool     // gets whether it has failed, once its streams have been told
	released chan struct{} // closed once neither the user nor a graph keeps it
	freed    chan struct{} // closed once the library has let go of everything
}

// Rank returns this rank's number, from 0.
func (c *Comm) Rank() int {
	if c == nil {
		return 0
	}
	return c.rank
}

// Size returns the number of ranks.
func (c *Comm) Size() int {
	if c == nil {
		return 0
	}
	return c.size
}

// Err returns nil, or why c can run nothing more: it has failed, or been closed. A failure is final.
// To go on, close c, and have the ranks that are left join a new communicator.
func (c *Comm) Err() error { return cudaerr.Wrap("use communicator", c.check()) }

func (c *Comm) check() error {
	if c == nil || c.dev == nil {
		return core.NotCreated(core.Communicator)
	}
	return cmp.Or(context.Cause(c.alive), c.object.Check())
}

// Close releases c. Wait for its streams first: operations that are still queued get the
// [CloseTimeout], and are then aborted, which is an error. So Close returns even if other ranks have gone. A graph
// that has captured an operation keeps the communicator until the graph is closed too.
func (c *Comm) Close() error {
	const op = "close communicator"
	if c == nil || c.dev == nil {
		return cudaerr.Wrap(op, core.NotCreated(core.Communicator))
	}
	err := cmp.Or(c.drain(), c.object.Close())
	select {
	case <-c.released:
		c.waitUntilFreed(freeTime)
	default:
	}
	return cudaerr.Wrap(op, err)
}
