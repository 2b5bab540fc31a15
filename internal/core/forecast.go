package core

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Waking from a sleep takes 50 µs or more, and polling without sleeping takes a core.
// But a stream's waits often repeat, as the steps of a model do. So each stream
// remembers how long its recent waits took, and the poller spins only for a short
// window in which the next is likely to end.

const (
	historyLen = 8

	// A window opens windowLead before the shortest of the usual waits would end. It lasts
	// for a sixth of that wait, within these limits.
	windowLead = 15 * time.Microsecond
	minWindow  = 170 * time.Microsecond
	maxWindow  = time.Millisecond
)

// window is when a wait is expected to end. The zero window means that is unknown.
type window struct{ opens, closes time.Time }

// waitHistory is a stream's recent waits.
type waitHistory struct {
	sleepsInARow atomic.Int32 // waits that outlasted their spin, up to historyLen

	mu     sync.Mutex
	count  int
	length [historyLen]time.Duration // of the latest such waits, newest first
}

// noteSpin notes a wait that ended while it was spinning.
func (h *waitHistory) noteSpin() {
	if h.sleepsInARow.Load() != 0 {
		h.sleepsInARow.Store(0)
	}
}

// noteSleep notes how long a wait took that had to sleep.
func (h *waitHistory) noteSleep(length time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	copy(h.length[1:], h.length[:])
	h.length[0], h.count = length, min(h.count+1, historyLen)
	h.sleepsInARow.Store(min(h.sleepsInARow.Load()+1, historyLen))
}

// alwaysSleeps reports whether spinning at the start has not ended any recent wait.
func (h *waitHistory) alwaysSleeps() bool { return h.sleepsInARow.Load() == historyLen }

// forecast returns the window for a wait that began at start, if more than half of
// the recent waits would have ended in one.
func (h *waitHistory) forecast(start time.Time) window {
	h.mu.Lock()
	recent, n := h.length, h.count
	h.mu.Unlock()
	if n < 2 {
		return window{}
	}
	slices.Sort(recent[:n])
	majority := n/2 + 1
	for i, shortest := range recent[:n-majority+1] {
		opens := shortest - windowLead
		closes := opens + min(max(shortest/6, minWindow), maxWindow)
		if recent[i+majority-1] <= closes {
			return window{start.Add(opens), start.Add(closes)}
		}
	}
	return window{}
}
