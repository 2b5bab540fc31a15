package driver

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
	"github.com/purecuda/purecuda/internal/share"
)

// Event stands for a point in a stream: the one at which it was last recorded.
// An event that has never been recorded counts as done.
type Event struct {
	object   core.Object
	handle   cu.Event
	flags    calls.EventFlags
	recorded atomic.Bool

	onlyInCapture atomic.Bool // its last Record was captured, and no replay repeats it

	exported share.Record // zero unless it was made with Interprocess
	drop     func() error // replaces destroying the handle, if other Events may share it
}

// EventOption is an option of [Device.NewEvent].
type EventOption func(*eventOptions)

type eventOptions struct{ timing, interprocess bool }

// Timing has an event note the GPU's time, for [Event.Since]. That makes it
// slower to record.
func Timing() EventOption { return func(o *eventOptions) { o.timing = true } }

// NewEvent creates an event. The caller closes it, or leaves that to the device.
func (d *Device) NewEvent(options ...EventOption) (*Event, error) {
	const op = "create event"
	flags := calls.EventDisableTiming
	switch o := funcopt.Apply(options); {
	case o.timing && o.interprocess:
		return nil, cudaerr.Wrap(op, cudaerr.Invalid("an interprocess event cannot be timed"))
	case o.interprocess:
		return d.newEvent(op, interprocessFlags, (*Event).createShared)
	case o.timing:
		flags = 0
	}
	return d.newEvent(op, flags, func(e *Event, d *core.Device) (err error) {
		t, c := d.Calls()
		e.handle, err = t.EventCreate(c, flags)
		return err
	})
}

func (d *Device) newEvent(op string, flags calls.EventFlags, create func(*Event, *core.Device) error) (*Event, error) {
	e := &Event{flags: flags}
	err := d.core().Call(op, func(calls.Table, cu.Context) error {
		if err := d.core().RetryOutOfMemory(func() error { return create(e, d.core()) }); err != nil {
			return err
		}
		return e.object.Track(d.core(), core.Event, (*eventOwner)(e), core.Mark{})
	})
	if err != nil {
		return nil, err
	}
	return e, nil
}

type eventOwner Event

// Release does not wait, since the driver keeps an event for the work that needs it.
func (e *eventOwner) Release(core.Fence) error {
	if e.drop != nil {
		return e.drop()
	}
	t, c := e.object.Device().Calls()
	return t.EventDestroy(c, e.handle)
}

// with runs fn while the event cannot be released.
func (e *Event) with(op string, fn func(*core.Device) error) error {
	if e == nil {
		return cudaerr.Wrap(op, core.NotCreated(core.Event))
	}
	return e.object.With(op, core.Event, fn)
}

// Record moves e to the end of the work queued on s so far. Both are of one GPU.
//
// In a capture, it gives the capture's other streams a point to wait for. An event made
// with [Timing] is also recorded by each replay, so that a part of a graph can be timed.
func (s *Stream) Record(e *Event) error {
	const op = "record event"
	if err := s.checkNoForeignCapture(op); err != nil {
		return err
	}
	return e.with(op, func(d *core.Device) error {
		if !d.SameGPU(s.core().Device()) {
			return cudaerr.Invalid("the event and the stream belong to different GPUs")
		}
		if s.core().Capturing() {
			return s.captureRecord(op, e)
		}
		err := s.core().Enqueue(op, func(t calls.Table, c cu.Context, h cu.Stream) error {
			if err := t.EventRecord(c, e.handle, h); err != nil || e.flags&calls.EventInterprocess == 0 {
				return err
			}
			return s.core().Flush(t, c)
		})
		if err == nil {
			e.recorded.Store(true)
			e.onlyInCapture.Store(false)
		}
		return err
	})
}

// WaitEvent makes later work on s wait for the point that e stands for now,
// which may be on another GPU. It does not block the host. In a capture, e must
// have been recorded in that capture.
func (s *Stream) WaitEvent(e *Event) error {
	const op = "make stream wait for event"
	if err := s.checkNoForeignCapture(op); err != nil {
		return err
	}
	return e.with(op, func(d *core.Device) error {
		if s.core().Capturing() {
			return s.captureWait(op, e)
		}
		if err := cmp.Or(d.CheckSameDriver(s.core().Device()), e.checkRecordedOutsideCapture()); err != nil {
			return err
		}
		return s.core().Enqueue(op, func(t calls.Table, c cu.Context, h cu.Stream) error {
			return t.StreamWaitEvent(c, h, e.handle)
		})
	})
}

// Poll reports whether the event's stream has passed it, without waiting.
func (e *Event) Poll() (done bool, err error) {
	const op = "query event"
	err = e.with(op, func(d *core.Device) error {
		if err := e.checkRecordedOutsideCapture(); err != nil {
			return err
		}
		t, c := d.Calls()
		done, err = t.EventQuery(c, e.handle)
		return d.Wrap(op, err)
	})
	return done, err
}

// Wait waits until the event is done, in the way of [Stream.Wait].
func (e *Event) Wait(ctx context.Context) error {
	const op = "wait for event"
	switch {
	case e == nil:
		return cudaerr.Wrap(op, core.NotCreated(core.Event))
	case ctx == nil:
		return cudaerr.Wrap(op, core.ContextErr(ctx))
	}
	return e.object.WithContext(ctx, op, core.Event, func(*core.Device) error {
		if err := e.checkRecordedOutsideCapture(); err != nil {
			return err
		}
		return core.AwaitEvent(ctx, &e.object, e.handle)
	})
}

// Since returns the GPU's time from start to e, to about half a microsecond.
// Both must have been made with [Timing], recorded and passed.
func (e *Event) Since(start *Event) (elapsed time.Duration, err error) {
	const op = "time events"
	err = e.with(op, func(d *core.Device) error {
		return start.with(op, func(other *core.Device) error {
			switch {
			case (e.flags|start.flags)&calls.EventDisableTiming != 0:
				return cudaerr.Invalid("both events must be made with the Timing option")
			case !e.recorded.Load() || !start.recorded.Load():
				return cudaerr.Invalid("both events must have been recorded")
			case !d.SameGPU(other):
				return cudaerr.Invalid("the events belong to different GPUs")
			}
			t, c := d.Calls()
			ms, err := t.EventElapsedTime(c, start.handle, e.handle)
			switch {
			case errors.Is(err, cu.ErrorNotReady):
				return cudaerr.Explain(err, "wait for both events first")
			case errors.Is(err, cu.ErrorInvalidHandle):
				return cudaerr.Explain(err, "an event that was recorded in a capture has no time until the graph is replayed")
			}
			elapsed = time.Duration(float64(ms) * float64(time.Millisecond))
			return d.Wrap(op, err)
		})
	})
	return elapsed, err
}

// Raw returns the CUevent, which is valid until Close, or else 0.
func (e *Event) Raw() (handle cu.Event) {
	_ = e.with("", func(*core.Device) error {
		handle = e.handle
		e.recorded.Store(true) // other code may record it
		e.onlyInCapture.Store(false)
		return nil
	})
	return handle
}

// Close releases the event. Streams that already wait for it still do.
func (e *Event) Close() error {
	if e == nil || e.object.Device() == nil {
		return cudaerr.Wrap("close event", core.NotCreated(core.Event))
	}
	return e.object.Close()
}
