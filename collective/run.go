package collective

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/gate"
)

// Run queues operations on s, and keeps their buffers until they are done. It works inside a
// capture too. Several operations form a group: they run at the same time, so none may write what
// another uses.
//
// Run does not wait for the operations. But the first one of each kind and size can wait for the
// other ranks, to connect to them. If ctx ends during that, the ranks no longer agree on what was
// queued, so c fails. An error in the arguments leaves c usable.
func (c *Comm) Run(ctx context.Context, s *driver.Stream, ops ...Op) error {
	name := "run collectives"
	if len(ops) == 1 {
		name = opNames[ops[0].kind]
	}
	return cudaerr.Wrap(name, c.run(ctx, name, bridge.CoreStream(s), ops))
}

// opNames are for errors and profiles.
var opNames = [...]string{
	0: "run collective", calls.AllReduce: "all-reduce", calls.Reduce: "reduce", calls.Broadcast: "broadcast",
	calls.AllGather: "all-gather", calls.ReduceScatter: "reduce-scatter", calls.Send: "send", calls.Receive: "receive",
}

func (c *Comm) run(ctx context.Context, name string, s *core.Stream, ops []Op) error {
	if err := cmp.Or(c.check(), s.Check(name), core.ContextErr(ctx)); err != nil {
		return err
	}
	if !s.Device().SameGPU(c.dev) {
		return cudaerr.Invalid("the stream is not on the GPU that joined the communicator")
	}
	g, err := newGroup(c, ops)
	if err != nil || len(g.ops) == 0 {
		return err
	}
	if !s.Capturing() {
		// Another library's graph would not keep the communicator, so its capture is refused.
		if err := s.CheckNotCapturingContext(ctx, name); err != nil {
			return err
		}
		if err := s.WaitForAllocations(ctx, g.uses); err != nil {
			return err
		}
		if err := s.WaitUntilReady(ctx); err != nil {
			return err
		}
	}
	return s.Enqueue(name, func(t calls.Table, _ cu.Context, h cu.Stream) error { return c.queue(ctx, t, g.ops, h) }, g.uses...)
}

// abortTime is how long a call that has given up waits for the library's thread to stop.
const abortTime = 100 * time.Millisecond

// queue runs under the stream's lock, since the library queues the work from a thread of its own.
func (c *Comm) queue(ctx context.Context, t calls.Table, ops []calls.Collective, h cu.Stream) error {
	var library calls.Communicator
	select {
	case library = <-c.library:
	case <-c.alive.Done():
		return context.Cause(c.alive)
	case <-ctx.Done():
		return ctx.Err()
	}
	runtime.LockOSThread() // as a Communicator requires
	defer runtime.UnlockOSThread()
	err := context.Cause(c.alive)
	if err == nil {
		err = gate.Call(t, false, func() error { return library.StartGroup(ops, h) })
	}
	if err == nil {
		err = await(ctx, func() (bool, error) {
			done, err := library.Poll()
			return done, cmp.Or(err, context.Cause(c.alive))
		})
	}
	if err == nil {
		c.library <- library
		return nil
	}

	if errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("rank %d gave up waiting for the others to connect: %w", c.rank, err)
	}
	c.fail(err)
	c.library <- library
	// Aborting stops the library's thread, which must not queue anything after the lock is released.
	c.waitUntilFreed(abortTime)
	return err
}
