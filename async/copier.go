package async

import (
	"context"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Copier is where a copy is queued. Each runs its copies in order, and they
// differ in when a call returns:
//
//   - a [*driver.Stream], once the copy is queued and has finished with its Go slices;
//   - [Blocking] of a stream, once the copy is complete;
//   - a [*Pipeline], at once. Go slices are in use until the copy is complete.
//
// Code that waits for a [Checkpoint] before it touches its slices again is right
// with all three. Buffers may be closed as soon as the call returns. No other type
// can implement Copier.
type Copier interface{ queue }

type (
	queue    = core.Queue
	queueTag = core.QueueTag
)

// Blocking returns a Copier that queues each copy on s and then waits for s.
// There is nothing to close.
func Blocking(s *driver.Stream) Copier { return blocking{stream: bridge.CoreStream(s)} }

type blocking struct {
	queueTag
	stream *core.Stream
}

// job is an operation whose arguments have been checked.
type job struct {
	op   string
	uses []*core.Object // retained from submit until run has returned

	// needsHost is set if run touches Go memory or may wait. Such a job cannot be
	// captured, and a pipeline runs it on its own goroutine.
	needsHost bool

	// run queues the work. It is nil if there is none.
	run func(context.Context, *core.Stream) error
}

// streamOf returns the stream that c's copies end up on, which may be invalid.
func streamOf(c Copier) *core.Stream {
	switch c := c.(type) {
	case *driver.Stream:
		return bridge.CoreStream(c)
	case blocking:
		return c.stream
	case *Pipeline:
		if c != nil {
			return c.stream
		}
	}
	return nil
}

// submit runs j, or adds it to the backlog if c is a pipeline.
func submit(ctx context.Context, c Copier, j job) error {
	if err := check(ctx, c, j); err != nil {
		return err
	}
	s := streamOf(c)
	if err := retainAll(ctx, s.Device(), j.uses); err != nil {
		return cudaerr.Wrap(j.op, err)
	}
	if p, ok := c.(*Pipeline); ok {
		return p.add(task{job: j, ctx: ctx})
	}
	defer releaseAll(ctx, j.uses)
	if j.run == nil {
		return nil
	}
	if err := j.run(ctx, s); err != nil {
		return cudaerr.Wrap(j.op, err)
	}
	if _, ok := c.(blocking); ok {
		return s.Wait(ctx, j.op)
	}
	return nil
}

func check(ctx context.Context, c Copier, j job) (err error) {
	_, blocks := c.(blocking)
	switch p, ok := c.(*Pipeline); {
	case ok:
		err = p.check(j.op)
	case blocks || j.needsHost:
		err = streamOf(c).CheckNotCapturingContext(ctx, j.op)
	default:
		err = streamOf(c).Check(j.op)
	}
	if err != nil {
		return err
	}
	if ctx == nil {
		return cudaerr.Wrap(j.op, core.ContextErr(ctx))
	}
	return cudaerr.Wrap(j.op, withCause(ctx, ctx.Err()))
}

// retainAll keeps the objects from being freed while work on d uses them. If it fails,
// none is retained.
func retainAll(ctx context.Context, d *core.Device, objects []*core.Object) error {
	for i, o := range objects {
		err := d.CheckSameDriver(o.Device())
		if err == nil {
			err = o.Hold()
		}
		if err != nil {
			releaseAll(ctx, objects[:i])
			return err
		}
	}
	return nil
}

func releaseAll(ctx context.Context, objects []*core.Object) {
	for _, o := range objects {
		o.DropContext(ctx)
	}
}
