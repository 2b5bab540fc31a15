package async

import (
	"cmp"
	"context"
	"sync"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Completion represents the point at which some queued work is complete. It is safe to
// use from any goroutine, may be ignored, and needs no closing. The zero Completion is
// complete.
type Completion struct {
	// queued is closed once all the work has been given to the driver, or that has
	// failed. mark and err are set before then. It is nil if the work was already with
	// the driver when the Completion was made.
	queued chan struct{}
	mark   core.Mark // after all the work that the driver was given
	err    error

	// The stream gives a panic once, and every waiter must learn of it.
	takePanic sync.Once
	panicked  error

	watch sync.Once
	done  chan struct{}
}

var errNilCompletion = cudaerr.Invalid("the completion is nil")

// Checkpoint returns the completion of all that has been queued on c so far,
// kernels included. It does not wait.
func Checkpoint(c Copier) (*Completion, error) {
	const op = "take checkpoint"
	if p, ok := c.(*Pipeline); ok {
		return p.checkpoint(op, false)
	}
	mark, err := streamOf(c).Checkpoint(op)
	if err != nil {
		return nil, err
	}
	return &Completion{mark: mark}, nil
}

// After makes later work on c wait for done, which may come from any stream or pipeline,
// on any GPU. If done fails and c is a pipeline, the pipeline fails; on any other
// copier, After returns the error.
//
// After does not wait for done to complete, unless c is [Blocking]. But a stream
// can only be told to wait for work that the driver has been given. So if c is a
// stream and done is from a pipeline that is still staging Go slices, After waits
// for the staging. [Pipeline.Then] never waits.
func After(ctx context.Context, c Copier, done *Completion) error {
	const op = "order work"
	if done == nil {
		return cudaerr.Wrap(op, errNilCompletion)
	}
	j := job{op: op, needsHost: !done.isQueued(), run: func(ctx context.Context, s *core.Stream) error {
		if err := done.awaitQueued(ctx); err != nil {
			return err
		}
		if from := done.mark.Stream(); from != nil && from.Device().Health() != nil {
			return from.Device().Health()
		}
		return s.AfterContext(ctx, op, done.mark)
	}}
	if _, ok := c.(*Pipeline); !ok {
		j.needsHost = true // so that a capture always refuses it, whatever the state of done
	}
	return submit(ctx, c, j)
}

func (c *Completion) isQueued() bool {
	select {
	case <-c.queued:
		return true
	default:
		return c.queued == nil
	}
}

func (c *Completion) awaitQueued(ctx context.Context) error {
	if !c.isQueued() {
		select {
		case <-c.queued:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return c.err
}

// Wait waits until the work is complete, or has failed and left nothing running.
// If ctx ends first, the work goes on.
//
// It returns the panic of a kernel in that work, unless another wait or a Download has
// already. Further calls return the same, but later work on the stream is not affected.
func (c *Completion) Wait(ctx context.Context) error {
	const op = "wait for completion"
	switch {
	case c == nil:
		return cudaerr.Wrap(op, errNilCompletion)
	case ctx == nil:
		return cudaerr.Wrap(op, core.ContextErr(ctx))
	}
	if err := c.awaitQueued(ctx); !c.isQueued() {
		return cudaerr.Wrap(op, err)
	}
	err := c.mark.Wait(ctx)
	if err == nil {
		err = c.kernelPanic()
	}
	return cmp.Or(c.err, cudaerr.Wrap(op, err))
}

// Poll reports whether Wait would return at once, and with which error.
func (c *Completion) Poll() (done bool, err error) {
	const op = "poll completion"
	switch {
	case c == nil:
		return true, cudaerr.Wrap(op, errNilCompletion)
	case !c.isQueued():
		return false, nil
	}
	if done, err = c.mark.Poll(); !done && err == nil {
		return false, nil
	}
	if err == nil {
		err = c.kernelPanic()
	}
	return true, cmp.Or(c.err, cudaerr.Wrap(op, err))
}

// kernelPanic returns the panic in the work, which is complete.
func (c *Completion) kernelPanic() error {
	c.takePanic.Do(func() { c.panicked = c.mark.TakePanic() })
	return c.panicked
}

// Done returns a channel that is closed once the work is complete or has failed.
// Poll then says which.
func (c *Completion) Done() <-chan struct{} {
	if c == nil {
		return new(Completion).Done()
	}
	c.watch.Do(func() {
		c.done = make(chan struct{})
		if c.isQueued() && c.mark.Done() {
			close(c.done)
			return
		}
		go func() {
			defer close(c.done)
			_ = c.awaitQueued(context.Background()) // Poll gives the errors
			_ = c.mark.WaitUninterruptibly()
		}()
	})
	return c.done
}
