package alloc

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/fit"
)

var errCacheClosed = fmt.Errorf("the cache is %w", cudaerr.ErrClosed)

// allocateSlow serves a request that the stream's shard could not. It tries the
// heap, then new memory, then reclaiming memory.
func (c *Cache) allocateSlow(s *core.Stream, size int) (p *cacheBlock, err error) {
	if size > fit.MaxSize {
		err = driver.ErrOutOfMemory
	} else {
		q := fit.Request{Size: fit.Round(size)}
		if p = c.takeFromHeap(s, q); p != nil {
			return p, nil
		}
		if p, err = c.pollOrGrow(s, q); outOfMemory(err) {
			p, err = c.reclaim(s, q)
		}
	}
	if err != nil {
		c.mu.Lock()
		c.failures++
		c.mu.Unlock()
		return nil, explainOutOfMemory(c.dev, err, size, c.Stats())
	}
	return p, nil
}

// takeFromHeap takes a block from the heap, or returns nil. If need be, it first
// moves the blocks of the stream's own shard there.
func (c *Cache) takeFromHeap(s *core.Stream, q fit.Request) *cacheBlock {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	cs := &c.shards[shardOf(s)]
	if q.Size > fit.Small {
		cs.drain(largeBin, &c.heap) // consider every large block, since a poor fit wastes much memory
	}
	p := c.heap.take(s, q)
	if p == nil {
		cs.drain(0, &c.heap)
		p = c.heap.take(s, q)
	}
	if p != nil {
		c.counts.countAllocation(p)
	}
	return p
}

// takeAfterSweep is a more thorough search of the heap. It includes the blocks
// whose work is now known to have finished, and merges neighbours that s may use.
func (c *Cache) takeAfterSweep(s *core.Stream, q fit.Request) (*cacheBlock, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errCacheClosed
	}
	c.heap.sweep()
	p := c.heap.takeMerging(s, q)
	if p != nil {
		c.counts.countAllocation(p)
	}
	return p, nil
}

// pollOrGrow polls the streams that still use freed blocks. If no block can serve
// the request after that, it allocates new memory.
func (c *Cache) pollOrGrow(s *core.Stream, q fit.Request) (*cacheBlock, error) {
	for _, m := range c.drainShards() {
		m.Done()
	}
	if p, err := c.takeAfterSweep(s, q); p != nil || err != nil {
		return p, err
	}
	c.growMu.Lock()
	defer c.growMu.Unlock()
	if p := c.takeFromHeap(s, q); p != nil {
		return p, nil
	}
	return c.grow(s, q)
}

// reclaim serves a request after upstream ran out of memory. It waits for the
// freed blocks, releases the idle segments, and then tries ever smaller
// allocations.
func (c *Cache) reclaim(s *core.Stream, q fit.Request) (*cacheBlock, error) {
	if err := c.waitForFreed(); err != nil {
		return nil, err
	}
	c.growMu.Lock()
	defer c.growMu.Unlock()
	if p, err := c.takeAfterSweep(s, q); p != nil || err != nil {
		return p, err
	}
	if err := c.releaseIdle(); err != nil {
		return nil, err
	}
	p, err := c.grow(s, q)
	if outOfMemory(err) && (q.Size > fit.Large || c.segmentSize(q) > q.Size) {
		p, err = c.addSegment(s, q.Size, q.Size) // a segment of exactly the size requested
	}
	if outOfMemory(err) {
		q.Anywhere = true
		if p, err := c.takeAfterSweep(s, q); p != nil || err != nil {
			return p, err
		}
	}
	return p, err
}

// grow takes a block from new memory. The caller holds growMu.
func (c *Cache) grow(s *core.Stream, q fit.Request) (*cacheBlock, error) {
	if q.Size > fit.Large {
		if p, err := c.growArena(s, q); p != nil || err != nil {
			return p, err
		}
	}
	return c.addSegment(s, q.Size, c.segmentSize(q))
}

func (c *Cache) segmentSize(q fit.Request) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.onHost {
		return fit.SegmentSize(q.Size, 0) // no rounding up: host memory is slow to pin, and shared by the whole machine
	}
	return fit.SegmentSize(q.Size, c.reserved)
}

// countReserved adds new memory to the statistics. The caller holds c.mu.
func (c *Cache) countReserved(size int) {
	c.reserved += int64(size)
	c.peak = max(c.peak, c.reserved)
}

// addSegment takes a segment from upstream, and a block from its start.
func (c *Cache) addSegment(s *core.Stream, size, segmentSize int) (*cacheBlock, error) {
	b, err := allocateFrom(c.upstream, bridge.PublicStream(s), segmentSize)
	if err != nil {
		return nil, err
	}
	tag := blockTag{segment: &segment{Block: b, cache: c}}
	if _, direct := c.upstream.(*Supplier); !direct && b.Kind == DeviceMemory {
		tag.fence = core.FenceAt(s.Tail()) // upstream guarantees only that work queued on s from now on may use it
	}

	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return nil, errors.Join(errCacheClosed, c.upstream.Free(b, Fence{tag.fence}))
	}
	defer c.mu.Unlock()
	c.segments[tag.segment] = struct{}{}
	c.countReserved(b.Size)
	c.onHost = b.Kind != DeviceMemory
	c.lastSegment++
	p := fit.NewSegment(b.Size&^(fit.Align-1), c.lastSegment, tag)
	c.heap.add(p)
	p.Take(size)
	c.counts.countAllocation(p)
	return p, nil
}
