package core

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/internal/calls"
)

// This file is how calls on a stream keep their deadlines. A call to the driver can
// block, beyond cancelling, for these reasons:
//
//   - another goroutine is blocked with the stream's queue lock;
//   - the stream's queue in the driver is full, or shares a hardware queue that is;
//   - a stalling call is running (see package gate);
//   - it creates or destroys an event or stream while a launch is blocked.
//
// tryLock rules out the first three, and its callers avoid the last. They then call
// the driver themselves. Otherwise handOff leaves the call to a helper goroutine, and
// waits for that or for the context.

const (
	// maxPromptOperations is how many operations a stream may have pending and still be
	// known to have room. The driver's queue holds about a thousand, or 700
	// launches with 4 KiB of arguments, and a call to a library may be several.
	maxPromptOperations = 256

	// maxBackloggedCalls is how many calls may be queueing on streams without known room
	// before no stream is trusted to have any. Streams share 8 hardware queues for
	// kernels and 4 for copies, and the driver avoids the full ones while it can.
	maxBackloggedCalls = 3

	// lockAttempts outlasts, with a few microseconds of spinning, another goroutine's
	// ordinary hold of the queue lock.
	lockAttempts = 4096
)

// NoWait is a context that has already ended. Given to this package, it lets an
// operation succeed if it needs no waiting, and otherwise fail with
// [context.Canceled] before it queues anything.
var NoWait = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// tryLock takes the queue lock if n operations can be queued without blocking, and
// returns the table to queue them with. Otherwise it returns nil. The caller ends
// with unlockPrompt.
func (s *Stream) tryLock(n int) calls.Table {
	if !s.hasRoom(n) {
		// Perhaps the stream has got further than is known.
		if _, err := s.poll(); err != nil || !s.hasRoom(n) {
			return nil
		}
	}
	for attempt := 0; !s.queue.TryLock(); attempt++ {
		if attempt == lockAttempts {
			return nil
		}
	}
	p := s.dev.primary
	if !s.hasRoom(n) || p.backloggedCalls.Load() > maxBackloggedCalls || s.eventWanted.Load() && !s.reserveCheckpoint() || !p.gate.TryEnter() {
		s.queue.Unlock()
		return nil
	}
	if s.reserved != nil {
		s.recordIfWanted(p.table)
	}
	return p.table
}

// tryLockToRecord is tryLock for n operations of which one is a checkpoint.
func (s *Stream) tryLockToRecord(n int) calls.Table {
	t := s.tryLock(n)
	if t != nil && !s.reserveCheckpoint() {
		s.unlockPrompt()
		return nil
	}
	return t
}

func (s *Stream) unlockPrompt() {
	s.dev.primary.gate.Leave()
	s.queue.Unlock()
}

// hasRoom reports whether the driver's queue is known to have room for n more
// operations. It cannot count what other code has queued on an exposed stream.
func (s *Stream) hasRoom(n int) bool {
	if n == 0 || s.capture != nil {
		return true
	}
	done := s.done.Load()
	return done == endOfStream || s.queued.Load()-done+uint64(n) <= maxPromptOperations
}

// backlogged counts a call that may find the queue of s full, until the caller decrements the result.
func (s *Stream) backlogged() *atomic.Int32 {
	count := &s.dev.primary.backloggedCalls
	count.Add(1)
	return count
}

// locked calls fn with the queue lock held, however long that takes.
func (s *Stream) locked(fn func(calls.Table) error) error {
	s.queue.Lock()
	defer s.queue.Unlock()
	return fn(s.dev.primary.gated)
}

// handOff has a helper goroutine take the queue lock and call begin, if that is not
// nil, and then call. It returns their error, or ctx's if ctx ends first.
//
// In that case either neither is ever called, or begin has returned and the helper
// holds the lock. So call may run after handOff has returned, but never after
// anything that is queued later. begin must not block.
func (s *Stream) handOff(ctx context.Context, begin func() error, call func(calls.Table) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var decided sync.Once // by the helper to begin, or by the caller to leave
	run := func(t calls.Table) (err error) {
		s.recordIfWanted(t)
		begun := false
		decided.Do(func() {
			if begun = true; begin != nil {
				err = begin()
			}
		})
		if !begun || err != nil {
			return err
		}
		return call(t)
	}
	if ctx.Done() == nil {
		return s.locked(run)
	}

	select {
	case s.helper <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	result := make(chan error, 1)
	go func() {
		err := s.locked(run)
		<-s.helper
		result <- err
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		decided.Do(func() {})
		return ctx.Err()
	}
}

// Responsive reports whether an operation could be queued on s without blocking. It
// is only a hint, since that can change at any moment.
func (s *Stream) Responsive() bool {
	if s.tryLock(1) == nil {
		return false
	}
	s.unlockPrompt()
	return true
}

// WaitForRoom is WaitUntilReady for a caller that is about to queue any number of
// operations. It first waits for a long backlog to shrink, since a queue that takes one
// more operation may not take two. The backlog must not depend on what the caller does next.
func (s *Stream) WaitForRoom(ctx context.Context) error {
	if !s.hasRoom(1) {
		if err := (Mark{s, s.queued.Load() - maxPromptOperations/2}).Wait(ctx); err != nil {
			return err
		}
	}
	return s.WaitUntilReady(ctx)
}

// WaitUntilReady waits while queueing work on s would block. It is for a call that
// has a deadline, before it calls a function that queues work and has none.
func (s *Stream) WaitUntilReady(ctx context.Context) error {
	if s.tryLockToRecord(2) != nil {
		s.unlockPrompt()
		return nil
	}
	return s.dev.Wrap("wait", s.handOff(ctx, nil, func(t calls.Table) error {
		// Recording a checkpoint is held up by the same things as other work.
		if err := s.ensureEventLocked(t, s.queued.Add(1)); err != nil {
			return err
		}
		return s.reserveOrCreateCheckpoint(t)
	}))
}
