package alloc

import (
	"sync"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/fit"
)

const (
	binBits  = 6
	laneRoom = 512 // the pieces that a lane holds before it is emptied into the heap
	binDepth = 8   // how far down a bin is searched
	largeBin = 1 << binBits
)

// lane holds a stream's freed pieces just as they were, for its next requests
// of the same sizes. Streams take the lanes in turn, so a lane needs no tidying
// when its stream closes, and each piece says for itself who may have it.
type lane struct {
	mu     *sync.Mutex // that of the ledger's shard for the same streams
	closed bool
	held   int
	tally  tally
	blanks []loan               // for the next buffers
	bins   [largeBin + 1]*piece // stacks, linked through their tags
	_      [64]byte             // keeps the next lane off these cache lines
}

// tally is a share of a cache's figures. A piece may be lent on one tally and
// come back on another.
type tally struct{ live, allocations, frees int64 }

func (t *tally) lend(p *piece) {
	t.live += int64(p.Size)
	t.allocations++
}

func (t *tally) takeBack(p *piece) {
	t.live -= int64(p.Size)
	t.frees++
}

func (t *tally) addTo(s *Stats) {
	s.Live += t.live
	s.Allocations += t.allocations
	s.Frees += t.frees
}

func binOf(size int) uint32 {
	if size > fit.Small {
		return largeBin
	}
	return uint32(size/fit.Align) * 0x9e3779b1 >> (32 - binBits)
}

// take returns a piece of exactly this size that s may use now, or nil. The lock is held.
func (l *lane) take(s *core.Stream, size int) *piece {
	link := &l.bins[binOf(size)]
	for range binDepth {
		p := *link
		if p == nil {
			break
		}
		if p.Size == size && p.Tag.readyFor(s) {
			*link = p.Tag.next
			l.held--
			l.tally.lend(p)
			return p
		}
		link = &p.Tag.next
	}
	return nil
}

// put takes back a piece. The lock is held, and the lane is open.
func (l *lane) put(p *piece) {
	bin := &l.bins[binOf(p.Size)]
	p.Tag.next, *bin = *bin, p
	l.held++
	l.tally.takeBack(p)
}

// drain empties the bins from first on into a heap, whose lock is held.
func (l *lane) drain(first int, into *heap) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := first; i < len(l.bins) && l.held > 0; i++ {
		for p := l.bins[i]; p != nil; p = l.bins[i] {
			l.bins[i], p.Tag.next = p.Tag.next, nil
			l.held--
			into.add(p)
		}
	}
}
