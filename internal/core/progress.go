package core

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// forever is the sequence number after all the work that a stream will ever have.
const forever = math.MaxUint64

// progress is a stream's place in its sequence: done ≤ recorded, and recorded
// ≤ queued until the stream closes.
type progress struct {
	queued   atomic.Uint64 // the last number given out
	recorded atomic.Uint64 // the last that a checkpoint covers
	done     atomic.Uint64 // the last known to have finished

	// interval names the work since the last checkpoint, uniquely among all
	// streams, or is 0. The next checkpoint will cover all of it, so an object
	// needs only one stamp in each. The queue lock guards it.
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

func (p *primary) newCheckpoint() (*checkpoint, error) {
	var c *checkpoint
	p.spareMu.Lock()
	if n := len(p.spare); n > 0 {
		c, p.spare = p.spare[n-1], p.spare[:n-1]
	}
	p.spareMu.Unlock()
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

// recordOn records a checkpoint's event. When many goroutines do so at once, most
// queue here: in the driver, which has one lock, each would hold a thread.
func (p *primary) recordOn(stream cu.Stream) (*checkpoint, error) {
	const abreast = 2
	defer p.recording.Add(-1)
	if p.recording.Add(1) > abreast {
		p.crowd.Lock()
		defer p.crowd.Unlock()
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

func (p *primary) dropCheckpoint(c *checkpoint) {
	if c.refs.Add(-1) == 0 {
		p.spareMu.Lock()
		p.spare = append(p.spare, c)
		p.spareMu.Unlock()
	}
}

// cover makes sure that a checkpoint follows the work numbered seq.
func (s *Stream) cover(seq uint64) error {
	if s.recorded.Load() >= seq {
		return nil
	}
	s.queue.Lock()
	defer s.queue.Unlock()
	return s.coverLocked(seq)
}

// coverWithin is cover that gives up when ctx ends. The queue lock's holder may
// be stuck in the driver, behind a full queue or another thread's cuMemFree.
func (s *Stream) coverWithin(ctx context.Context, seq uint64) error {
	if s.recorded.Load() >= seq {
		return nil
	}
	if s.queue.TryLock() {
		defer s.queue.Unlock()
		return s.coverLocked(seq)
	}
	covered := make(chan error, 1)
	go func() { covered <- s.cover(seq) }()
	select {
	case err := <-covered:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Stream) coverLocked(seq uint64) error {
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
	crowded := len(s.pending)%64 == 0
	s.mu.Unlock()
	s.recorded.Store(seq)
	if crowded {
		// Streams that only other streams wait for are polled by nobody else.
		_, _ = s.poll()
	}
	return nil
}

// poll retires the checkpoints that have been passed and returns how far s has
// got. If another goroutine is already asking the driver, it does not.
func (s *Stream) poll() (uint64, error) { return s.pollUpTo(forever) }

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
			return s.done.Load(), p.observe("wait", err)
		}
		s.done.Store(c.seq)
		p.dropCheckpoint(c)
		passed++
	}
	return s.done.Load(), nil
}

// holdCheckpoint returns the first checkpoint that covers seq, for the caller
// to return, or nil if seq has been passed.
func (s *Stream) holdCheckpoint(seq uint64) *checkpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.pending, func(c *checkpoint) bool { return c.seq >= seq })
	if i < 0 || s.done.Load() >= seq {
		return nil
	}
	s.pending[i].refs.Add(1)
	s.dev.primary.lent.Add(1)
	return s.pending[i]
}

func (p *primary) returnCheckpoint(c *checkpoint) {
	p.dropCheckpoint(c)
	p.lent.Done()
}

// seal lets marks be answered after the handle has gone. The queue lock is held.
func (s *Stream) seal() error {
	if !s.exposed.Load() && s.done.Load() >= s.queued.Load() {
		s.finish()
		return nil
	}
	err := s.record(forever)
	if err == nil {
		return nil
	}
	defer s.finish()
	if err == ErrCapturing { //nolint:errorlint // record returns it bare
		return err // waiting would spoil the capture, which is its owner's to end
	}
	return s.synchronize(forever)
}

// synchronize learns without an event that the work up to seq, which is all there
// is, has finished. It notes a fault before anyone can take it for that. The queue
// lock is held.
func (s *Stream) synchronize(seq uint64) error {
	t, c := s.dev.Calls()
	if err := t.StreamSynchronize(c, s.handle); err != nil {
		return s.dev.Wrap("wait", err)
	}
	s.interval = 0
	s.pass(seq)
	return nil
}

// finish notes that no work on s will ever run again.
func (s *Stream) finish() { s.pass(forever) }

// pass notes that s has got to seq, and so past all its checkpoints.
func (s *Stream) pass(seq uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.pending {
		s.dev.primary.dropCheckpoint(c)
	}
	s.pending = nil
	s.recorded.Store(seq)
	s.done.Store(seq)
}
