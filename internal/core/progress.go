package core

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// endOfStream is the sequence number after all the work that a stream will ever have.
const endOfStream = math.MaxUint64

// progress is how far a stream has got, in sequence numbers. Always done ≤
// recorded, and recorded ≤ queued until the stream is closed.
type progress struct {
	queued   atomic.Uint64 // the last number given out
	recorded atomic.Uint64 // the last that has a checkpoint after it
	done     atomic.Uint64 // the last known to have finished

	// interval identifies the work queued since the last checkpoint, uniquely among
	// all streams, or is 0. The next checkpoint will follow all of that work, so only
	// an object's first use in an interval needs recording. The queue lock guards it.
	interval uint64

	// eventWanted asks whoever next queues work to record a checkpoint first, on behalf
	// of a goroutine that could not do so without blocking.
	eventWanted atomic.Bool
	recordErr   atomic.Pointer[error] // of a checkpoint in the background, for Poll to report

	history waitHistory

	reserved *checkpoint // for the next record to use; the queue lock guards it

	mu      sync.Mutex
	pending []*checkpoint // oldest first
}

var lastInterval atomic.Uint64

func (p *progress) openInterval() uint64 {
	if p.interval == 0 {
		p.interval = lastInterval.Add(1)
	}
	return p.interval
}

// checkpoint is an event recorded after the work numbered seq.
type checkpoint struct {
	event cu.Event
	seq   uint64
	refs  atomic.Int32 // the pending list, and streams being made to wait for it
}

// reserveCheckpoint reports whether s can record a checkpoint without creating an
// event. The queue lock is held.
func (s *Stream) reserveCheckpoint() bool {
	if s.reserved != nil || s.released { // a released stream records no more
		return true
	}
	p := s.dev.primary
	p.freeMu.Lock()
	defer p.freeMu.Unlock()
	n := len(p.free)
	if n > 0 {
		s.reserved, p.free = p.free[n-1], p.free[:n-1]
		s.reserved.refs.Store(1)
	}
	return n > 0
}

// reserveOrCreateCheckpoint is reserveCheckpoint for a caller that may block.
func (s *Stream) reserveOrCreateCheckpoint(t calls.Table) (err error) {
	if !s.reserveCheckpoint() {
		s.reserved, err = s.dev.primary.newCheckpoint(t)
	}
	return err
}

func (p *primaryContext) newCheckpoint(t calls.Table) (*checkpoint, error) {
	event, err := t.EventCreate(p.handle, calls.EventDisableTiming)
	if err != nil {
		return nil, err
	}
	c := &checkpoint{event: event}
	c.refs.Store(1)
	return c, nil
}

const stockedCheckpoints = 16

// stockCheckpoints makes sure that some are free. Creating an event can block, so
// it is better done along with a stream than when a wait needs one.
func (p *primaryContext) stockCheckpoints() {
	p.freeMu.Lock()
	missing := stockedCheckpoints - len(p.free)
	p.freeMu.Unlock()
	for range missing {
		c, err := p.newCheckpoint(p.gated)
		if err != nil {
			return // the wait that needs one tries again
		}
		p.dropCheckpoint(c)
	}
}

// recordEvent records an event on s, and returns its checkpoint. The queue lock is held.
func (s *Stream) recordEvent(t calls.Table) (*checkpoint, error) {
	if err := s.reserveOrCreateCheckpoint(t); err != nil {
		return nil, err
	}
	c := s.reserved
	if err := t.EventRecord(s.dev.primary.handle, c.event, s.handle); err != nil {
		return nil, err
	}
	s.reserved = nil
	return c, nil
}

func (p *primaryContext) dropCheckpoint(c *checkpoint) {
	if c.refs.Add(-1) == 0 {
		p.freeMu.Lock()
		p.free = append(p.free, c)
		p.freeMu.Unlock()
	}
}

// ensureEvent records a checkpoint, unless one already follows the work numbered
// seq. It returns when ctx ends.
func (s *Stream) ensureEvent(ctx context.Context, seq uint64) error {
	if done, err := s.tryEnsureEvent(seq); done {
		return err
	}
	return s.handOff(ctx, nil, func(t calls.Table) error { return s.ensureEventLocked(t, seq) })
}

// requestEvent is ensureEvent that never waits. If it cannot record the checkpoint
// now, a helper goroutine will, unless one is already busy with s.
func (s *Stream) requestEvent(seq uint64) error {
	if done, err := s.tryEnsureEvent(seq); done {
		return err
	}
	select {
	case s.helper <- struct{}{}:
		go func() {
			if err := s.locked(func(t calls.Table) error { return s.ensureEventLocked(t, seq) }); err != nil {
				s.recordErr.Store(&err)
			}
			<-s.helper
		}()
	default: // whoever next polls or waits asks again
	}
	return nil
}

