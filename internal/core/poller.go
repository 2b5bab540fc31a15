package core

import (
	"container/heap"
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
	waiting map[probe]*waiterHeap
	newest  time.Time     // when the last waiter arrived
	arrival chan struct{} // ends a long sleep early; nil while the poller is not running
}

type waiter struct {
	target uint64
	result chan error
	index  int // in its heap, or -1 once it has a result
}

// waiterHeap holds the waiters of one probe, with the lowest target first. So
// neither a round of polling nor a cancellation looks at waiters that stay.
type waiterHeap []*waiter

func (h *waiterHeap) Len() int           { return len(*h) }
func (h *waiterHeap) Less(i, j int) bool { return (*h)[i].target < (*h)[j].target }

func (h *waiterHeap) Swap(i, j int) {
	list := *h
	list[i], list[j] = list[j], list[i]
	list[i].index, list[j].index = i, j
}

func (h *waiterHeap) Push(x any) {
	w := x.(*waiter)
	w.index = len(*h)
	*h = append(*h, w)
}

func (h *waiterHeap) Pop() any {
	list, last := *h, len(*h)-1
	w := list[last]
	w.index, list[last] = -1, nil
	*h = list[:last]
	return w
}

// sleepUntil blocks the goroutine until the poller sees a probe reach target, or
// ctx ends.
func (p *primaryContext) sleepUntil(ctx context.Context, on probe, target uint64) error {
	w := &waiter{target: target, result: make(chan error, 1)}
	q := &p.poller
	q.mu.Lock()
	if q.arrival == nil {
		q.waiting, q.arrival = map[probe]*waiterHeap{}, make(chan struct{}, 1)
		go p.pollLoop(q.arrival)
	}
	if q.waiting[on] == nil {
		q.waiting[on] = new(waiterHeap)
	}
	heap.Push(q.waiting[on], w)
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
		q.mu.Lock()
		if w.index >= 0 {
			q.finish(on, w, ctx.Err())
		}
		q.mu.Unlock()
		return <-w.result
	}
}

// finish ends a wait with err as its result. The lock is held.
func (q *poller) finish(on probe, w *waiter, err error) {
	waiters := q.waiting[on]
	heap.Remove(waiters, w.index)
	if waiters.Len() == 0 {
		delete(q.waiting, on)
	}
	w.result <- err
}

// wake ends the waits on a probe that progress satisfies, or all of them if there
// is an error.
func (q *poller) wake(on probe, progress uint64, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiters := q.waiting[on]
	for waiters != nil && waiters.Len() > 0 && (err != nil || (*waiters)[0].target <= progress) {
		q.finish(on, (*waiters)[0], err)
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
			q.wake(on, progress, err)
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
