package staging

import (
	"sync/atomic"
	"time"
)

// bell is a semaphore that wakes many sleepers at once where it can. Go's
// scheduler wakes threads in a chain, each the next, and ten of them take as
// long as the bus needs for tens of megabytes.
type bell struct {
	tokens atomic.Uint32
}

// give adds n tokens, which sleepers notice when the bell rings.
func (b *bell) give(n int) { b.tokens.Add(uint32(n)) }

func (b *bell) take() bool {
	for {
		n := b.tokens.Load()
		if n == 0 || b.tokens.CompareAndSwap(n, n-1) {
			return n > 0
		}
	}
}

// wait takes a token, and reports whether one came in time.
func (b *bell) wait(limit time.Duration) bool {
	for end := time.Now().Add(limit); !b.take(); {
		left := time.Until(end)
		if left <= 0 {
			return false
		}
		b.sleep(left)
	}
	return true
}
