package core

import (
	"context"
	"errors"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Work queues something on a stream by calling the driver, through the table that
// it is given. It runs with the stream's queue lock held.
type Work func(calls.Table, cu.Context, cu.Stream) error

// Enqueue queues work that uses the given objects, of which none may be closed. It
// blocks for as long as the driver does.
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
	if err := s.prepare(context.Background(), op, uses, how); err != nil {
		return err
	}
	var seen Observation
	if how != untilClosed { // Use queues nothing
		seen = s.observe(op)
	}
	s.queue.Lock()
	defer s.queue.Unlock()
	if !s.hasRoom(1) {
		defer s.backlogged().Add(-1)
	}
	p := s.dev.primary
	s.recordIfWanted(p.gated)
	if err := s.begin(1, uses, how); err != nil {
		return cudaerr.Wrap(op, err)
	}
	return s.dev.Wrap(op, s.run(p.gated, work, seen))
}

// TryLaunch is Enqueue for a kernel's launch in the usual case, and otherwise returns
// false. The caller has checked s.
//
// It repeats a few lines of enqueue because the driver's launch evicts all of our code
// from the processor's fastest caches, so that every instruction run here counts.
func (s *Stream) TryLaunch(op string, l *calls.Launch, uses []*Object) (done bool, err error) {
	p := s.dev.primary
	if s.capture != nil || p.observer.Load() != nil {
		return false, nil
	}
	for _, o := range uses {
		if !s.needNotWaitFor(o) {
			if err := s.waitForAllocation(context.Background(), o); err != nil {
				return true, err
			}
		}
	}
	s.queue.Lock()
	defer s.queue.Unlock()
	if s.eventWanted.Load() {
		s.recordIfWanted(p.gated)
	}
	if !s.hasRoom(1) {
		defer s.backlogged().Add(-1)
	}
	if err := s.begin(1, uses, whileOpen); err != nil {
		return true, err
	}
	if err = p.gated.LaunchKernel(p.handle, l, s.handle); err == nil {
		return true, nil
	}
	return !errors.Is(err, cu.ErrorOutOfMemory), p.noteError(op, err) // the caller may be able to find memory
}

// EnqueueContext is EnqueueHeld that returns when ctx ends. work queues at most n
// operations. It must not wait for anything, nor use another table than its own.
//
// If ctx ends first, work may still run afterwards, before anything that is queued
// later. So it must not touch memory that the caller gives back on returning.
func (s *Stream) EnqueueContext(ctx context.Context, op string, n int, work Work, uses ...*Object) error {
	if err := s.prepare(ctx, op, uses, whileHeld); err != nil {
		return err
	}
	n = max(n, 1)
	seen := s.observe(op)
	if t := s.tryLock(n); t != nil {
		defer s.unlockPrompt()
		err := s.enqueueLocked(t, n, work, uses, whileHeld, seen)
		if err == nil && s.checkpointDue() && s.reserveCheckpoint() {
			_ = s.record(t, s.queued.Load()) // the next call tries again
		}
		return s.dev.Wrap(op, err)
	}
	begin := func() error { return s.begin(n, uses, whileHeld) }
	return cudaerr.Wrap(op, s.handOff(ctx, begin, func(t calls.Table) error {
		if !s.hasRoom(1) {
			defer s.backlogged().Add(-1)
		}
		if err := s.run(t, work, seen); err != nil {
			return s.dev.Wrap(op, err)
		}
		if s.checkpointDue() {
			_ = s.record(t, s.queued.Load()) // the next call tries again
		}
		return nil
	}))
}

// checkpointDue reports whether so much has been queued since the last checkpoint
// that, without another, s would soon not be known to have room.
func (s *Stream) checkpointDue() bool {
	return s.capture == nil && s.queued.Load()-s.recorded.Load() > maxPromptOperations/2
}

// TryEnqueue is Enqueue of one operation if that will not block, and otherwise
// returns false. It is for work that gives the driver the caller's memory, and so
// must not outlast the call.
func (s *Stream) TryEnqueue(op string, work Work, uses ...*Object) (queued bool, err error) {
	if ready, err := s.tryPrepare(op, uses); !ready {
		return false, err
	}
	t := s.tryLock(1)
	if t == nil {
		return false, nil
	}
	defer s.unlockPrompt()
	return true, s.dev.Wrap(op, s.enqueueLocked(t, 1, work, uses, whileOpen, s.observe(op)))
}

// TryEnqueueWithCheckpoint is TryEnqueue for held objects. It also records a
// checkpoint, so that no stalling call can hold up a wait for the work.
func (s *Stream) TryEnqueueWithCheckpoint(op string, work Work, uses ...*Object) (queued bool, err error) {
	if ready, err := s.tryPrepare(op, uses); !ready {
		return false, err
	}
	t := s.tryLockToRecord(2)
	if t == nil {
		return false, nil
	}
	defer s.unlockPrompt()
	if err = s.enqueueLocked(t, 1, work, uses, whileHeld, s.observe(op)); err == nil {
		err = s.record(t, s.queued.Load())
	}
	return true, s.dev.Wrap(op, err)
}

