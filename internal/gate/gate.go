// Package gate controls how goroutines enter the driver for one context.
//
// A goroutine that blocks inside the driver holds a thread, and cannot be
// cancelled. Both happen easily. The driver has locks that all threads contend
// for, and some calls, such as cuMemFree and cuModuleLoadData, hold one while they
// wait for every running kernel. This package calls those stalling calls.
//
// So a [Gate] does two things. It admits a bounded number of goroutines, and the
// rest wait in Go. And it tells a caller that has a deadline whether a call would
// return promptly, so that it can otherwise leave the call to another goroutine.
package gate

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// MaxCalls is how many ordinary calls may be in the driver at once. A few would
	// keep it busy. The rest are for when some are blocked, each by a full queue.
	MaxCalls = 32

	// MaxStallingCalls is how many stalling calls may be, besides. Loading a module
	// also compiles it, which several cores can do at once.
	MaxStallingCalls = 16
)

// Gate admits calls to the driver. Make one with [New].
type Gate struct {
	calls, stallingCalls semaphore

	stalling atomic.Int32 // stalling calls that are running or about to
	prompt   atomic.Int32 // callers between TryEnter and Leave
}

// New returns a gate that nobody has entered.
func New() *Gate {
	return &Gate{calls: newSemaphore(MaxCalls), stallingCalls: newSemaphore(MaxStallingCalls)}
}

// TryEnter admits the caller if that needs no waiting and no stalling call is
// running. None then starts until the caller calls Leave.
//
// Until then the caller uses the driver's own table, not that of [Gate.Wrap], and
// does nothing that waits.
func (g *Gate) TryEnter() bool {
	if g.stalling.Load() > 0 {
		return false
	}
	// enterStalling changes one counter and reads the other in the opposite order, so
	// at least one side sees the other.
	g.prompt.Add(1)
	if g.stalling.Load() > 0 || !g.calls.tryAcquire() {
		g.prompt.Add(-1)
		return false
	}
	return true
}

// Leave ends what a successful TryEnter began.
func (g *Gate) Leave() {
	g.calls.release()
	g.prompt.Add(-1)
}

// Alone reports, to a caller that TryEnter has admitted, whether no other call is in
// the driver. That can change at any moment.
func (g *Gate) Alone() bool { return g.calls.users.Load() == 1 }

// enter waits until an ordinary call may be made. The caller releases the result.
//
// It does not wait for stalling calls. Whether one holds others up depends on the
// work that is running, and a module's load holds nobody up while it compiles.
func (g *Gate) enter() *semaphore {
	g.calls.acquire()
	return &g.calls
}

// enterStalling waits until a stalling call may be made. The caller calls
// leaveStalling on the result.
func (g *Gate) enterStalling() *Gate {
	g.stallingCalls.acquire()
	g.stalling.Add(1)
	// Prompt callers usually take microseconds, and no more can come.
	const yields = 100
	for i := 0; g.prompt.Load() > 0; i++ {
		if i < yields {
			runtime.Gosched()
		} else {
			time.Sleep(10 * time.Microsecond)
		}
	}
	return g
}

func (g *Gate) leaveStalling() {
	g.stalling.Add(-1)
	g.stallingCalls.release()
}

// semaphore is a counting semaphore that costs one atomic operation each way while
// nobody has to wait.
type semaphore struct {
	users   atomic.Int32 // holders and waiters
	limit   int32
	handoff chan struct{} // passes a permit to a waiter
}

func newSemaphore(limit int32) semaphore {
	return semaphore{limit: limit, handoff: make(chan struct{}, limit)}
}

func (s *semaphore) acquire() {
	if s.users.Add(1) > s.limit {
		<-s.handoff
	}
}

func (s *semaphore) tryAcquire() bool {
	for {
		n := s.users.Load()
		if n >= s.limit {
			return false
		}
		if s.users.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

func (s *semaphore) release() {
	if s.users.Add(-1) >= s.limit {
		s.handoff <- struct{}{}
	}
}
