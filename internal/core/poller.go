package core

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// While any wait is younger than eagerFor, the poller looks every eagerNap,
	// plus the kernel's timer slack. After that, being a millisecond late matters
	// less than the processor time.
	eagerFor = 12 * time.Millisecond
	eagerNap = 30 * time.Microsecond
	lazyNap  = 500 * time.Microsecond
)

// poller is the one goroutine of a context that polls for all sleeping
// waiters. It runs only while there are any.
type poller struct {
	mu      sync.Mutex
	waiting map[probe][]*waiter
	newest  time.Time     // when the last waiter arrived
	arrival chan struct{} // cuts a lazy nap short; nil while the poller is not running
}

type waiter struct {
	target uint64
	result chan error
}

func (p *primary) sleepUntil(ctx context.Context, on probe, target uint64) error {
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
		q.dismiss(on, ctx.Err(), func(other *waiter) bool { return other == w })
		return <-w.result
	}
}

// dismiss gives err to those of a probe's waiters that match.
func (q *poller) dismiss(on probe, err error, match func(*waiter) bool) {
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

func (p *primary) pollLoop(arrival <-chan struct{}) {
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
			q.dismiss(on, err, func(w *waiter) bool { return err != nil || progress >= w.target })
		}

		q.mu.Lock()
		idle, newest := len(q.waiting) == 0, q.newest
		if idle {
			q.arrival = nil
		}
		q.mu.Unlock()

		// Napping as long as the round took keeps many streams from costing a whole core.
		took := min(time.Since(start), lazyNap)
		switch {
		case idle:
			return
		case start.Sub(newest) < eagerFor:
			nap(max(eagerNap, took))
		default:
			select {
			case <-arrival:
			case <-time.After(lazyNap):
			}
		}
	}
}
