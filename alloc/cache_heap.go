package alloc

import (
	"maps"
	"slices"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/fit"
)

// segment is a block that a cache has allocated from its upstream.
type segment struct {
	Block
	cache   *Cache
	isArena bool // it is the cache's arena, and not from upstream
}

// cacheBlock is part of a segment. It is live, in a shard, or in the heap.
//
// Struct fields spell out this alias and the next, because Go 1.25.0 rejects a type
// that refers to itself through an alias.
type cacheBlock = fit.Range[blockTag]

type freeList = fit.List[blockTag]

// blockTag is what the cache knows about a block, besides its place and size.
type blockTag struct {
	segment *segment
	fence   core.Fence           // the end of the work that used it when it was last live
	next    *fit.Range[blockTag] // the next in a shard's bin
	size    int                  // what was requested, while it is live
	serial  uint32               // how often it has been freed, to detect a double free
	shard   uint8                // of the stream that last allocated it
}

// shardFor returns the shard for a block that is freed with the given fence: that
// of the stream that can reuse it first.
func (t *blockTag) shardFor(f core.Fence) uint8 {
	if m, _ := f.Single(); m.Stream() != nil {
		return shardOf(m.Stream())
	}
	return t.shard
}

// markFreed records that the block was freed. If the new fence is empty, the block
// keeps its previous one, whose work may not have finished yet.
func (t *blockTag) markFreed(after core.Fence) {
	t.serial++
	if m, _ := after.Single(); m.Stream() != nil {
		t.fence = after
	}
}

// Join returns the tag of two merged blocks, which has the later of their fences.
// The heap only merges blocks whose unfinished work is on one stream.
func (t blockTag) Join(neighbour blockTag) blockTag {
	ours, _ := t.fence.Single()
	theirs, _ := neighbour.fence.Single()
	if !theirs.Reached() && (ours.Stream() != theirs.Stream() || ours.Before(theirs)) {
		t.fence = neighbour.fence
	}
	return t
}

// readyFor reports whether s may use the block now. It does not call the driver.
func (t *blockTag) readyFor(s *core.Stream) bool {
	m, single := t.fence.Single()
	return single && (m.Reached() || m.Stream() == s && t.segment.Kind == DeviceMemory)
}

// heap holds a cache's free blocks, grouped by which streams may use them. Package
// fit chooses among them. It never calls the driver.
type heap struct {
	idle      fit.List[blockTag]                   // usable by any stream
	perStream map[*core.Stream]*fit.List[blockTag] // usable only by the one stream whose work still uses them
	waiting   []*fit.Range[blockTag]               // not usable until their fences are done
}

func (h *heap) add(p *cacheBlock) {
	switch m, single := p.Tag.fence.Single(); {
	case reached(p.Tag.fence):
		p.Tag.fence = core.Fence{}
		h.idle.Add(p)
	case single && p.Tag.segment.Kind == DeviceMemory:
		list := h.perStream[m.Stream()]
		if list == nil {
			list = new(freeList)
			h.perStream[m.Stream()] = list
		}
		list.AddMergingSmaller(p, &h.idle)
	default:
		h.waiting = append(h.waiting, p)
	}
}

// reached is like [core.Fence.Done], but does not call the driver.
func reached(f core.Fence) bool {
	for m := range f.Marks() {
		if !markReached(m) {
			return false
		}
	}
	return true
}

// take returns a block that s may use now, or nil.
func (h *heap) take(s *core.Stream, q fit.Request) *cacheBlock {
	p := fit.Best(&h.idle, h.perStream[s], q)
	if p != nil {
		p.Take(q.Size)
	}
	return p
}

// takeMerging is like take, but may also merge blocks that only s may use with
// idle neighbours of any size. That is a last resort, since other streams then
// lose the idle part.
func (h *heap) takeMerging(s *core.Stream, q fit.Request) *cacheBlock {
	p := h.take(s, q)
	if own := h.perStream[s]; p == nil && own != nil && own.MergeRun(&h.idle, q) {
		p = h.take(s, q)
	}
	return p
}

// sweep moves the blocks whose work is known to have finished to the idle list.
func (h *heap) sweep() {
	for s, list := range h.perStream {
		for _, p := range list.Ranges() {
			if reached(p.Tag.fence) {
				list.Remove(p)
				h.add(p)
			}
		}
		if list.Empty() {
			delete(h.perStream, s)
		}
	}
	h.waiting = slices.DeleteFunc(h.waiting, func(p *cacheBlock) bool {
		done := reached(p.Tag.fence)
		if done {
			h.add(p)
		}
		return done
	})
}

// pending returns, for each stream, the last mark that a block waits for.
func (h *heap) pending() []core.Mark {
	last := map[*core.Stream]core.Mark{}
	collect := func(blocks []*cacheBlock) {
		for _, p := range blocks {
			for m := range p.Tag.fence.Marks() {
				if !m.Reached() && last[m.Stream()].Before(m) {
					last[m.Stream()] = m
				}
			}
		}
	}
	collect(h.waiting)
	for _, list := range h.perStream {
		collect(list.Ranges())
	}
	return slices.Collect(maps.Values(last))
}
