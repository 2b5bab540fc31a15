package alloc

import (
	"errors"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/fit"
)

// reclaim serves a request after upstream ran out of memory. Such requests take
// turns, in order of arrival.
//
// While one waits, other goroutines go on using the cache, and may take what it
// waited for. If so, it waits a second time, and keeps the heap to itself. So it
// fails only if the memory that was free at one moment could not serve it.
func (c *Cache) reclaim(m *miss) (*cacheBlock, error) {
	select {
	case c.reclaimTurn <- struct{}{}:
		defer func() { <-c.reclaimTurn }()
	case <-m.ctx.Done():
		return nil, m.ctx.Err()
	}
	m.reclaiming = true

	p, err := c.reclaimAsFreed(m)
	if !outOfMemory(err) || c.cannotFit(m, err) {
		return p, err
	}
	c.setExclusive(true)
	defer c.setExclusive(false)
	return c.reclaimAsFreed(m)
}

func (c *Cache) setExclusive(exclusive bool) {
	c.growMu.Lock()
	defer c.growMu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.exclusive = exclusive
}

// cannotFit reports whether the request is larger than the cache's free memory and
// upstream's together. err is upstream's refusal.
func (c *Cache) cannotFit(m *miss, err error) bool {
	var refusal *OutOfMemoryError
	if !errors.As(err, &refusal) {
		return false
	}
	// The GPU's free memory says nothing of the host's, which an integrated GPU uses too.
	if !refusal.Limited && (c.holdsHostMemory() || c.dev.Require(cu.DeviceAttributeIntegrated, "") == nil) {
		return false
	}
	// Memory that has been released since the refusal would be in neither figure.
	c.releaseMu.Lock()
	defer c.releaseMu.Unlock()
	return int64(m.size) > c.Stats().Cached+refusal.Free && c.dev.Releases() == m.releases
}

func (c *Cache) holdsHostMemory() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.onHost
}

// reclaimAsFreed tries to serve the request now, and again each time a stream
// finishes with the blocks that have been freed so far.
func (c *Cache) reclaimAsFreed(m *miss) (*cacheBlock, error) {
	m.fit.Anywhere = false
	for pending := c.poll(); ; c.poll() {
		p, err := c.releaseAndGrow(m)
		if !outOfMemory(err) {
			return p, err
		}
		if len(pending) == 0 {
			m.fit.Anywhere = true
			if p, err := c.takeAfterSweep(m); p != nil || err != nil {
				return p, err
			}
			return nil, err
		}
		if pending, err = waitForAny(m.ctx, pending); err != nil {
			return nil, err
		}
	}
}

// releaseAndGrow takes a free block if one fits. Otherwise it releases the idle
// segments, and asks upstream for the usual size and then for the least.
func (c *Cache) releaseAndGrow(m *miss) (*cacheBlock, error) {
	c.growMu.Lock()
	defer c.growMu.Unlock()
	if p, err := c.takeAfterSweep(m); p != nil || err != nil {
		return p, err
	}
	if err := c.releaseIdle(); err != nil {
		return nil, err
	}
	m.releases = c.dev.Releases()
	p, err := c.grow(m)
	if outOfMemory(err) && !c.disabled && (m.fit.Size > fit.Large || c.segmentSize(m.fit) > m.fit.Size) {
		return c.addSegment(m, m.fit.Size)
	}
	return p, err
}

// reclaimable is a Cache as a [core.MemoryCache]. A cache of pinned or managed
// memory takes no part: it holds none of the GPU's, and freeing would stall it.
type reclaimable Cache

func (r *reclaimable) PendingFrees() []core.Mark {
	if c := (*Cache)(r); !c.holdsHostMemory() {
		return c.poll()
	}
	return nil
}

func (r *reclaimable) ReleaseIdle(nested bool) {
	c := (*Cache)(r)
	if c.userUpstream && nested || c.holdsHostMemory() || c.dev.Enter(freeOp) != nil {
		return
	}
	defer c.dev.Leave()
	if c.userUpstream {
		// If the user's resource is running, it may be the caller, and hold a lock
		// that its Free needs.
		if !c.growMu.TryLock() {
			return
		}
		defer c.growMu.Unlock()
		if !c.releaseMu.TryLock() {
			return
		}
	} else {
		c.releaseMu.Lock()
	}
	defer c.releaseMu.Unlock()
	c.poll()
	_ = c.releaseIdleLocked() // the call that needed the memory reports that it has none
}
