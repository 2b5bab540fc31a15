package core

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// While any wait is younger than fastPollFor, the poller sleeps for
	// fastPollInterval, plus the kernel's timer slack, between rounds. After that,
	// saving processor time matters more than being a millisecond late.
	fastPollFor      = 12 * time.Millisecond
	fastPollInterval = 30 * time.Microsecond
	slowPollInterval = 500 * time.Microsecond
)

// poller is the one goroutine of a context that polls for all sleeping
// waiters. It runs only while there are any.
type poller struct {
	mu      sync.Mutex
	waiting map[probe][]*waiter
	newest  time.Time     // when the last waiter arrived
	arrival chan struct{} // ends a long sleep early; nil while the poller is not running
}

type waiter struct {
	target uint64
	result chan error
}

// sleepUntil blocks the goroutine until the poller sees a probe reach target, or
// ctx ends.
func (p *primaryContext) sleepUntil(ctx context.Context, on probe, target uint64) error {
	w := &waiter{target, make(chan error, 1)}
	q := &p.poller
	q.mu.Lock()
	if q.arrival == nil {
		q.waiting, q.arrival = map[probe][]*waiter{}, make(chan struct{}, 1)
		go p.pollLoop(q.arrival)
	}
	q.waiting[on] = append(q.waiting[on], w)
	q.newest = time.Now()
	select {
	case q.arrival <- struct{}{}:
	default:
	}
	q.mu.Unlock()

	select {
	case err := <-w.result:
		return err
	case <-ctx.Done():
		q.wake(on, ctx.Err(), func(other *waiter) bool { return other == w })
		return <-w.result
	}
}

// wake ends the waits on a probe that match, with err as their result.
func (q *poller) wake(on probe, err error, match func(*waiter) bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	left := slices.DeleteFunc(q.waiting[on], func(w *waiter) bool {
		if !match(w) {
			return false
		}
		w.result <- err
		return true
	})
	if len(left) == 0 {
		delete(q.waiting, on)
	} else {
		q.waiting[on] = left
	}
}

func (p *primaryContext) pollLoop(arrival <-chan struct{}) {
	q := &p.poller
	var probes []probe
	for {
		start := time.Now()
		q.mu.Lock()
		probes = slices.AppendSeq(probes[:0], maps.Keys(q.waiting))
		q.mu.Unlock()

		for _, on := range probes {
			progress, err := uint64(0), p.health()
			if err == nil {
				progress, err = on.poll()
			}
			q.wake(on, err, func(w *waiter) bool { return err != nil || progress >= w.target })
		}

		q.mu.Lock()
		idle, newest := len(q.waiting) == 0, q.newest
		if idle {
			q.arrival = nil
		}
		q.mu.Unlock()

		// Sleeping for as long as the round took keeps polling of many streams to half a core.
		took := min(time.Since(start), slowPollInterval)
		switch {
		case idle:
			return
		case start.Sub(newest) < fastPollFor:
			preciseSleep(max(fastPollInterval, took))
		default:
			select {
			case <-arrival:
			case <-time.After(slowPollInterval):
			}
		}
	}
}
