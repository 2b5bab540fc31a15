package alloc

import (
	"sync/atomic"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/fit"
)

const (
	shardCount    = 32
	binBits       = 6
	shardCapacity = 512 // the blocks that a shard holds before it is emptied into the heap
	binDepth      = 8   // how far down a bin is searched
	largeBin      = 1 << binBits
	maxOversize   = 8 // how many times larger than its request an oversized block may be
)

// cacheShard is the cache's fast path. It keeps freed blocks unmerged, in bins by
// size, for the next requests of the same sizes. Several streams may share a
// shard: each block's fence says which streams may use it, so a shard needs no
// clean-up when a stream closes.
type cacheShard struct {
	// The default cache lists here the buffers that it has made from this shard.
	// The list's lock guards the whole shard, so Make and Close take only that one.
	core.ObjectList

	closed bool // the cache is closed or disabled, so the shard takes no blocks
	count  int
	counts blockCounts
	batch  *[bufferBatch]cachedBuffer         // for the next buffers
	unused int                                // how many at the start of batch
	bins   [largeBin + 1]*fit.Range[blockTag] // linked lists, most recently freed first

	// Splitting a block needs the cache's lock. So if the last large request had to wait for
	// that, the shard hands out one block that is larger than its request. Its spare end is
	// split off only when the shard is drained, as it is before the cache grows.
	contended atomic.Bool
	oversized *fit.Range[blockTag] // live, and this lock guards its size and tag

	_ [64]byte // keeps the next shard off these cache lines
}

// blockCounts is part of a cache's statistics. A block may be counted as allocated
// in one and as freed in another, so only their sum has a meaning.
type blockCounts struct{ live, allocations, frees int64 }

// handOut makes p a live block of size bytes for s.
func (t *blockCounts) handOut(p *cacheBlock, s *core.Stream, size int) {
	p.Tag.size, p.Tag.shard = size, shardOf(s)
	t.live += int64(fit.Round(size))
	t.allocations++
}

func (t *blockCounts) countFree(p *cacheBlock) {
	t.live -= int64(fit.Round(p.Tag.size))
	t.frees++
}

func (t *blockCounts) addTo(s *Stats) {
	s.Live += t.live
	s.Allocations += t.allocations
	s.Frees += t.frees
}

// shardOf returns the index of the shard that serves s.
func shardOf(s *core.Stream) uint8 { return uint8(s.ID() % shardCount) }

func binOf(size int) uint32 {
	if size > fit.Small {
		return largeBin
	}
	return uint32(size/fit.Align) * 0x9e3779b1 >> (32 - binBits)
}

// take hands out a block for size bytes that s may use now, or returns nil. The caller
// holds the lock.
func (cs *cacheShard) take(s *core.Stream, size int) *cacheBlock {
	q := fit.Request{Size: fit.Round(size)}
	link := cs.find(s, q, q.Size)
	if link == nil {
		if size <= fit.Small || cs.oversized != nil || !cs.contended.Load() {
			return nil
		}
		if link = cs.find(s, q, maxOversize*min(q.Size, fit.MaxSize/maxOversize)); link == nil {
			return nil
		}
		cs.oversized = *link
	}
	p := *link
	*link = p.Tag.next
	cs.count--
	cs.counts.handOut(p, s, size)
	return p
}

// find returns the link to a block of at most maxSize bytes that can serve a request of
// s now, or nil.
func (cs *cacheShard) find(s *core.Stream, q fit.Request, maxSize int) **cacheBlock {
	link := &cs.bins[binOf(q.Size)]
	for range binDepth {
		p := *link
		if p == nil {
			break
		}
		if (p.Size == q.Size || p.Size <= maxSize && p.Serves(q)) && p.Tag.readyFor(s) {
			return link
		}
		link = &p.Tag.next
	}
	return nil
}

// forgetOversized is for a block from this shard that is being freed, and so stays
// whole. The caller holds the lock.
func (cs *cacheShard) forgetOversized(p *cacheBlock) {
	if cs.oversized == p {
		cs.oversized = nil
	}
}

// put adds a freed block. The caller holds the lock, and the shard is not closed.
func (cs *cacheShard) put(p *cacheBlock) {
	bin := &cs.bins[binOf(p.Size)]
	p.Tag.next, *bin = *bin, p
	cs.count++
	cs.counts.countFree(p)
}

// drain moves the blocks of the bins from first on to a heap, and the spare end of the
// oversized block. The caller holds the heap's lock.
func (cs *cacheShard) drain(first int, into *heap) {
	cs.Lock()
	defer cs.Unlock()
	if p := cs.oversized; p != nil {
		cs.oversized = nil
		into.add(p.Split(fit.Round(p.Tag.size)))
	}
	for i := first; i < len(cs.bins) && cs.count > 0; i++ {
		for p := cs.bins[i]; p != nil; p = cs.bins[i] {
			cs.bins[i], p.Tag.next = p.Tag.next, nil
			cs.count--
			into.add(p)
		}
	}
}
