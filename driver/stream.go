package driver

import (
	"context"
	"errors"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
)

// Stream is a queue of work that the GPU runs in order. It never synchronises
// with CUDA's default stream.
//
// Queueing does not block until the driver's queue, about a thousand operations
// long, is full.
type Stream struct {
	queueTag
	_ core.Stream
}

// queueTag makes a Stream an async.Copier.
type queueTag = core.QueueTag

// StreamOption is an option of [Device.NewStream] and [Stream.Fork].
type StreamOption func(*streamOptions)

type streamOptions struct {
	priority    int
	hasPriority bool
}

// Priority has a stream's kernels scheduled ahead of others'. As in CUDA, the
// default is 0 and lower numbers are more urgent; see [Device.Priorities].
func Priority(p int) StreamOption {
	return func(o *streamOptions) { o.priority, o.hasPriority = p, true }
}

// Priorities returns the least and the most urgent priority of a stream.
func (d *Device) Priorities() (least, greatest int, err error) {
	err = d.core().Call("read stream priorities", func(t calls.Table, c cu.Context) error {
		least, greatest, err = t.CtxGetStreamPriorityRange(c)
		return err
	})
	return least, greatest, err
}

// NewStream creates a stream. The caller closes it, or leaves that to the device.
// The driver's streams are reused, so making one for each request is cheap.
func (d *Device) NewStream(options ...StreamOption) (*Stream, error) {
	o := funcopt.Apply(options)
	if err := d.checkPriority(o.priority); err != nil {
		return nil, cudaerr.Wrap("create stream", err)
	}
	s, err := d.core().NewStream(o.priority)
	return publicStream(s), err
}

func (d *Device) checkPriority(p int) error {
	if p == 0 {
		return nil
	}
	least, greatest, err := d.Priorities()
	if err == nil && (p > least || p < greatest) {
		err = cudaerr.Invalid("priority %d is not between %d and %d", p, greatest, least)
	}
	return err
}

// BorrowStream wraps a stream that another library made in this GPU's primary
// context; 0 is CUDA's default stream. Close the wrapper, which leaves the
// stream itself alone, before its owner destroys it.
func (d *Device) BorrowStream(handle cu.Stream) (*Stream, error) {
	s, err := d.core().BorrowStream(handle)
	return publicStream(s), err
}

// Device returns the device that owns the stream.
func (s *Stream) Device() *Device {
	if s == nil {
		return nil
	}
	return publicDevice(s.core().Device())
}

// Raw returns the CUstream, for another library to queue work on, or 0 once
// the stream is closed. Declare the buffers of such work with [Stream.Use], or let
// [Stream.Do] give you the handle and do that.
func (s *Stream) Raw() cu.Stream { return s.core().Expose() }

// Wait waits for the work queued before it was called, and returns the first
// fault of the context, if any. It spins briefly and then sleeps, and any number
// of waiters share a few threads. If ctx ends first, the work goes on and its
// memory stays safe.
func (s *Stream) Wait(ctx context.Context) error { return s.core().Wait(ctx, "wait for stream") }

// Memory is GPU memory that work can use: an alloc.Buffer of any element type,
// a [Global], or the memory behind a tile.TensorMap. No other type can implement it.
type Memory interface{ memory }

type memory = core.Memory

// Use declares memory that work on s reaches in a way that cannot be seen:
// through an address inside a struct, or in a call to another library. Call it
// before queueing that work. When the memory is closed, its release follows all
// that has been queued on s until then.
func (s *Stream) Use(memory ...Memory) error {
	const op = "use memory"
	objects := make([]*core.Object, len(memory))
	for i, m := range memory {
		span := core.SpanOf(m)
		if err := span.Err(); err != nil {
			return cudaerr.Wrap(op, err)
		}
		objects[i] = span.Object()
	}
	return s.core().Use(op, objects...)
}

// Close stops the stream taking work. It does not wait: what is queued still runs. Only
// a borrowed stream, which its owner may destroy next, blocks as a launch would.
//
// A stream that is being captured stays open, and the error matches [ErrCapturing].
func (s *Stream) Close() error {
	ctx := core.NoWait
	if s.core().Borrowed() {
		ctx = context.Background()
	}
	if err := s.core().CheckNotCapturingContext(ctx, "close stream"); errors.Is(err, ErrCapturing) {
		return err
	}
	return s.core().Close()
}
