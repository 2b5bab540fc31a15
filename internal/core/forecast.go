package core

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/internal/semaphore"
)

// Waking from a sleep takes 50 µs or more, and polling without sleeping takes a core.
// But a stream's waits often repeat, as the steps of a model do. So each stream
// remembers how long its recent waits took, and its waiter sleeps until a short
// window in which this one is likely to end, and spins only there.

const (
	historyLen = 8

	// A shorter wait than longWait may have been late only because it slept, so it does not
	// show that spinning is useless.
	longWait = 250 * time.Microsecond

	// A window opens a fortieth of the shortest usual wait before that would end, because a
	// core is slower to wake the longer it has been idle. It then lasts for a sixth of that
	// wait. Both are within these limits.
	minLead, maxLead     = 15 * time.Microsecond, time.Millisecond
	minWindow, maxWindow = 170 * time.Microsecond, 2 * time.Millisecond

	// wakeDelay is how much longer than asked a sleep lasts. The kernel's timer slack is
	// 50 µs of it.
	wakeDelay = 80 * time.Microsecond

	// The work may end early this time, so until the window opens the waiter polls at
	// intervals of a sixteenth of the time so far, within these limits.
	minEarlyPollInterval = 150 * time.Microsecond
	maxEarlyPollInterval = time.Millisecond

	// maxForecastWaiters bounds the waiters that follow a forecast, since each holds a
	// thread meanwhile. Others join the poller.
	maxForecastWaiters = 4
)

// window is when a wait is expected to end. The zero window means that is unknown.
type window struct{ opens, closes time.Time }

// waitHistory is a stream's recent waits.
type waitHistory struct {
	longInARow atomic.Int32 // waits longer than longWait, up to historyLen

	mu     sync.Mutex
	count  int
	length [historyLen]time.Duration // of the latest such waits, newest first
}

// noteSpin notes a wait that ended while it was spinning.
func (h *waitHistory) noteSpin() {
	if h.longInARow.Load() != 0 {
		h.longInARow.Store(0)
	}
}

// noteSleep notes how long a wait took that had to sleep.
func (h *waitHistory) noteSleep(length time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	copy(h.length[1:], h.length[:])
	h.length[0], h.count = length, min(h.count+1, historyLen)
	if length > longWait {
		h.longInARow.Store(min(h.longInARow.Load()+1, historyLen))
	} else {
		h.longInARow.Store(0)
	}
}

// alwaysLong reports whether every recent wait was too long for spinning at the start to end it.
func (h *waitHistory) alwaysLong() bool { return h.longInARow.Load() == historyLen }

// forecast returns the window for a wait that began at start, if three quarters of
// the recent waits would have ended in one.
func (h *waitHistory) forecast(start time.Time) window {
	h.mu.Lock()
	recent, n := h.length, h.count
	h.mu.Unlock()
	if n < 2 {
		return window{}
	}
	slices.Sort(recent[:n])
	majority := n - n/4
	for i, shortest := range recent[:n-majority+1] {
		opens := shortest - min(max(shortest/40, minLead), maxLead)
		closes := opens + min(max(shortest/6, minWindow), maxWindow)
		if recent[i+majority-1] <= closes {
			return window{start.Add(opens), start.Add(closes)}
		}
	}
	return window{}
}

// sleepAt returns how long to sleep at a moment of a wait that began at start. Zero
// means that it is time to spin.
func (w window) sleepAt(now, start time.Time) time.Duration {
	interval := min(max(now.Sub(start)/16, minEarlyPollInterval), maxEarlyPollInterval)
	return max(0, min(interval, w.opens.Sub(now)-wakeDelay))
}

var forecastWaiters atomic.Int32

// followForecast polls until the window closes, and reports whether the probe reached
// target. The waiter does this itself, because being woken by the poller would make
// it 30 µs later.
func (d *Device) followForecast(ctx context.Context, p probe, target uint64, start time.Time, w window) (bool, error) {
	if w.closes.IsZero() {
		return false, nil
	}
	defer forecastWaiters.Add(-1)
	if int(forecastWaiters.Add(1)) > min(maxForecastWaiters, Cores()/2) {
		return false, nil
	}
	var never semaphore.Semaphore // for its timeout, which is finer than a timer's
	for now := time.Now(); now.Before(w.closes); now = time.Now() {
		if sleep := w.sleepAt(now, start); sleep > 0 {
			never.Acquire(sleep)
		}
		if progress, err := p.poll(); err != nil || progress >= target {
			return err == nil, err
		}
		if err := cmp.Or(d.Health(), ctx.Err()); err != nil {
			return false, err
		}
	}
	return false, nil
}
