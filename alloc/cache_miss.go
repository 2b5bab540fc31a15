package alloc

import (
	"errors"
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/fit"
)

var errCacheClosed = fmt.Errorf("the cache is %w", cudaerr.ErrClosed)

// miss is a request that the stream's shard could not serve.
type miss struct {
	request
	fit fit.Request

	reclaiming bool   // it holds reclaimTurn
	releases   uint64 // the GPU's count of them when upstream was last asked
}

// allocateSlow tries the heap, then new memory, then reclaiming memory.
func (c *Cache) allocateSlow(r request) (p *cacheBlock, err error) {
	if r.size > fit.MaxSize {
		err = driver.ErrOutOfMemory
	} else {
		m := &miss{request: r, fit: fit.Request{Size: fit.Round(r.size)}}
		if p = c.takeFromHeap(m); p != nil {
			return p, nil
		}
		if r.wait == waitNever {
			return nil, errWouldBlock
		}
		m.wait = waitForWork // upstream must not wait for a Free, since the cache may hold that block
		if p, err = c.pollOrGrow(m); outOfMemory(err) {
			p, err = c.reclaim(m)
		}
	}
	if err != nil {
		c.mu.Lock()
		c.failures++
		c.mu.Unlock()
		return nil, explainOutOfMemory(c.dev, err, r.size, c.Stats())
	}
	return p, nil
}

// mayReuse reports whether m may have a block from the heap. The caller holds c.mu.
func (c *Cache) mayReuse(m *miss) bool { return !c.disabled && (!c.exclusive || m.reclaiming) }

// takeFromHeap takes a block from the heap, or returns nil. If need be, it first
// moves the blocks of the stream's own shard there.
func (c *Cache) takeFromHeap(m *miss) *cacheBlock {
	contended := !c.mu.TryLock()
	if contended {
		c.mu.Lock()
	}
	defer c.mu.Unlock()
	if c.closed || !c.mayReuse(m) {
		return nil
	}
	cs := &c.shards[shardOf(m.stream)]
	if m.fit.Size > fit.Small {
		cs.contended.Store(contended)
		cs.drain(largeBin, &c.heap) // consider every large block, since a poor fit wastes much memory
	}
	p := c.heap.take(m.stream, m.fit)
	if p == nil {
		cs.drain(0, &c.heap)
		p = c.heap.take(m.stream, m.fit)
	}
	if p != nil {
		c.counts.handOut(p, m.stream, m.size)
	}
	return p
}

// takeAfterSweep is a more thorough search of the heap. It includes the blocks
// whose work is now known to have finished, and merges neighbours that the stream
// may use.
func (c *Cache) takeAfterSweep(m *miss) (*cacheBlock, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return nil, errCacheClosed
	case !c.mayReuse(m):
		return nil, nil
	}
	c.heap.sweep()
	p := c.heap.takeMerging(m.stream, m.fit)
	if p != nil {
		c.counts.handOut(p, m.stream, m.size)
	}
	return p, nil
}

// poll moves all freed blocks to the heap, and asks how far the streams that still
// use them have got. It returns the work that has not finished.
func (c *Cache) poll() []core.Mark { return slices.DeleteFunc(c.drainShards(), core.Mark.Done) }

// pollOrGrow polls the streams that still use freed blocks. If no block can serve
// the request after that, it allocates new memory.
func (c *Cache) pollOrGrow(m *miss) (*cacheBlock, error) {
	c.poll()
	if p, err := c.takeAfterSweep(m); p != nil || err != nil {
		return p, err
	}
	if c.disabled {
		if err := c.releaseIdle(); err != nil {
			return nil, err
		}
	}
	c.growMu.Lock()
	defer c.growMu.Unlock()
	if err := m.ctx.Err(); err != nil {
		return nil, err
	}
	if p := c.takeFromHeap(m); p != nil {
		return p, nil
	}
	if c.exclusive { // written under growMu too
		return nil, driver.ErrOutOfMemory // queue behind the request that is waiting
	}
	return c.grow(m)
}

// grow takes a block from new memory. The caller holds growMu.
func (c *Cache) grow(m *miss) (*cacheBlock, error) {
	if c.disabled {
		return c.addSegment(m, m.size)
	}
	if m.fit.Size > fit.Large {
		if p, err := c.growArena(m); p != nil || err != nil {
			return p, err
		}
		if err := c.releaseOutgrown(c.segmentSize(m.fit)); err != nil {
			return nil, err
		}
	}
	return c.addSegment(m, c.segmentSize(m.fit))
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
func (c *Cache) addSegment(m *miss, segmentSize int) (*cacheBlock, error) {
	r := m.request
	r.size = segmentSize
	b, err := allocateFrom(c.upstream, r)
	if err != nil {
		return nil, err
	}
	tag := blockTag{segment: &segment{Block: b, cache: c}}
	if _, direct := c.upstream.(*Supplier); !direct && b.Kind == DeviceMemory {
		tag.fence = core.FenceAt(m.stream.Tail()) // upstream guarantees only that the stream's later work may use it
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
	// The segment of a disabled cache is not rounded up, so it can be shorter than its block.
	p := fit.NewSegment(max(b.Size&^(fit.Align-1), m.fit.Size), c.lastSegment, tag)
	c.heap.add(p)
	p.Take(m.fit.Size)
	c.counts.handOut(p, m.stream, m.size)
	return p, nil
}
