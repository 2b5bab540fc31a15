package alloc

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/fit"
)

var errCacheClosed = fmt.Errorf("the cache is %w", core.ErrClosed)

// miss serves a request that the stream's lane could not, by the cheapest means
// that works.
func (c *Cache) miss(s *core.Stream, size int) (p *piece, err error) {
	if size > fit.MaxSize {
		err = driver.ErrOutOfMemory
	} else {
		q := fit.Request{Size: fit.Round(size)}
		if p = c.cut(s, q); p != nil {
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
		return nil, explainShortage(c.dev, err, size, c.Stats())
	}
	return p, nil
}

// cut takes a piece from the heap, with the help of the stream's own lane.
func (c *Cache) cut(s *core.Stream, q fit.Request) *piece {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	l := &c.lanes[s.Shard()]
	if q.Size > fit.Small {
		l.drain(largeBin, &c.heap) // a poor fit among large pieces costs much memory
	}
	p := c.heap.take(s, q)
	if p == nil {
		l.drain(0, &c.heap)
		p = c.heap.take(s, q)
	}
	if p != nil {
		c.tally.lend(p)
	}
	return p
}

// scrape takes a piece from all that is known to be usable by s.
func (c *Cache) scrape(s *core.Stream, q fit.Request) (*piece, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errCacheClosed
	}
	c.heap.sweep()
	p := c.heap.scrape(s, q)
	if p != nil {
		c.tally.lend(p)
	}
	return p, nil
}

// pollOrGrow asks how far the streams that hold up pieces have got, and adds a
// segment if that frees too little.
func (c *Cache) pollOrGrow(s *core.Stream, q fit.Request) (*piece, error) {
	for _, m := range c.gather() {
		m.Done()
	}
	if p, err := c.scrape(s, q); p != nil || err != nil {
		return p, err
	}
	c.growing.Lock()
	defer c.growing.Unlock()
	if p := c.cut(s, q); p != nil {
		return p, nil
	}
	return c.grow(s, q)
}

// reclaim is for when upstream has no room for a segment of the usual size.
func (c *Cache) reclaim(s *core.Stream, q fit.Request) (*piece, error) {
	if err := c.settle(); err != nil {
		return nil, err
	}
	c.growing.Lock()
	defer c.growing.Unlock()
	if p, err := c.scrape(s, q); p != nil || err != nil {
		return p, err
	}
	if err := c.releaseIdle(); err != nil {
		return nil, err
	}
	p, err := c.grow(s, q)
	if outOfMemory(err) && (q.Size > fit.Large || c.segmentSize(q) > q.Size) {
		p, err = c.addSegment(s, q.Size, q.Size) // a plain segment, with nothing to spare
	}
	if outOfMemory(err) {
		q.Anywhere = true
		if p, err := c.scrape(s, q); p != nil || err != nil {
			return p, err
		}
	}
	return p, err
}

// grow takes a piece from new memory. The growing lock is held.
func (c *Cache) grow(s *core.Stream, q fit.Request) (*piece, error) {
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
		return fit.SegmentSize(q.Size, 0) // it is slow to pin, and taken from the whole machine
	}
	return fit.SegmentSize(q.Size, c.reserved)
}

// reserve counts new memory. The lock is held.
func (c *Cache) reserve(size int) {
	c.reserved += int64(size)
	c.peak = max(c.peak, c.reserved)
}

// addSegment takes a segment from upstream, and a piece from its start.
func (c *Cache) addSegment(s *core.Stream, size, segmentSize int) (*piece, error) {
	b, err := allocateFrom(c.upstream, (*driver.Stream)(s), segmentSize)
	if err != nil {
		return nil, err
	}
	tag := pieceTag{segment: &segment{Block: b, cache: c}}
	if _, direct := c.upstream.(*Supplier); !direct && b.Kind == DeviceMemory {
		tag.fence = core.FenceAt(s.Tail()) // upstream has promised it to s alone
	}

	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return nil, errors.Join(errCacheClosed, c.upstream.Free(b, Fence{tag.fence}))
	}
	defer c.mu.Unlock()
	c.segments[tag.segment] = struct{}{}
	c.reserve(b.Size)
	c.onHost = b.Kind != DeviceMemory
	c.lastAge++
	p := fit.NewSegment(b.Size&^(fit.Align-1), c.lastAge, tag)
	c.heap.add(p)
	p.Take(size)
	c.tally.lend(p)
	return p, nil
}
