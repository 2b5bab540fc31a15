package core

import (
	"context"
	"errors"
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
	priority int
	borrowed bool
	forked   bool             // it came from Fork
	capture  *capturingStream // set for the private streams of a capture

	// exposed is set once other code has the handle and may queue work that core does not see.
	exposed  atomic.Bool
	noReuse  atomic.Bool            // see ForbidReuse
	closed   atomic.Bool            // it takes no more work
	failure  atomic.Pointer[error]  // for the next Wait to report
	joinedTo atomic.Pointer[Stream] // the stream that reports its failures from now on

	queue  sync.Mutex    // held while work is queued
	helper chan struct{} // holds a token while a helper goroutine runs; see handOff

	// These are set once, under the queue lock, some time after closed.
	released    bool // s has finished with its handle
	keepsHandle bool // the handle is to be reused once its work is done

	backlog      atomic.Int64  // see Throttle
	backlogStart atomic.Uint64 // the sequence number at which the backlog began

	panics streamPanics

	progress
}

var lastStreamID atomic.Uint32

// NewStream returns a non-blocking stream. It reuses the handle of a closed one
// whose work is done, if there is any.
func (d *Device) NewStream(priority int) (s *Stream, err error) {
	err = d.Call("create stream", func(calls.Table, cu.Context) (err error) {
		handle, reused := d.takeIdleHandle(priority)
		if !reused {
			if handle, err = d.createStream(priority); err != nil {
				return err
			}
			d.primary.stockCheckpoints()
		}
		s = d.addStream(&Stream{handle: handle, priority: priority})
		return nil
	})
	return s, err
}

func (d *Device) createStream(priority int) (cu.Stream, error) {
	t, c := d.Calls()
	return RetryOutOfMemory(d, func() (cu.Stream, error) { return t.StreamCreate(c, priority) })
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
	s.dev, s.id, s.helper = d, lastStreamID.Add(1), make(chan struct{}, 1)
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

// Priority returns the priority that s was made with, or 0 if it is borrowed.
func (s *Stream) Priority() int { return s.priority }

// Closed reports whether the stream takes no more work.
func (s *Stream) Closed() bool { return s.closed.Load() }

// Borrowed reports whether other code owns the handle.
func (s *Stream) Borrowed() bool { return s.Valid() && s.borrowed }

// Capturing reports whether s is a private stream of a capture.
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

// Usable reports whether Check would succeed. It is small enough to be inlined.
func (s *Stream) Usable() bool {
	return s.Valid() && !s.Closed() && !s.dev.closing.Load() && s.dev.primary.fault.Load() == nil
}

// ErrStreamClosed is the error of an operation on a closed stream. It matches [cudaerr.ErrClosed].
var ErrStreamClosed = cudaerr.Closed("stream")

// Check returns an error unless s is open and its device healthy. Every operation on s
// calls it, even one that has nothing to queue.
func (s *Stream) Check(op string) error {
	switch {
	case s.Usable():
		if s.capture != nil && !s.capture.offered.Load() {
			s.capture.offered.Store(true)
		}
		return nil
	case !s.Valid():
		return cudaerr.Wrap(op, cudaerr.Invalid("the stream is nil or did not come from a device"))
	case s.Closed() && !s.dev.closing.Load():
		return cudaerr.Wrap(op, ErrStreamClosed)
	}
	return s.dev.Check(op)
}

// CheckNotCapturing is Check for operations that a graph cannot hold. It also
// fails if s is being captured, by this module or by other code.
func (s *Stream) CheckNotCapturing(op string) error {
	return s.CheckNotCapturingContext(context.Background(), op)
}

// CheckNotCapturingContext is CheckNotCapturing that returns when ctx ends. Only an
// exposed stream needs a call to the driver.
func (s *Stream) CheckNotCapturingContext(ctx context.Context, op string) error {
	switch err := s.Check(op); {
	case err != nil:
		return err
	case s.capture != nil:
		return cudaerr.Wrap(op, cudaerr.ErrCapturing)
	case !s.exposed.Load():
		return nil
	case ctx == nil:
		return cudaerr.Wrap(op, errNilContext)
	}
	if t := s.tryLock(0); t != nil {
		defer s.unlockPrompt()
		return s.dev.Wrap(op, s.checkOpenAndNotCaptured(t))
	}
	return s.dev.Wrap(op, s.handOff(ctx, nil, s.checkOpenAndNotCaptured))
}

func (s *Stream) checkOpenAndNotCaptured(t calls.Table) error {
	if s.Closed() {
		return ErrStreamClosed
	}
	return s.checkForeignCapture(t)
}

// checkForeignCapture notices a capture that other code began on the handle.
// The queue lock is held.
func (s *Stream) checkForeignCapture(t calls.Table) error {
	capturing, err := t.StreamIsCapturing(s.dev.primary.handle, s.handle)
	// The default stream cannot be used while one that synchronises with it is captured.
	if capturing || errors.Is(err, cu.ErrorStreamCaptureImplicit) {
		return cudaerr.ErrCapturing
	}
	return err
}

// whileOpen runs fn under the queue lock, which keeps the handle valid.
func (s *Stream) whileOpen(fn func(calls.Table) error) error {
	return s.locked(func(t calls.Table) error {
		if s.Closed() {
			return ErrStreamClosed
		}
		return fn(t)
	})
}