// tryEnsureEvent is ensureEvent if that will not block. Otherwise it returns false,
// and sees to it that no more work is queued before the checkpoint.
func (s *Stream) tryEnsureEvent(seq uint64) (done bool, err error) {
	if s.recorded.Load() >= seq {
		return true, nil
	}
	t := s.tryLockToRecord(1)
	if t == nil {
		s.eventWanted.Store(true)
		return false, nil
	}
	defer s.unlockPrompt()
	return true, s.ensureEventLocked(t, seq)
}

func (s *Stream) ensureEventLocked(t calls.Table, seq uint64) error {
	if s.recorded.Load() >= seq {
		return nil
	}
	s.eventWanted.Store(false)
	return s.record(t, s.queued.Load())
}

// recordIfWanted answers eventWanted. The queue lock is held.
func (s *Stream) recordIfWanted(t calls.Table) {
	if s.eventWanted.Load() {
		s.eventWanted.Store(false)
		_ = s.ensureEventLocked(t, s.queued.Load()) // whoever waits for it tries again
	}
}

// record adds a checkpoint. The queue lock is held.
func (s *Stream) record(t calls.Table, seq uint64) error {
	if s.exposed.Load() {
		if err := s.checkForeignCapture(t); err != nil {
			return err
		}
	}
	c, err := s.recordEvent(t)
	if err != nil {
		return err
	}
	c.seq, s.interval = seq, 0
	s.mu.Lock()
	s.pending = append(s.pending, c)
	manyPending := len(s.pending)%64 == 0
	s.mu.Unlock()
	s.recorded.Store(seq)
	if manyPending {
		// If only other streams wait for s, nothing else polls it, and the list would grow.
		_, _ = s.poll()
	}
	return nil
}

// poll removes the checkpoints that are done, and returns how far s has got. If
// another goroutine is already asking the driver, it returns what is known.
func (s *Stream) poll() (uint64, error) { return s.pollUpTo(endOfStream) }

func (s *Stream) pollUpTo(seq uint64) (uint64, error) {
	if !s.mu.TryLock() {
		return s.done.Load(), nil
	}
	defer s.mu.Unlock()
	p, passed := s.dev.primary, 0
	defer func() { s.pending = slices.Delete(s.pending, 0, passed) }()
	for _, c := range s.pending {
		if s.done.Load() >= seq {
			break
		}
		ok, err := p.table.EventQuery(p.handle, c.event)
		if !ok || err != nil {
			return s.done.Load(), p.noteError("wait", err)
		}
		if p.printf.needed() || s.exposed.Load() {
			p.flushPrintf(c.event)
		}
		// Whoever sees the progress may close the context, which destroys only free events.
		reached := c.seq
		p.dropCheckpoint(c)
		s.done.Store(reached)
		passed++
	}
	return s.done.Load(), nil
}

// holdCheckpoint returns the first checkpoint after the work numbered seq, or nil
// if that work is done. The caller gives it to returnCheckpoint.
func (s *Stream) holdCheckpoint(seq uint64) *checkpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.pending, func(c *checkpoint) bool { return c.seq >= seq })
	if i < 0 || s.done.Load() >= seq {
		return nil
	}
	s.pending[i].refs.Add(1)
	s.dev.primary.heldCheckpoints.Add(1)
	return s.pending[i]
}

func (p *primaryContext) returnCheckpoint(c *checkpoint) {
	p.dropCheckpoint(c)
	p.heldCheckpoints.Done()
}

// recordLast records a checkpoint after all of s's work, so that its marks can
// still be waited for once the handle has been destroyed. The queue lock is held.
func (s *Stream) recordLast(t calls.Table) error {
	if !s.exposed.Load() && s.done.Load() >= s.queued.Load() {
		s.finish()
		return nil
	}
	err := s.record(t, endOfStream)
	if err == nil {
		return nil
	}
	defer s.finish()
	if err == cudaerr.ErrCapturing { //nolint:errorlint // record returns it bare
		return err // synchronising would invalidate the capture that other code is making
	}
	return s.synchronize(t, endOfStream)
}

// synchronize waits for all of s's work, which ends at seq, without using an
// event. On a fault it leaves the progress as it is, so that nobody takes the work
// for finished. The queue lock is held.
func (s *Stream) synchronize(t calls.Table, seq uint64) error {
	if err := t.StreamSynchronize(s.dev.primary.handle, s.handle); err != nil {
		return s.dev.Wrap("wait", err)
	}
	s.interval = 0
	s.advanceTo(seq)
	return nil
}

// finish notes that no work on s will ever run again.
func (s *Stream) finish() { s.advanceTo(endOfStream) }

// advanceTo notes that s has reached seq, which is past all its checkpoints.
func (s *Stream) advanceTo(seq uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.pending {
		s.dev.primary.dropCheckpoint(c)
	}
	s.pending = nil
	s.recorded.Store(seq)
	s.done.Store(seq)
}
