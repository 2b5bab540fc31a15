package alloc

import (
	"errors"
	"maps"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/fit"
)

// Trim waits for the work that still uses freed blocks, then releases every
// segment that has no live block. Allocating them again is slow, and freeing
// pinned or managed memory stalls the whole GPU, so trim only when another library
// or process needs the memory.
func (c *Cache) Trim() error {
	const op = "trim cache"
	if !c.valid() {
		return cudaerr.Wrap(op, errNoResource)
	}
	if err := c.dev.Check(op); err != nil {
		return err
	}
	return cudaerr.Wrap(op, errors.Join(c.waitForFreed(), c.releaseIdle()))
}

// Close trims the cache and refuses further allocation. Blocks that are live
// stay valid, and each segment goes back when the last of its blocks is freed.
func (c *Cache) Close() error {
	const op = "close cache"
	switch {
	case !c.valid():
		return cudaerr.Wrap(op, errNoResource)
	case c.isDefault:
		return cudaerr.Wrap(op, cudaerr.Invalid("the default cache closes with its device; Trim empties it"))
	}
	c.markClosed()
	return cudaerr.Wrap(op, errors.Join(c.waitForFreed(), c.releaseIdle()))
}

// markClosed makes the cache refuse requests, and its shards refuse freed blocks.
func (c *Cache) markClosed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for i := range c.shards {
		cs := &c.shards[i]
		cs.Lock()
		cs.closed = true
		cs.Unlock()
	}
}

// drainShards moves the blocks of every shard to the heap. It returns, for each
// stream, the last work that still uses a freed block.
func (c *Cache) drainShards() []core.Mark {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.shards {
		c.shards[i].drain(0, &c.heap)
	}
	return c.heap.pending()
}

// waitForFreed waits for the work that still uses the blocks freed so far.
func (c *Cache) waitForFreed() error {
	var errs []error
	for _, m := range c.drainShards() {
		errs = append(errs, m.WaitUninterruptibly())
	}
	return errors.Join(errs...)
}

// releaseIdle releases all memory that is in no live block and that no work uses.
func (c *Cache) releaseIdle() error {
	c.releaseMu.Lock()
	defer c.releaseMu.Unlock()
	return c.releaseIdleLocked()
}

func (c *Cache) releaseIdleLocked() error {
	var detached []*cacheBlock
	c.mu.Lock()
	c.heap.sweep()
	for _, p := range c.heap.idle.Ranges() {
		detached = c.detach(detached, p)
	}
	c.mu.Unlock()
	return c.release(detached)
}

// releaseOutgrown releases idle segments that are smaller than a new one of the given
// size, until that one would not raise the peak. Without an arena, those could never
// merge to serve a larger block. As segments are replaced only by larger ones, a
// repeating workload soon stops doing this.
func (c *Cache) releaseOutgrown(size int) error {
	// Any other Free may wait for the whole GPU.
	if c.userUpstream || c.holdsHostMemory() || c.dev.Require(cu.DeviceAttributeMemoryPoolsSupported, "") != nil {
		return nil
	}
	c.releaseMu.Lock()
	defer c.releaseMu.Unlock()
	var detached []*cacheBlock
	c.mu.Lock()
	excess := c.reserved + int64(size) - c.peak
	for _, p := range slices.Backward(c.heap.idle.Ranges()) { // the largest first, for the fewest calls
		if excess > 0 && p.Whole() && p.Size > fit.Granularity && p.Size < size {
			detached = c.detach(detached, p)
			excess -= int64(p.Size)
		}
	}
	c.mu.Unlock()
	return c.release(detached)
}

// detach removes the part of an idle block that can be released from the heap, and
// appends it to detached. The caller holds c.mu.
func (c *Cache) detach(detached []*cacheBlock, p *cacheBlock) []*cacheBlock {
	switch {
	case c.abandoned:
	case p.Tag.segment.isArena:
		return c.arena.detach(detached, p)
	case p.Whole():
		c.heap.idle.Remove(p)
		return append(detached, p)
	}
	return detached
}

// release frees the memory of detached blocks. Once a closed cache has no memory
// left, it also removes the cache's hooks from the device.
func (c *Cache) release(detached []*cacheBlock) error {
	errs := []error{c.freeDetached(detached)}
	c.mu.Lock()
	arena := c.arena
	finished := c.closed && len(c.segments) == 0 && arena.empty()
	c.mu.Unlock()
	if finished {
		errs = append(errs, c.hook.Run())
		if arena != nil {
			errs = append(errs, arena.addresses.Run())
		}
	}
	return errors.Join(errs...)
}

func (c *Cache) freeDetached(detached []*cacheBlock) error {
	if len(detached) == 0 {
		return nil
	}
	defer func() {
		c.dev.NoteRelease()
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, p := range detached { // any that are left after upstream panicked
			c.heap.idle.Add(p)
		}
	}()
	var errs []error
	for len(detached) > 0 {
		p := detached[0]
		if detached = detached[1:]; p.Tag.segment.isArena {
			errs = append(errs, c.shrinkArena(p))
		} else {
			errs = append(errs, c.freeSegment(p.Tag.segment))
		}
	}
	return errors.Join(errs...)
}

func (c *Cache) freeSegment(seg *segment) error {
	c.mu.Lock()
	closing := c.abandoned
	_, ours := c.segments[seg]
	if ours {
		delete(c.segments, seg)
		c.reserved -= int64(seg.Size)
	}
	c.mu.Unlock()
	switch {
	case !ours:
		return nil // the device has closed meanwhile
	case closing:
		return freeWhileClosing(c.upstream, seg.Block, Fence{})
	}
	return c.upstream.Free(seg.Block, Fence{})
}

// abandon frees every segment, live or not, because the device is closing. The
// arena is freed by hooks of its own.
func (c *Cache) abandon() error {
	c.dev.RemoveCache((*reclaimable)(c))
	c.markClosed()
	errs := []error{c.waitForFreed()} // another device's streams may have used a block
	c.mu.Lock()
	c.abandoned = true
	all := slices.Collect(maps.Keys(c.segments))
	c.mu.Unlock()
	for _, seg := range all {
		errs = append(errs, c.freeSegment(seg))
	}
	return errors.Join(errs...)
}
