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

func (p *primaryContext) newCheckpoint() (*checkpoint, error) {
	var c *checkpoint
	p.freeMu.Lock()
	if n := len(p.free); n > 0 {
		c, p.free = p.free[n-1], p.free[:n-1]
	}
	p.freeMu.Unlock()
	if c == nil {
		event, err := p.table.EventCreate(p.handle, calls.EventDisableTiming)
		if err != nil {
			return nil, err
		}
		c = &checkpoint{event: event}
	}
	c.refs.Store(1)
	return c, nil
}

// recordOn records a new checkpoint on a stream. If many goroutines do so at once,
// most of them wait here. The driver has one lock, and each goroutine that waited
// for it there would hold a thread.
func (p *primaryContext) recordOn(stream cu.Stream) (*checkpoint, error) {
	const maxConcurrent = 2
	defer p.recording.Add(-1)
	if p.recording.Add(1) > maxConcurrent {
		p.recordQueue.Lock()
		defer p.recordQueue.Unlock()
	}
	c, err := p.newCheckpoint()
	if err != nil {
		return nil, err
	}
	if err := p.table.EventRecord(p.handle, c.event, stream); err != nil {
		p.dropCheckpoint(c)
		return nil, err
	}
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
// seq.
func (s *Stream) ensureEvent(seq uint64) error {
	if s.recorded.Load() >= seq {
		return nil
	}
	s.queue.Lock()
	defer s.queue.Unlock()
	return s.ensureEventLocked(seq)
}

// ensureEventWithin is ensureEvent that gives up when ctx ends. Whoever holds the
// queue lock may be blocked in the driver, by a full queue or another thread's
// cuMemFree.
func (s *Stream) ensureEventWithin(ctx context.Context, seq uint64) error {
	if s.recorded.Load() >= seq {
		return nil
	}
	if s.queue.TryLock() {
		defer s.queue.Unlock()
		return s.ensureEventLocked(seq)
	}
	covered := make(chan error, 1)
	go func() { covered <- s.ensureEvent(seq) }()
	select {
	case err := <-covered:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Stream) ensureEventLocked(seq uint64) error {
	if s.recorded.Load() >= seq {
		return nil
	}
	return s.record(s.queued.Load())
}

// record adds a checkpoint. The queue lock is held.
func (s *Stream) record(seq uint64) error {
	if s.exposed.Load() {
		if err := s.checkForeignCapture(); err != nil {
			return err
		}
	}
	c, err := s.dev.primary.recordOn(s.handle)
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
		s.done.Store(c.seq)
		p.dropCheckpoint(c)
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
func (s *Stream) recordLast() error {
	if !s.exposed.Load() && s.done.Load() >= s.queued.Load() {
		s.finish()
		return nil
	}
	err := s.record(endOfStream)
	if err == nil {
		return nil
	}
	defer s.finish()
	if err == cudaerr.ErrCapturing { //nolint:errorlint // record returns it bare
		return err // synchronising would invalidate the capture that other code is making
	}
	return s.synchronize(endOfStream)
}

// synchronize waits for all of s's work, which ends at seq, without using an
// event. On a fault it leaves the progress as it is, so that nobody takes the work
// for finished. The queue lock is held.
func (s *Stream) synchronize(seq uint64) error {
	t, c := s.dev.Calls()
	if err := t.StreamSynchronize(c, s.handle); err != nil {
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
