package core

import (
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Observer is told what happens on a GPU, through whichever Device. Package profile
// implements it. While there is none, each place that would tell it costs one load.
type Observer interface {
	// BufferMade and BufferReleased are called with the lock of the object's list held,
	// the first by the goroutine that made the buffer. It may be called a second time, if
	// that goroutine was working for another.
	BufferMade(*Object)
	BufferReleased(*Object)

	// Queueing is called by a goroutine that is about to queue work on s, which is not
	// one of our captures. It returns nil to leave that work alone.
	Queueing(s *Stream, op string) Observation
}

// Observation follows one piece of work into its stream. Both methods are called with
// the queue lock held, or neither is called.
type Observation interface {
	// Before returns the table for the work to use in place of t.
	Before(t calls.Table, c cu.Context, h cu.Stream) calls.Table
	After(t calls.Table, c cu.Context, h cu.Stream)
}

// SetObserver gives d's GPU an observer until remove is called. It can have only one.
func (d *Device) SetObserver(o Observer) (remove func(), err error) {
	slot := &d.primary.observer
	if !slot.CompareAndSwap(nil, &o) {
		return nil, cudaerr.Invalid("GPU %d already has a profiler", d.Ordinal())
	}
	return sync.OnceFunc(func() { slot.Store(nil) }), nil
}

// Observer returns the observer of d's GPU, or nil.
func (d *Device) Observer() Observer {
	if o := d.primary.observer.Load(); o != nil {
		return *o
	}
	return nil
}

// observe returns what follows the work that the calling goroutine is about to queue, or nil.
func (s *Stream) observe(op string) Observation {
	if o := s.dev.Observer(); o != nil && s.capture == nil {
		return o.Queueing(s, op)
	}
	return nil
}

// run calls work, between the methods of seen if that is not nil. The queue lock is held.
func (s *Stream) run(t calls.Table, work Work, seen Observation) error {
	c := s.dev.primary.handle
	if seen == nil || s.foreignCapture(t) {
		return work(t, c, s.handle)
	}
	defer seen.After(t, c, s.handle)
	return work(seen.Before(t, c, s.handle), c, s.handle)
}

// foreignCapture reports whether other code may be capturing s. An observer's events
// would then become part of that code's graph.
func (s *Stream) foreignCapture(t calls.Table) bool {
	return s.exposed.Load() && s.checkForeignCapture(t) != nil
}

// ObserveForeign calls fn, in which other code queues work on s, and shows that work
// to the observer as one call to a library.
func (s *Stream) ObserveForeign(op string, fn func() error) error {
	seen := s.observe(op)
	if seen == nil {
		return fn()
	}
	c, began := s.dev.primary.handle, false
	_ = s.whileOpen(func(t calls.Table) error { // a closed stream has nothing to show
		if began = !s.foreignCapture(t); began {
			calls.NoteLibraryCall(seen.Before(t, c, s.handle))
		}
		return nil
	})
	defer func() {
		_ = s.whileOpen(func(t calls.Table) error {
			if began && !s.foreignCapture(t) {
				seen.After(t, c, s.handle)
			}
			return nil
		})
	}()
	return fn()
}

// AttributeToCaller tells the observer that the buffer o, which another goroutine has
// made, was made for the calling one.
func (o *Object) AttributeToCaller() {
	if observer := o.dev.Observer(); observer != nil {
		o.list.Lock()
		defer o.list.Unlock()
		if !o.released {
			observer.BufferMade(o)
		}
	}
}

// EachBuffer calls fn for each buffer on d's GPU that has not been released, with the
// lock of its list held.
func (d *Device) EachBuffer(fn func(*Object)) {
	d.primary.devices.Range(func(dev, _ any) bool {
		for _, l := range dev.(*Device).objectLists() {
			l.Lock()
			for _, o := range l.objects {
				if o.class == Buffer {
					fn(o)
				}
			}
			l.Unlock()
		}
		return true
	})
}
