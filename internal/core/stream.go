package core

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Stream is a queue of work that knows how far it has got.
type Stream struct {
	dev      *Device
	handle   cu.Stream
	id       uint32
	borrowed bool
	capture  *capture // set for the private stream of a capture

	// exposed is set once other code has the handle and may queue work that core does not see.
	exposed atomic.Bool
	closed  atomic.Bool           // written under queue
	failure atomic.Pointer[error] // for the next Wait to report
	queue   sync.Mutex            // held while work is queued

	backlog      atomic.Int64  // see Throttle
	backlogStart atomic.Uint64 // the sequence number at which the backlog began

	panics streamPanics

	progress
}

var lastStreamID atomic.Uint32

// NewStream creates a non-blocking stream.
func (d *Device) NewStream(priority int) (s *Stream, err error) {
	err = d.Call("create stream", func(t calls.Table, c cu.Context) error {
		handle, err := t.StreamCreate(c, priority)
		if err == nil {
			s = d.addStream(&Stream{handle: handle})
		}
		return err
	})
	return s, err
}

// BorrowStream wraps a stream that other code owns.
func (d *Device) BorrowStream(handle cu.Stream) (s *Stream, err error) {
	err = d.Call("borrow stream", func(t calls.Table, c cu.Context) error {
		const perThread = 2
		if handle == perThread {
			return cudaerr.Invalid("the per-thread default stream changes whenever a goroutine changes threads")
		}
		owner, err := t.StreamGetCtx(c, handle)
		if err != nil {
			return err
		}
		if owner != c {
			return cudaerr.Invalid("the stream is not in the primary context of GPU %d", d.Ordinal())
		}
		s = &Stream{handle: handle, borrowed: true}
		s.exposed.Store(true)
		d.addStream(s)
		return nil
	})
	return s, err
}

func (d *Device) addStream(s *Stream) *Stream {
	s.dev, s.id = d, lastStreamID.Add(1)
	d.mu.Lock()
	d.streams[s] = struct{}{}
	d.mu.Unlock()
	return s
}

var utilityStream = NewPerDevice(func(d *Device) (*Stream, error) { return d.NewStream(0) })

// UtilityStream returns a stream that d keeps for brief work that comes with no
// stream.
func (d *Device) UtilityStream() (*Stream, error) { return utilityStream.Get(d) }

// Valid reports whether s came from a Device. It may have been closed since.
func (s *Stream) Valid() bool { return s != nil && s.dev != nil }

// Device returns the stream's owner.
func (s *Stream) Device() *Device { return s.dev }

// ID returns a number that counts up with each stream made.
func (s *Stream) ID() uint32 { return s.id }

// Closed reports whether the stream takes no more work.
func (s *Stream) Closed() bool { return s.closed.Load() }

// Capturing reports whether s is the private stream of a capture.
func (s *Stream) Capturing() bool { return s.capture != nil }

// Expose returns the raw handle, or 0 if s is closed. From then on, s assumes that
// other code may have queued work on it.
func (s *Stream) Expose() cu.Stream {
	if !s.Valid() || s.Closed() {
		return 0
	}
	s.exposed.Store(true)
	return s.handle
}

// Check returns an error unless s is open and its device healthy.
func (s *Stream) Check(op string) error {
	switch {
	case s.Valid() && !s.Closed() && !s.dev.closing.Load() && s.dev.primary.fault.Load() == nil:
		return nil
	case !s.Valid():
		return cudaerr.Wrap(op, cudaerr.Invalid("the stream is nil or did not come from a device"))
	case s.Closed() && !s.dev.closing.Load():
		return cudaerr.Wrap(op, cudaerr.Closed("stream"))
	}
	return s.dev.Check(op)
}

// CheckNotCapturing is Check for operations that a graph cannot hold. It also
// fails if s is being captured, by this module or by other code.
func (s *Stream) CheckNotCapturing(op string) error {
	if err := s.Check(op); err != nil {
		return err
	}
	return s.dev.Wrap(op, s.captureErr())
}

func (s *Stream) captureErr() error {
	if s.capture != nil {
		return cudaerr.ErrCapturing
	}
	if !s.exposed.Load() {
		return nil
	}
	return s.whileOpen(s.checkForeignCapture)
}

// checkForeignCapture notices a capture that other code began on the handle.
// The queue lock is held.
func (s *Stream) checkForeignCapture() error {
	t, c := s.dev.Calls()
	capturing, err := t.StreamIsCapturing(c, s.handle)
	// The default stream cannot be used while one that synchronises with it is captured.
	if capturing || errors.Is(err, cu.ErrorStreamCaptureImplicit) {
		return cudaerr.ErrCapturing
	}
	return err
}

// whileOpen runs fn under the queue lock, which keeps the handle valid.
func (s *Stream) whileOpen(fn func() error) error {
	s.queue.Lock()
	defer s.queue.Unlock()
	if s.Closed() {
		return cudaerr.Closed("stream")
	}
	return fn()
}

