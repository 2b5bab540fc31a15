package collective

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/gate"
)

// Each Comm has a goroutine that joins the library's communicator, watches it and frees it. Any of
// those can block on other ranks, so nobody waits for that goroutine without a limit.

const (
	// watchInterval is how often a communicator is asked whether it has failed.
	watchInterval = 20 * time.Millisecond

	// freeTime is how long closing waits for the library, which can wait for other ranks of this
	// host. It then finishes in the background.
	freeTime = 5 * time.Second

	defaultCloseTimeout = 5 * time.Second
)

// start returns a Comm that has begun to join. joined gets the outcome of that.
func start(dev *core.Device, rank, size int, closeTimeout time.Duration, begin joiner, joined chan<- error) (*Comm, error) {
	c := &Comm{
		dev: dev, rank: rank, size: size, closeTimeout: closeTimeout, library: make(chan calls.Communicator, 1),
		ended: make(chan bool, 1), released: make(chan struct{}), freed: make(chan struct{}),
	}
	return c, dev.Call(joinOp, func(t calls.Table, handle cu.Context) error {
		// The context must outlast the library's communicator, even if dev stops waiting for that.
		keeper, err := core.Open(dev.Driver(), dev.Ordinal())
		if err != nil {
			return err
		}
		c.alive, c.end = context.WithCancelCause(context.Background())
		_ = c.object.Track(dev, core.Communicator, (*commOwner)(c), core.Mark{}) // cannot fail within Call
		hook := dev.OnClose(core.Caches, func() error { c.waitUntilFreed(freeTime); return nil })
		go func() {
			c.serve(t, handle, begin, joined)
			_ = keeper.Close() // it owns nothing
			close(c.freed)
			_ = hook.Run() // only to remove it
		}()
		return nil
	})
}

// serve takes the library's communicator from its beginning to its end.
func (c *Comm) serve(t calls.Table, handle cu.Context, begin joiner, joined chan<- error) {
	runtime.LockOSThread() // as a Communicator requires
	defer runtime.UnlockOSThread()
	var (
		library calls.Communicator
		err     error
	)
	gate.NoteStalls(t, func() { // joining loads kernels
		if library, err = begin(t, handle); err == nil {
			err = await(c.alive, func() (bool, error) {
				if err := c.dev.Check(joinOp); err != nil {
					return false, err
				}
				return library.Poll()
			})
		}
	})
	if err != nil {
		err = cmp.Or(c.dev.Check(joinOp), err) // a closing device ends the wait by releasing c
		c.fail(err)
	}
	joined <- err
	if library == nil {
		return
	}
	c.library <- library
	c.watch()

	failed := <-c.ended || err != nil
	<-c.library
	gate.NoteStalls(t, func() { free(library, failed) })
}

// watch returns when c has ended. Until then it fails c if the library finds an error in the
// background, or a closing device has waited too long. Otherwise this rank's kernel, and whatever
// waits for it, would wait for ever for a rank that has gone.
func (c *Comm) watch() {
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	for lastOpen := time.Now(); ; {
		select {
		case <-c.alive.Done():
			return
		case <-tick.C:
		}
		switch {
		case c.dev.Health() != nil:
			c.fail(c.dev.Health())
		case !c.holdsUpAClose():
			lastOpen = time.Now()
		case time.Since(lastOpen) > c.closeTimeout:
			c.fail(c.unfinished("device"))
		}
		select {
		case library := <-c.library:
			if _, err := library.Poll(); err != nil {
				c.fail(err)
			}
			c.library <- library
		default: // whoever has it is polling
		}
	}
}

// holdsUpAClose reports whether c's device is closing, or another on which c has work.
func (c *Comm) holdsUpAClose() bool {
	for m := range c.object.Pending().Marks() {
		if m.Stream().Device().Check("") != nil {
			return true
		}
	}
	return c.dev.Check("") != nil
}

func (c *Comm) unfinished(closed string) error {
	return fmt.Errorf("%w, and its operations did not finish within %v", cudaerr.Closed(closed), c.closeTimeout)
}

// free first sends what is still in buffers, which other ranks may be waiting for, unless the
// communicator has failed. No error here affects this rank's results, and nothing is left to try.
func free(library calls.Communicator, failed bool) {
	ctx, cancel := context.WithTimeout(context.Background(), freeTime)
	defer cancel()
	if failed || library.StartFlush() != nil || await(ctx, library.Poll) != nil {
		_ = library.Abort()
	} else {
		_ = library.Destroy()
	}
}

// fail has c aborted, and reports whether it had not ended already. It does not wait.
func (c *Comm) fail(cause error) (first bool) {
	c.ending.Do(func() {
		c.end(fmt.Errorf("the communicator has failed: %w", cause))
		c.object.Abort() // before the library lets those streams go on
		c.ended <- true
		first = true
	})
	return first
}

// drain waits for the queued operations. If they take too long it aborts them, and says so.
func (c *Comm) drain() error {
	ctx, cancel := context.WithTimeout(c.alive, c.closeTimeout)
	defer cancel()
	err := c.object.Pending().Wait(ctx)
	if err != nil && ctx.Err() != nil {
		err = c.unfinished("communicator")
	}
	if err != nil && c.fail(err) {
		return err
	}
	return nil
}

func (c *Comm) waitUntilFreed(limit time.Duration) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-c.freed:
	case <-timer.C:
	}
}

type commOwner Comm

// AbortCause implements [core.AbortableOwner].
func (o *commOwner) AbortCause() error { return context.Cause(o.alive) }

// Release does not wait. NCCL frees a communicator only after the graphs that have captured it,
// and the caller may be about to destroy those.
func (o *commOwner) Release(core.Fence) error {
	c := (*Comm)(o)
	close(c.released)
	go func() {
		_ = c.drain() // the streams report it
		c.ending.Do(func() {
			c.end(cudaerr.Closed("communicator"))
			c.ended <- false
		})
	}()
	return nil
}

// await polls until something is done or ctx ends. Queueing an operation takes microseconds, and
// making connections takes seconds.
func await(ctx context.Context, poll func() (done bool, err error)) error {
	const spin, longestSleep = 500 * time.Microsecond, 2 * time.Millisecond
	for start := time.Now(); ; {
		if done, err := poll(); done || err != nil {
			return err
		}
		switch waited := time.Since(start); {
		case waited < spin: // without yielding, which costs a locked thread more than this takes
		case ctx.Err() != nil:
			return ctx.Err()
		default:
			time.Sleep(min(waited/8, longestSleep))
		}
	}
}
