package core

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/gate"
)

// maxKeptHandles bounds the closed streams whose handles a device keeps for reuse.
// Creating and destroying a stream costs as much as a dozen launches.
const maxKeptHandles = 4096

// closedStreams is what a device keeps of its closed streams. Its lock guards it.
type closedStreams struct {
	draining []*Stream           // whose work may still run, oldest first
	idle     map[int][]cu.Stream // handles with no work, by priority
	kept     int                 // handles, of both
}

// Close stops s taking work, and does not wait for what is queued. If the driver
// would block, the rest of closing is done in the background. But a borrowed stream
// is always finished with on return, because its owner may then destroy it.
func (s *Stream) Close() error {
	const op = "close stream"
	switch {
	case !s.Valid():
		return s.Check(op)
	case s.borrowed:
		return cudaerr.Wrap(op, s.close())
	case s.closed.Swap(true):
		return nil
	}
	if t := s.tryLock(1); t != nil {
		defer s.unlockPrompt()
		if s.canReleasePromptly() {
			return cudaerr.Wrap(op, s.release(t))
		}
	}
	go func() { _ = s.close() }() // a failure only leaves the handle to the context
	return nil
}

// canReleasePromptly reports whether release will not block in creating an event or
// destroying the handle. The caller has called tryLock.
func (s *Stream) canReleasePromptly() bool {
	if (s.exposed.Load() || s.done.Load() < s.queued.Load()) && !s.reserveCheckpoint() {
		return false
	}
	return s.dev.primary.gate.Alone() || s.reusable() && s.dev.keptHandles() < maxKeptHandles-gate.MaxCalls
}

// close is Close that blocks for as long as the driver does.
func (s *Stream) close() error {
	s.closed.Store(true)
	if s.capture != nil {
		s.capture.stop()
	}
	return s.locked(s.release)
}

// release gives up the handle of a closed stream, if that has not been done. The
// queue lock is held.
func (s *Stream) release(t calls.Table) (err error) {
	if s.released {
		return nil
	}
	d := s.dev
	if s.capture != nil {
		err = s.abandonCapture(t)
	} else {
		err = s.recordLast(t)
	}
	if s.released = true; s.reserved != nil {
		d.primary.dropCheckpoint(s.reserved)
		s.reserved = nil
	}
	d.collectDrained()

	s.keepsHandle = err == nil && s.capture == nil && s.reusable() && d.reserveKeptHandle()
	if !s.keepsHandle && !s.borrowed {
		err = errors.Join(err, t.StreamDestroy(d.primary.handle, s.handle))
	}

	// Until s leaves d.streams, a closing device waits for the queue lock.
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.streams, s)
	d.closed.add(s)
	return d.IgnoreIfFaulted(err)
}

// ForbidReuse has the handle of s destroyed when s is closed.
func (s *Stream) ForbidReuse() { s.noReuse.Store(true) }

// reusable reports whether another stream may have the handle of s. Other code may
// still know an exposed one, or have changed its attributes.
func (s *Stream) reusable() bool { return !s.exposed.Load() && !s.noReuse.Load() }

func (d *Device) reserveKeptHandle() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed.kept == maxKeptHandles {
		return false
	}
	d.closed.kept++
	return true
}

// add lists s as draining, or if its work is done, keeps at most its handle.
func (c *closedStreams) add(s *Stream) {
	switch {
	case s.done.Load() != endOfStream:
		c.draining = append(c.draining, s)
	case s.keepsHandle:
		if c.idle == nil {
			c.idle = map[int][]cu.Stream{}
		}
		c.idle[s.priority] = append(c.idle[s.priority], s.handle)
	}
}

// collectDrained polls the two oldest draining streams. Every close calls it and
// adds at most one, so the list stays about as short as the work in flight.
func (d *Device) collectDrained() {
	var oldest [2]*Stream
	d.mu.Lock()
	n := copy(oldest[:], d.closed.draining)
	clear(d.closed.draining[:n])
	d.closed.draining = d.closed.draining[n:]
	d.mu.Unlock()

	for _, s := range oldest[:n] {
		_, _ = s.poll() // after a failure it is still draining
		d.mu.Lock()
		d.closed.add(s)
		d.mu.Unlock()
	}
}

// KeptHandles returns how many of the driver's streams d keeps for reuse, once the
// streams and pools that are being closed in the background have been.
func (d *Device) KeptHandles() int {
	for d.background.Load() > 0 {
		time.Sleep(100 * time.Microsecond)
	}
	for _, s := range d.unreleasedStreams() {
		if s.Closed() {
			_ = s.close() // as in the background
		}
	}
	return d.keptHandles()
}

func (d *Device) unreleasedStreams() []*Stream {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.streams))
}

func (d *Device) keptHandles() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.closed.kept
}

// takeIdleHandle returns a closed stream's handle for a new one, if there is any.
func (d *Device) takeIdleHandle(priority int) (cu.Stream, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	idle := d.closed.idle[priority]
	if len(idle) == 0 {
		return 0, false
	}
	last := len(idle) - 1
	d.closed.idle[priority] = idle[:last]
	d.closed.kept--
	return idle[last], true
}

// finishStreams closes every stream, waits for its work and destroys the handles.
func (d *Device) finishStreams() error {
	var errs []error
	open := d.unreleasedStreams()
	// A stream that is borrowed from another of d's is the newer of the two.
	slices.SortFunc(open, func(a, b *Stream) int { return cmp.Compare(b.id, a.id) })
	for _, s := range open {
		errs = append(errs, s.close())
	}

	d.mu.Lock()
	closed := d.closed // no stream is left to change it
	d.closed = closedStreams{}
	d.mu.Unlock()
	for _, s := range closed.draining {
		errs = append(errs, Mark{s, endOfStream}.WaitUninterruptibly())
		s.finish()
		closed.add(s)
	}
	t, c := d.Calls()
	for _, handles := range closed.idle {
		for _, h := range handles {
			errs = append(errs, d.IgnoreIfFaulted(t.StreamDestroy(c, h)))
		}
	}
	return errors.Join(errs...)
}
