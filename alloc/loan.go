package alloc

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/fit"
)

// loan is a lease cut down for the usual case, device memory straight from a
// cache, where making and collecting it is much of what a buffer costs.
type loan struct {
	object core.Object
	piece  *piece // another's once the buffer is closed
}

func (l *loan) span(size int) core.Span {
	p := l.piece
	p.Tag.slack = uint8(p.Size - size)
	return core.NewSpan(&l.object, p.Tag.segment.Addr+cu.DevicePtr(p.Offset), size)
}

func (l *loan) OpenSize() int { return l.piece.Size - int(l.piece.Tag.slack) }

func (l *loan) Release(after core.Fence) error {
	return l.piece.Tag.segment.cache.takeBack(l.piece, after)
}

// Shelve puts the piece back in its lane, if that is the shard's and has room.
func (l *loan) Shelve(shard uint8, after core.Fence) bool {
	p := l.piece
	lane := &p.Tag.segment.cache.lanes[shard]
	if p.Tag.laneAfter(after) != shard || lane.closed || lane.held >= laneRoom {
		return false
	}
	p.Tag.comeBack(after)
	lane.put(p)
	return true
}

// loanFromLane makes a buffer of a piece that is ready in s's lane, under one
// lock. It reports whether there was one.
func (c *Cache) loanFromLane(s *core.Stream, size int) (span core.Span, ok bool) {
	lane := &c.lanes[s.Shard()]
	lane.mu.Lock()
	if p := lane.take(s, fit.Round(size)); p != nil {
		if len(lane.blanks) == 0 {
			lane.blanks = make([]loan, loanBatch)
		}
		l := &lane.blanks[0]
		lane.blanks = lane.blanks[1:]
		l.piece, p.Tag.lane = p, s.Shard()
		span = l.span(size)
		if ok = l.object.TrackLocked(c.dev, core.Buffer, l, s.Tail()) == nil; !ok {
			lane.put(p)
		}
	}
	lane.mu.Unlock()
	return span, ok
}

// loanBatch is how many loans one Go allocation holds. A buffer that stays open
// keeps its whole batch from the collector, so it is small.
const loanBatch = 6
