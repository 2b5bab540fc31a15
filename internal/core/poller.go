package core

import (
	"container/heap"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/purecuda/purecuda/internal/semaphore"
)

// Between rounds, the poller sleeps for longer the older its newest waiter is, which
// trades lateness for processor time.
const (
	fastPollFor      = 12 * time.Millisecond
	fastPollInterval = 30 * time.Microsecond
	pollFor          = time.Second
	pollInterval     = 300 * time.Microsecond
	slowPollInterval = time.Millisecond
)

// poller is the one goroutine of a context that polls for all sleeping
// waiters. It runs only while there are any.
type poller struct {
	mu      sync.Mutex
	waiting map[probe]*waiterHeap
	newest  time.Time // when the last waiter arrived
	running bool
	dozing  bool // its next sleep is a long one, which an arrival should end
	wakeup  semaphore.Semaphore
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
	if !q.running {
		q.waiting, q.running = map[probe]*waiterHeap{}, true
		go p.pollLoop()
	}
	if q.waiting[on] == nil {
		q.waiting[on] = new(waiterHeap)
	}
	heap.Push(q.waiting[on], w)
	q.newest = time.Now()
	wake := q.dozing
	q.dozing = false
	q.mu.Unlock()
	if wake {
		q.wakeup.Add(1)
		q.wakeup.Wake(1)
	}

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

func (p *primaryContext) pollLoop() {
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

		// Sleeping for as long as the round took keeps polling of many streams to half a core.
		now := time.Now()
		sleep, running := q.plan(now, min(now.Sub(start), slowPollInterval/2))
		if !running {
			return
		}
		q.wakeup.Acquire(sleep)
	}
}

// plan returns how long to sleep before the next round, which is at least
// minimum. If nobody is waiting, it ends the poller's run instead.
func (q *poller) plan(now time.Time, minimum time.Duration) (sleep time.Duration, running bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.running, q.dozing = false, false
		return 0, false
	}
	switch age := now.Sub(q.newest); {
	case age < fastPollFor:
		sleep = fastPollInterval
	case age < pollFor:
		sleep = pollInterval
	default:
		sleep = slowPollInterval
	}
	sleep = max(sleep, minimum)
	q.dozing = sleep > max(fastPollInterval, minimum)
	return sleep, true
}