// Work queues something on a stream by calling the driver.
type Work func(calls.Table, cu.Context, cu.Stream) error

// Enqueue queues work that uses the given objects, of which none may be closed.
func (s *Stream) Enqueue(op string, work Work, uses ...*Object) error {
	return s.enqueue(op, work, uses, whileOpen)
}

// EnqueueHeld is Enqueue for objects that the caller holds or a graph keeps,
// and that may therefore have been closed.
func (s *Stream) EnqueueHeld(op string, work Work, uses ...*Object) error {
	return s.enqueue(op, work, uses, whileHeld)
}

// Use declares that work on s, queued before or after, uses the objects.
func (s *Stream) Use(op string, uses ...*Object) error {
	return s.enqueue(op, func(calls.Table, cu.Context, cu.Stream) error { return nil }, uses, untilClosed)
}

func (s *Stream) enqueue(op string, work Work, uses []*Object, how usage) error {
	if err := s.Check(op); err != nil {
		return err
	}
	for _, o := range uses {
		if o.dev == s.dev && (o.home.stream == s || o.home.stream == nil) {
			continue // nothing to wait for, and the usual case
		}
		if err := s.waitForAllocation(o); err != nil {
			return cudaerr.Wrap(op, err)
		}
	}

	s.queue.Lock()
	defer s.queue.Unlock()
	if s.Closed() {
		return cudaerr.Wrap(op, cudaerr.Closed("stream"))
	}
	// Uses are recorded before the work is queued. That is safe, because waiting for
	// one needs a checkpoint, and recording that needs the queue lock.
	seq := s.queued.Add(1)
	for _, o := range uses {
		if how != untilClosed && s.interval != 0 && o.useInterval.Load() == s.interval {
			continue
		}
		if err := o.recordUse(s, seq, how); err != nil {
			return cudaerr.Wrap(op, err)
		}
	}
	t, c := s.dev.Calls()
	return s.dev.Wrap(op, work(t, c, s.handle))
}

// WaitForAllocations makes s wait for the allocation of the objects, as Enqueue
// does, but records no use of them. The caller holds them until it has queued
// their work.
func (s *Stream) WaitForAllocations(uses []*Object) error {
	for _, o := range uses {
		if err := s.waitForAllocation(o); err != nil {
			return err
		}
	}
	return nil
}

// waitForAllocation makes s wait for the allocation of o, if this is o's first use
// on s.
func (s *Stream) waitForAllocation(o *Object) error {
	if err := o.dev.CheckSameDriver(s.dev); err != nil {
		return err
	}
	allocated := Mark{o.home.stream, o.allocSeq}
	if allocated.stream == s || s.capture != nil || allocated.Reached() || o.usedOn(s) {
		return nil
	}
	err := s.After("wait for allocation", allocated)
	if errors.Is(err, cudaerr.ErrCapturing) {
		return allocated.WaitUninterruptibly() // other code is capturing s, and its graph cannot wait for our event
	}
	return err
}

// Close stops s taking work, without waiting for what is queued.
func (s *Stream) Close() error {
	if !s.Valid() {
		return s.Check("close stream")
	}
	return cudaerr.Wrap("close stream", s.close())
}

func (s *Stream) close() error {
	s.queue.Lock()
	defer s.queue.Unlock()
	if s.Closed() {
		return nil
	}
	s.closed.Store(true)

	var err error
	t, c := s.dev.Calls()
	if s.capture != nil {
		err = s.abandonCapture()
	} else {
		err = s.recordLast()
	}
	if !s.borrowed {
		err = errors.Join(err, t.StreamDestroy(c, s.handle))
	}
	s.dev.retire(s)
	return s.dev.IgnoreIfFaulted(err)
}

// retire moves a closed stream to the draining list, and drops the oldest ones
// that have finished, so that the list stays as short as the work in flight.
func (d *Device) retire(s *Stream) {
	d.mu.Lock()
	oldest := slices.Clone(d.draining[:min(2, len(d.draining))])
	d.mu.Unlock()
	for _, old := range oldest {
		_, _ = old.poll() // a failure leaves it on the list
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.streams, s)
	d.draining = append(d.draining, s)
	for range oldest {
		if len(d.draining) == 0 {
			break
		}
		old := d.draining[0]
		d.draining[0], d.draining = nil, d.draining[1:]
		if old.done.Load() != endOfStream {
			d.draining = append(d.draining, old)
		}
	}
}

// finishStreams closes every stream and waits for its work.
func (d *Device) finishStreams() error {
	var errs []error
	d.mu.Lock()
	open := slices.Collect(maps.Keys(d.streams))
	d.mu.Unlock()
	// A stream that is borrowed from another of d's is the newer of the two.
	slices.SortFunc(open, func(a, b *Stream) int { return cmp.Compare(b.id, a.id) })
	for _, s := range open {
		errs = append(errs, s.close())
	}
	for _, s := range d.draining { // no stream is left to change the list
		errs = append(errs, Mark{s, endOfStream}.WaitUninterruptibly())
		s.finish()
	}
	return errors.Join(errs...)
}
