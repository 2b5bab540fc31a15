package async

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/isolate"
)

// Pipeline is a [Copier] that works in the background, the way cp.async does in
// a kernel: queue copies, commit them as a group, and later wait until only the
// newest groups are pending. It is safe from any goroutine.
//
// A queued Go slice belongs to the pipeline until its group is complete or has
// failed, or Close has returned. The copy's context must last as long: the copy
// may fail if it ends first.
//
// Copies run in order, on a stream of the pipeline's own. To use both directions
// of the bus at once, make two pipelines.
//
// A call with bad arguments returns its error and changes nothing. A copy that
// fails later stops the pipeline: what was queued behind it is dropped, and those
// groups and all further calls return that first error. Waits return it once the
// GPU has finished what it had been given, so the buffers can be used again.
type Pipeline struct {
	queueTag
	stream *core.Stream

	mu            sync.Mutex
	backlog       []task             // tasks not yet on the stream; the first is running
	cancelRunning context.CancelFunc // cancels the running task
	worker        sync.WaitGroup     // the goroutine that runs while there is a backlog
	groups        []*Completion      // oldest first, without those known to be complete
	err           error              // why the pipeline has stopped
	closed        bool
}

// task is a job that a pipeline has accepted.
type task struct {
	job
	ctx  context.Context
	done *Completion // if set, run fills in its mark

	// delayed is set if the task would have gone straight to the driver, had that not
	// been busy. It counts as given to the driver, so nothing cancels it.
	delayed bool
}

// NewPipeline returns an empty pipeline. The caller closes it, or leaves that to
// the device.
func NewPipeline(dev *driver.Device) (*Pipeline, error) {
	s, err := bridge.CoreDevice(dev).NewStream(0)
	if err != nil {
		return nil, cudaerr.Wrap("create pipeline", err)
	}
	return &Pipeline{stream: s}, nil
}

var (
	errNoPipeline     = cudaerr.Invalid("the pipeline is nil or did not come from NewPipeline")
	errPipelineClosed = fmt.Errorf("the pipeline is %w", cudaerr.ErrClosed)
)