// tryPrepare is prepare if that will not block, and otherwise returns false.
func (s *Stream) tryPrepare(op string, uses []*Object) (ready bool, err error) {
	if err = s.prepare(NoWait, op, uses, whileHeld); err != nil && errors.Is(err, context.Canceled) {
		return false, nil
	}
	return err == nil, err
}

// prepare does what must precede taking the queue lock.
func (s *Stream) prepare(ctx context.Context, op string, uses []*Object, how usage) error {
	if err := s.Check(op); err != nil {
		return err
	}
	if s.capture != nil && how != untilClosed { // Use queues nothing
		if err := s.capture.noteOperation(op); err != nil {
			return cudaerr.Wrap(op, err)
		}
	}
	return cudaerr.Wrap(op, s.WaitForAllocations(ctx, uses))
}

func (s *Stream) enqueueLocked(t calls.Table, n int, work Work, uses []*Object, how usage, seen Observation) error {
	if err := s.begin(n, uses, how); err != nil {
		return err
	}
	return s.run(t, work, seen)
}

// begin numbers the n operations that are about to be queued, and records their
// use of the objects. The queue lock is held, and stays so until they are queued.
// That makes it safe to record first: waiting for a use needs a checkpoint, and
// recording one needs the lock.
func (s *Stream) begin(n int, uses []*Object, how usage) error {
	if s.Closed() {
		return ErrStreamClosed
	}
	seq := s.queued.Add(uint64(n))
	for _, o := range uses {
		if how != untilClosed && s.interval != 0 && o.useInterval.Load() == s.interval {
			continue
		}
		if err := o.recordUse(s, seq, how); err != nil {
			return err
		}
	}
	return nil
}

// RecordUses notes that the work queued on s so far may use the objects, which the
// caller holds. It never blocks, and works even if s has been closed since. s is
// not being captured.
func (s *Stream) RecordUses(uses []*Object) {
	seq := s.queued.Load()
	for _, o := range uses {
		o.list.Lock()
		o.extendUse(s, seq)
		o.list.Unlock()
	}
}

// WaitForAllocations makes s wait for the allocation of each object that it has not
// used before, as Enqueue does, but records no use of them. The caller holds them
// until it has queued their work.
func (s *Stream) WaitForAllocations(ctx context.Context, uses []*Object) error {
	for _, o := range uses {
		if s.needNotWaitFor(o) {
			continue
		}
		if err := s.waitForAllocation(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

// needNotWaitFor is a quick test for the usual case: o was allocated on s, or on no stream.
func (s *Stream) needNotWaitFor(o *Object) bool {
	return o.dev == s.dev && (o.home.stream == s || o.home.stream == nil)
}

func (s *Stream) waitForAllocation(ctx context.Context, o *Object) error {
	if err := o.dev.CheckSameDriver(s.dev); err != nil {
		return err
	}
	allocated := Mark{o.home.stream, o.allocSeq}
	if allocated.stream == s || s.capture != nil || allocated.Reached() || o.usedOn(s) {
		return nil
	}
	err := s.AfterContext(ctx, "wait for allocation", allocated)
	if errors.Is(err, cudaerr.ErrCapturing) {
		return FenceAt(allocated).Wait(ctx) // other code is capturing s, and its graph cannot wait for our event
	}
	return err
}

// After makes later work on s wait for m. The host does not wait for m, but like
// Enqueue, After blocks for as long as the driver does.
func (s *Stream) After(op string, m Mark) error { return s.AfterContext(context.Background(), op, m) }

// AfterContext is After that returns when ctx ends. s may then still wait for m.
func (s *Stream) AfterContext(ctx context.Context, op string, m Mark) error {
	if m.stream == s || m.Reached() {
		return s.Check(op)
	}
	if s.Valid() && s.capture != nil {
		return cudaerr.Wrap(op, cudaerr.ErrCapturing)
	}
	from := m.stream
	if err := from.ensureEvent(ctx, m.seq); err != nil {
		return from.dev.Wrap(op, err)
	}
	return s.EnqueueContext(ctx, op, 1, func(t calls.Table, c cu.Context, h cu.Stream) error {
		point := from.holdCheckpoint(m.seq)
		if point == nil {
			return nil
		}
		defer from.dev.primary.returnCheckpoint(point)
		if err := s.dev.CheckSameDriver(from.dev); err != nil {
			return err
		}
		if s.exposed.Load() {
			if err := s.checkForeignCapture(t); err != nil {
				return err // waiting for work outside a capture would invalidate it
			}
		}
		return t.StreamWaitEvent(c, h, point.event)
	})
}
