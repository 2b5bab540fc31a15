package staging

import (
	"sync/atomic"
	"time"
)

// semaphore is a counting semaphore that, on Linux, wakes many sleepers with one system
// call. Go's scheduler wakes threads one after another, and waking ten that way takes as
// long as the bus needs for tens of megabytes.
type semaphore struct {
	tokens atomic.Uint32
}

// add adds n tokens. It wakes nobody: the caller calls wake next.
func (s *semaphore) add(n int) { s.tokens.Add(uint32(n)) }

func (s *semaphore) tryAcquire() bool {
	for {
		n := s.tokens.Load()
		if n == 0 || s.tokens.CompareAndSwap(n, n-1) {
			return n > 0
		}
	}
}

// acquire takes a token, and reports whether one came before the timeout.
func (s *semaphore) acquire(timeout time.Duration) bool {
	for end := time.Now().Add(timeout); !s.tryAcquire(); {
		left := time.Until(end)
		if left <= 0 {
			return false
		}
		s.sleep(left)
	}
	return true
}
