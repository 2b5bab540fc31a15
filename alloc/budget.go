package alloc

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Budget is a [Resource] that bounds the memory that a server's requests hold,
// and makes them wait their turn for it. It needs no closing.
//
// It differs from a [Limit] in two ways. A block counts until the queued work that
// uses it has finished, so requests that time out and close their buffers early
// cannot exceed the bound. And [MakeContext] waits for room instead of failing,
// in order of arrival, so small requests cannot starve a large one.
//
// [Make] and Allocate have no deadline, so they wait only if the room that they
// need is held by queued work. If it is held by open buffers or promised to earlier
// requests, they fail with [driver.ErrOutOfMemory]. So does any request that is
// larger than the whole budget.
//
// Put it on top of a [Cache], and of any resource of your own.
type Budget struct {
	upstream Resource
	limit    int64

	mu      sync.Mutex
	open    int64       // bytes in blocks that have not been freed, or are being allocated
	freed   freedBlocks // those that work may still use
	queue   list.List   // of *budgetWaiter, oldest first
	waiting int64       // bytes that the queue asks for
	stats   Stats
}

// budgetWaiter is a request in a budget's queue.
type budgetWaiter struct {
	size     int64
	admitted chan struct{} // closed once its bytes count as open
}

// overBudgetError is the refusal of a request that could never fit, whatever else is live or cached.
type overBudgetError struct {
	refusal *OutOfMemoryError
	limit   int64
}

func (e *overBudgetError) Error() string {
	requested, limit := formatBytes(e.refusal.Requested), formatBytes(e.limit)
	if requested == limit { // once rounded
		requested, limit = fmt.Sprint(e.refusal.Requested, " B"), fmt.Sprint(e.limit, " B")
	}
	return fmt.Sprintf("out of memory: requested %s, which is more than the whole budget of %s", requested, limit)
}

func (e *overBudgetError) Unwrap() error { return e.refusal }

// NewBudget returns a budget of so many bytes of upstream's memory.
func NewBudget(upstream Resource, bytes int64) (*Budget, error) {
	if err := checkLimit(upstream, bytes); err != nil {
		return nil, cudaerr.Wrap("create budget", err)
	}
	return &Budget{upstream: upstream, limit: bytes}, nil
}

func (b *Budget) valid() bool { return b != nil && b.upstream != nil }

// Allocate implements [Resource].
func (b *Budget) Allocate(s *driver.Stream, size int) (Block, error) {
	return b.allocate(newRequest(s, size))
}

func (b *Budget) allocate(r request) (block Block, err error) {
	if !b.valid() {
		return Block{}, cudaerr.Wrap(allocateOp, errNoResource)
	}
	if err := r.check(); err != nil {
		return Block{}, err
	}
	var reserved int64
	defer func() { // also if upstream panics
		b.mu.Lock()
		defer b.mu.Unlock()
		b.open += int64(block.Size) - reserved
		switch {
		case block.Size > 0:
			b.stats.Allocations++
			b.stats.Peak = max(b.stats.Peak, b.used())
		case !errors.Is(err, errWouldBlock):
			b.stats.Failures++
		}
		b.admit()
	}()
	if err := b.reserve(r); err != nil {
		if refusal := limitError(err); refusal != nil {
			if refusal.Cached = cachedBytes(b.upstream); refusal.Requested > b.limit {
				err = &overBudgetError{refusal, b.limit}
			}
		}
		return Block{}, cudaerr.Wrap(allocateOp, err)
	}
	reserved = int64(r.size)
	block, err = allocateFrom(b.upstream, r)
	return block, cudaerr.Wrap(allocateOp, err)
}

func (b *Budget) used() int64 { return b.open + b.freed.bytes }

// reserve counts the request's bytes as open, once it is their turn and they fit.
func (b *Budget) reserve(r request) error {
	size := int64(r.size)
	b.mu.Lock()
	if b.queue.Len() == 0 && size > b.limit-b.used() {
		b.freed.dropFinished()
	}
	var err error
	switch unclaimed := b.limit - b.open - b.waiting; {
	case b.queue.Len() == 0 && size <= b.limit-b.used():
		b.open += size
	case r.wait == waitNever:
		err = errWouldBlock
	case size > b.limit || size > unclaimed && r.wait == waitForWork:
		err = &OutOfMemoryError{Requested: size, Live: b.open, Free: max(unclaimed, 0), Limited: true}
	default:
		return b.waitAndUnlock(r)
	}
	b.mu.Unlock()
	return err
}

// waitAndUnlock joins the queue, and waits until it is admitted or the request's context ends.
func (b *Budget) waitAndUnlock(r request) error {
	size := int64(r.size)
	r.noteQueue(b)
	w := &budgetWaiter{size, make(chan struct{})}
	place := b.queue.PushBack(w)
	b.waiting += size
	b.freed.watch(b.workFinished)
	b.mu.Unlock()

	select {
	case <-w.admitted:
		r.noteQueue(nil)
		return nil
	case <-r.ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-w.admitted:
		b.open -= size
	default:
		b.queue.Remove(place)
		b.waiting -= size
	}
	return b.gaveUp(r.ctx, size)
}

// gaveUp returns the error of a request whose context ended while it was in the queue.
func (b *Budget) gaveUp(ctx context.Context, size int64) error {
	return cudaerr.Explain(ctx.Err(), "waiting for %s of a budget of %s", formatBytes(size), formatBytes(b.limit))
}

// admit lets in the requests at the front of the queue that fit. The caller holds b.mu.
func (b *Budget) admit() {
	for b.queue.Len() > 0 {
		w := b.queue.Front().Value.(*budgetWaiter)
		if w.size > b.limit-b.used() {
			return
		}
		b.queue.Remove(b.queue.Front())
		b.waiting -= w.size
		b.open += w.size
		close(w.admitted)
	}
	b.freed.stopWatching()
}

// workFinished runs update, which removes blocks from b.freed, and admits the
// requests that then fit.
func (b *Budget) workFinished(update func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	update()
	b.admit()
}

// Free implements [Resource]. It waits only if upstream's does.
func (b *Budget) Free(block Block, after Fence) (err error) {
	if !b.valid() {
		return cudaerr.Wrap(freeOp, errNoResource)
	}
	defer func() { // also if upstream panics
		if errors.Is(err, driver.ErrInvalid) {
			return // upstream did not take the block
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.stats.Frees++
		b.open -= int64(block.Size)
		b.freed.add(int64(block.Size), after.fence)
		b.admit()
	}()
	return cudaerr.Wrap(freeOp, b.upstream.Free(block, after))
}

// Stats returns the budget's statistics. Live and Peak include the blocks that
// have been freed while queued work still uses them.
func (b *Budget) Stats() Stats {
	if !b.valid() {
		return Stats{}
	}
	b.mu.Lock()
	b.freed.dropFinished()
	b.admit()
	stats := b.stats
	stats.Live = b.used()
	b.mu.Unlock()
	stats.Cached = cachedBytes(b.upstream)
	return stats
}
