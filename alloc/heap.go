package alloc

import (
	"maps"
	"slices"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/fit"
)

// segment is a block that a cache has from its upstream.
type segment struct {
	Block
	cache   *Cache
	isArena bool // it is the cache's arena, and not from upstream
}

// piece is part of a segment: on loan, in a lane, or in the heap.
type piece = fit.Range[pieceTag]

type pieceList = fit.List[pieceTag]

type pieceTag struct {
	segment *segment
	fence   core.Fence // the end of the work that used it when it was last on loan
	next    *piece     // below it in a lane's bin
	serial  uint32     // how often it has come back
	lane    uint8      // of the stream that it was last lent to
	slack   uint8      // the bytes at its end that a loan did not ask for
}

// laneAfter returns the lane for a piece that comes back with the given fence.
func (t *pieceTag) laneAfter(f core.Fence) uint8 {
	if m, _ := f.Single(); m.Stream() != nil {
		return m.Stream().Shard()
	}
	return t.lane
}

// comeBack ends a loan. With no fence, the piece keeps the one that it was lent
// with, which may be open still.
func (t *pieceTag) comeBack(after core.Fence) {
	t.serial++
	if m, _ := after.Single(); m.Stream() != nil {
		t.fence = after
	}
}

// Join is for neighbours that wait for no stream but one and the same.
func (t pieceTag) Join(neighbour pieceTag) pieceTag {
	ours, _ := t.fence.Single()
	theirs, _ := neighbour.fence.Single()
	if !theirs.Reached() && (ours.Stream() != theirs.Stream() || ours.Before(theirs)) {
		t.fence = neighbour.fence
	}
	return t
}

// readyFor reports whether s may have the piece, by what is known already.
func (t *pieceTag) readyFor(s *core.Stream) bool {
	m, single := t.fence.Single()
	return single && (m.Reached() || m.Stream() == s && t.segment.Kind == DeviceMemory)
}

// heap sorts a cache's free pieces by who may use them. Where within them a
// block goes is for package fit to say. It never calls the driver.
type heap struct {
	idle    pieceList                   // for anyone
	ordered map[*core.Stream]*pieceList // for the one stream whose work still uses them
	waiting []*piece                    // for nobody, until their fences are done
}

func (h *heap) add(p *piece) {
	switch m, single := p.Tag.fence.Single(); {
	case reached(p.Tag.fence):
		p.Tag.fence = core.Fence{}
		h.idle.Add(p)
	case single && p.Tag.segment.Kind == DeviceMemory:
		list := h.ordered[m.Stream()]
		if list == nil {
			list = new(pieceList)
			h.ordered[m.Stream()] = list
		}
		list.Absorb(p, &h.idle)
	default:
		h.waiting = append(h.waiting, p)
	}
}

// reached is [core.Fence.Done] by what is known already.
func reached(f core.Fence) bool {
	for m := range f.Marks() {
		if !m.Reached() && m.Stream().Device().Health() == nil {
			return false
		}
	}
	return true
}

// take returns a piece that s may use now, or nil.
func (h *heap) take(s *core.Stream, q fit.Request) *piece {
	p := fit.Best(&h.idle, h.ordered[s], q)
	if p != nil {
		p.Take(q.Size)
	}
	return p
}

// scrape is take, and also joins the pieces that only s may use to idle neighbours of any size.
// That is left until last, because it takes the idle part from everyone else.
func (h *heap) scrape(s *core.Stream, q fit.Request) *piece {
	p := h.take(s, q)
	if own := h.ordered[s]; p == nil && own != nil && own.Annex(&h.idle, q) {
		p = h.take(s, q)
	}
	return p
}

// sweep makes idle the pieces whose work is known to have finished.
func (h *heap) sweep() {
	for s, list := range h.ordered {
		for _, p := range list.Ranges() {
			if reached(p.Tag.fence) {
				list.Remove(p)
				h.add(p)
			}
		}
		if list.Empty() {
			delete(h.ordered, s)
		}
	}
	h.waiting = slices.DeleteFunc(h.waiting, func(p *piece) bool {
		done := reached(p.Tag.fence)
		if done {
			h.add(p)
		}
		return done
	})
}

// pending returns, for each stream, the last mark that a piece waits for.
func (h *heap) pending() []core.Mark {
	last := map[*core.Stream]core.Mark{}
	note := func(pieces []*piece) {
		for _, p := range pieces {
			for m := range p.Tag.fence.Marks() {
				if !m.Reached() && last[m.Stream()].Before(m) {
					last[m.Stream()] = m
				}
			}
		}
	}
	note(h.waiting)
	for _, list := range h.ordered {
		note(list.Ranges())
	}
	return slices.Collect(maps.Values(last))
}
