//go:build !linux

package staging

import "time"

var wakeups = make(chan struct{}, maxWorkers)

// sleep returns on wake, on the timeout, or spuriously.
func (*semaphore) sleep(timeout time.Duration) {
	select {
	case <-wakeups:
	case <-time.After(timeout):
	}
}

// wake wakes up to n sleepers.
func (*semaphore) wake(n int) {
	for range n {
		select {
		case wakeups <- struct{}{}:
		default:
		}
	}
}
