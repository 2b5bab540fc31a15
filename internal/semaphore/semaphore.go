// Package semaphore is a counting semaphore for waits of microseconds.
//
// On Linux it is a futex, which does two things that Go's channels and timers
// cannot. Its timeout can be shorter than the millisecond that a timer takes in an
// idle process. And one system call wakes many sleepers, where Go's scheduler wakes
// one thread after another. A sleeper holds its thread, so there must be few.
package semaphore

import (
	"sync/atomic"
	"time"
)

// Semaphore is a number of tokens. The zero Semaphore has none.
type Semaphore struct {
	system //nolint:unused,nolintlint // unused on Linux only, where it is empty
	tokens atomic.Uint32
}

// Add adds n tokens. It wakes nobody: the caller calls Wake next.
func (s *Semaphore) Add(n int) { s.tokens.Add(uint32(n)) }

// TryAcquire takes a token if there is one.
func (s *Semaphore) TryAcquire() bool {
	for {
		n := s.tokens.Load()
		if n == 0 || s.tokens.CompareAndSwap(n, n-1) {
			return n > 0
		}
	}
}

// Acquire takes a token, and reports whether one came in time. It gives up early if
// the thread gets a signal, and late if others take the tokens that it is woken for.
func (s *Semaphore) Acquire(timeout time.Duration) bool {
	for !s.TryAcquire() {
		if !s.sleep(timeout) {
			return s.TryAcquire()
		}
	}
	return true
}
