//go:build !linux

package staging

import "time"

var rung = make(chan struct{}, maxWorkers)

// sleep returns when the bell rings, or for no reason.
func (*bell) sleep(limit time.Duration) {
	select {
	case <-rung:
	case <-time.After(limit):
	}
}

// ring wakes up to n sleepers.
func (*bell) ring(n int) {
	for range n {
		select {
		case rung <- struct{}{}:
		default:
		}
	}
}
