//go:build !linux

package semaphore

import (
	"sync"
	"time"
)

// maxSleepers is more than any user of the package has.
const maxSleepers = 64

type system struct {
	once    sync.Once
	wakeups chan struct{}
}

func (s *system) channel() chan struct{} {
	s.once.Do(func() { s.wakeups = make(chan struct{}, maxSleepers) })
	return s.wakeups
}

// sleep returns true if there may be a token now, and false on the timeout.
func (s *Semaphore) sleep(timeout time.Duration) bool {
	select {
	case <-s.channel():
		return true
	case <-time.After(timeout):
		return false
	}
}

// Wake wakes up to n sleepers.
func (s *Semaphore) Wake(n int) {
	for range n {
		select {
		case s.channel() <- struct{}{}:
		default:
		}
	}
}
