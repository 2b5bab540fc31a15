package alloc

import (
	"errors"
	"maps"
	"slices"

	"github.com/purecuda/purecuda/internal/core"
)

// Trim waits for the work that holds up freed blocks, then gives back every
// segment that has no live block. The driver stalls the whole GPU to take one
// back, so trim when something else needs the memory, and not by habit.
func (c *Cache) Trim() error {
	const op = "trim cache"
	if !c.valid() {
		return core.Wrap(op, errNoResource)
	}
	if err := c.dev.Check(op); err != nil {
		return err
	}
	return core.Wrap(op, errors.Join(c.settle(), c.releaseIdle()))
}

// Close trims the cache and refuses further allocation. Blocks that are live
// stay valid, and each segment goes back when the last of its blocks is freed.
func (c *Cache) Close() error {
	const op = "close cache"
	switch {
	case !c.valid():
		return core.Wrap(op, errNoResource)
	case c.builtIn:
		return core.Wrap(op, core.Invalid("the default cache closes with its device; Trim empties it"))
	}
	c.refuse()
	return core.Wrap(op, errors.Join(c.settle(), c.releaseIdle()))
}

// refuse closes the cache to requests, and its lanes to pieces.
func (c *Cache) refuse() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for i := range c.lanes {
		l := &c.lanes[i]
		l.mu.Lock()
		l.closed = true
		l.mu.Unlock()
	}
}

// gather empties every lane into the heap, and returns what the heap waits for.
func (c *Cache) gather() []core.Mark {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.lanes {
		c.lanes[i].drain(0, &c.heap)
	}
	return c.heap.pending()
}

// settle waits for the work that holds up the pieces freed so far.
func (c *Cache) settle() error {
	var errs []error
	for _, m := range c.gather() {
		errs = append(errs, m.Settle())
	}
	return errors.Join(errs...)
}

func (c *Cache) releaseIdle() error {
	var spare []*piece
	c.mu.Lock()
	c.heap.sweep()
	for _, p := range c.heap.idle.Ranges() {
		spare = c.detach(spare, p)
	}
	c.mu.Unlock()
	return c.release(spare)
}

// detach takes what can be released of an idle piece out of the heap, and
// appends it to spare. The lock is held.
func (c *Cache) detach(spare []*piece, p *piece) []*piece {
	switch {
	case c.gone:
	case p.Tag.segment.isArena:
		return c.arena.detach(spare, p)
	case p.Whole():
		c.heap.idle.Remove(p)
		return append(spare, p)
	}
	return spare
}

// release gives detached pieces back, and lets go of the device after the last
// of a closed cache.
func (c *Cache) release(spare []*piece) error {
	var errs []error
	for _, p := range spare {
		if p.Tag.segment.isArena {
			errs = append(errs, c.shrinkArena(p))
		} else {
			errs = append(errs, c.giveBack(p.Tag.segment))
		}
	}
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

func (c *Cache) giveBack(seg *segment) error {
	c.mu.Lock()
	_, ours := c.segments[seg]
	if ours {
		delete(c.segments, seg)
		c.reserved -= int64(seg.Size)
	}
	c.mu.Unlock()
	if !ours {
		return nil // the device has closed meanwhile
	}
	return c.upstream.Free(seg.Block, Fence{})
}

// abandon gives back every segment, live or not, because the device is closing.
// The arena has hooks of its own.
func (c *Cache) abandon() error {
	c.refuse()
	errs := []error{c.settle()} // another device's streams may have used a block
	c.mu.Lock()
	c.gone = true
	all := slices.Collect(maps.Keys(c.segments))
	c.mu.Unlock()
	for _, seg := range all {
		errs = append(errs, c.giveBack(seg))
	}
	return errors.Join(errs...)
}