// check returns an error unless p takes more work.
func (p *Pipeline) check(op string) error {
	if p == nil || p.stream == nil {
		return cudaerr.Wrap(op, errNoPipeline)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.stopped(op); err != nil {
		return err
	}
	if len(p.backlog) > 0 {
		// Returning the stream's error now would tell the caller that its slices are free
		// while the worker still uses them. The worker will report it.
		return nil
	}
	return p.stream.Check(op)
}

func (p *Pipeline) stopped(op string) error {
	if p.closed {
		return cudaerr.Wrap(op, errPipelineClosed)
	}
	return p.err
}

// add runs or queues t. It takes over the duty to release t.uses.
func (p *Pipeline) add(t task) error {
	p.mu.Lock()
	kept, err := p.addLocked(t)
	p.mu.Unlock()
	if !kept {
		releaseAll(core.NoWait, t.uses)
	}
	return err
}

func (p *Pipeline) addLocked(t task) (kept bool, err error) {
	if err := p.stopped(t.op); err != nil || t.run == nil {
		return false, err
	}
	if len(p.backlog) == 0 && !t.needsHost {
		// If the job would block, the worker runs it from the start. Repeating a part does
		// no harm, since no job writes what it reads.
		if err := t.run(core.NoWait, p.stream); !errors.Is(err, context.Canceled) {
			p.err = cudaerr.Wrap(t.op, err)
			return false, p.err
		}
	}
	if !t.needsHost && p.onlyDelayed() {
		t.delayed, t.ctx = true, context.WithoutCancel(t.ctx)
	}
	if t.done != nil {
		t.done.queued = make(chan struct{})
	}
	if p.backlog = append(p.backlog, t); len(p.backlog) == 1 {
		p.worker.Go(p.drain)
	}
	return true, nil
}

// onlyDelayed reports whether every task in the backlog is delayed. Those always
// come first, and use no Go memory.
func (p *Pipeline) onlyDelayed() bool {
	return len(p.backlog) == 0 || p.backlog[len(p.backlog)-1].delayed
}

// drain runs the backlog until it is empty.
func (p *Pipeline) drain() {
	for more := true; more; {
		p.mu.Lock()
		t, err := p.backlog[0], p.err
		ctx, cancel := context.WithCancel(t.ctx)
		p.cancelRunning = cancel
		p.mu.Unlock()

		if err == nil {
			if err = ctx.Err(); err == nil {
				err = t.run(ctx, p.stream)
			}
			err = cudaerr.Wrap(t.op, withCause(t.ctx, err))
		}
		releaseAll(ctx, t.uses)
		cancel()

		p.mu.Lock()
		if p.err == nil {
			p.err = err
		} else if err != nil {
			err = p.err
		}
		if t.done != nil {
			if t.done.err = err; err != nil {
				t.done.mark = p.stream.Tail()
			}
			close(t.done.queued)
		}
		p.backlog[0], p.backlog = task{}, p.backlog[1:]
		more = len(p.backlog) > 0
		p.mu.Unlock()
	}
}

// Commit ends a group, made of the copies queued since the previous Commit. A group may
// be empty. Commit does not wait. The completion covers this group and all earlier ones.
func (p *Pipeline) Commit() (*Completion, error) { return p.checkpoint("commit group", true) }

func (p *Pipeline) checkpoint(op string, group bool) (*Completion, error) {
	if err := p.check(op); err != nil {
		return nil, err
	}
	done := new(Completion)
	run := func(_ context.Context, s *core.Stream) (err error) {
		done.mark, err = s.Checkpoint(op)
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, err := p.addLocked(task{job: job{op: op, run: run}, ctx: context.Background(), done: done}); err != nil {
		return nil, err
	}
	if group {
		for len(p.groups) > 0 && p.groups[0].isQueued() && p.groups[0].mark.Reached() {
			p.groups[0], p.groups = nil, p.groups[1:]
		}
		p.groups = append(p.groups, done)
	}
	return done, nil
}

// WaitGroup waits until at most the n newest groups are pending. Copies that have
// not been committed do not count. If ctx ends first, the copies go on.
func (p *Pipeline) WaitGroup(ctx context.Context, n int) error {
	const op = "wait for group"
	if err := p.check(op); err != nil {
		return p.waitAfterStop(ctx, err)
	}
	if n < 0 {
		return cudaerr.Wrap(op, cudaerr.Invalid("the number of groups %d is negative", n))
	}
	newest := new(Completion)
	p.mu.Lock()
	if i := len(p.groups) - 1 - n; i >= 0 {
		newest = p.groups[i]
	}
	p.mu.Unlock()
	return newest.Wait(ctx)
}

// WaitAll commits a group and waits for it, and so for every copy queued so far.
func (p *Pipeline) WaitAll(ctx context.Context) error {
	done, err := p.checkpoint("wait for all groups", true)
	if err != nil {
		return p.waitAfterStop(ctx, err)
	}
	return done.Wait(ctx)
}

// waitAfterStop waits until the stream of a stopped pipeline is idle or ctx has ended,
// and then returns why, the error that stopped it.
func (p *Pipeline) waitAfterStop(ctx context.Context, why error) error {
	if p == nil || p.stream == nil {
		return why
	}
	p.mu.Lock()
	cancelled := p.closed && !p.onlyDelayed()
	p.mu.Unlock()
	if cancelled {
		p.worker.Wait() // Close has cancelled the running copy, which may still be touching a slice
	}
	return (&Completion{mark: p.stream.Tail(), err: why}).Wait(ctx)
}

// Then makes s wait for the copies queued so far, and then calls work, which queues on s
// whatever needs those copies. It returns at once, with the completion of what work
// queues.
//
// The pipeline calls work in the background, once those copies have been given to the
// driver. Later copies do not wait for what work queues, and anything else queued on s
// before then does not wait for the copies. work must not wait for the pipeline, nor
// close it or the device, and its buffers must stay open until it has run. If it fails
// or panics, the pipeline stops.
func (p *Pipeline) Then(s *driver.Stream, work func() error) (*Completion, error) {
	const op = "queue work after copies"
	if err := p.check(op); err != nil {
		return nil, err
	}
	compute := bridge.CoreStream(s)
	// If this check would block, the worker makes it instead.
	if err := compute.CheckNotCapturingContext(core.NoWait, op); err != nil && !errors.Is(err, context.Canceled) {
		return nil, err
	}
	if work == nil {
		return nil, cudaerr.Wrap(op, errNilFunc)
	}
	done := new(Completion)
	run := func(ctx context.Context, copies *core.Stream) (err error) {
		if err := compute.CheckNotCapturingContext(ctx, op); err != nil {
			return err
		}
		if err := compute.AfterContext(ctx, op, copies.Tail()); err != nil {
			return err
		}
		if err := isolate.Call(work); err != nil {
			return fmt.Errorf("%w", err) // keeps the name of the operation that failed
		}
		done.mark, err = compute.Checkpoint(op)
		return err
	}
	if err := p.add(task{job: job{op: op, needsHost: true, run: run}, ctx: context.Background(), done: done}); err != nil {
		return nil, err
	}
	return done, nil
}

var errNilFunc = cudaerr.Invalid("the function is nil")

// Close stops the pipeline, and returns once it no longer uses any Go slice. It
// does not wait for the GPU: what the driver has been given still runs. Anything
// else is dropped, which Close reports as an error, so call WaitAll first.
func (p *Pipeline) Close() error {
	const op = "close pipeline"
	if p == nil || p.stream == nil {
		return cudaerr.Wrap(op, errNoPipeline)
	}
	var dropped error
	p.mu.Lock()
	p.closed = true
	if len(p.backlog) > 0 && p.onlyDelayed() {
		p.mu.Unlock()
		go func() {
			p.worker.Wait()
			_ = p.stream.Close() // a failure only leaves the handle to the context
		}()
		return nil
	}
	if p.err == nil && len(p.backlog) > 0 {
		dropped = cudaerr.Wrap(op, fmt.Errorf("unfinished work was dropped, since %w", errPipelineClosed))
		p.err = dropped
		if p.cancelRunning != nil {
			p.cancelRunning()
		}
	}
	p.mu.Unlock()
	p.worker.Wait()
	if err := p.stream.Close(); err != nil {
		return cudaerr.Wrap(op, err)
	}
	return dropped
}
