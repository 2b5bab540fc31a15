package alloc

import (
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/fit"
)

const (
	shardCount    = 32
	binBits       = 6
	shardCapacity = 512 // the blocks that a shard holds before it is emptied into the heap
	binDepth      = 8   // how far down a bin is searched
	largeBin      = 1 << binBits
)

// cacheShard is the cache's fast path. It keeps freed blocks unmerged, in bins by
// size, for the next requests of the same sizes. Several streams may share a
// shard: each block's fence says which streams may use it, so a shard needs no
// clean-up when a stream closes.
type cacheShard struct {
	// The default cache lists here the buffers that it has made from this shard.
	// The list's lock guards the whole shard, so Make and Close take only that one.
	core.ObjectList

	closed       bool // the cache is closed or disabled, so the shard takes no blocks
	count        int
	counts       blockCounts
	spareBuffers []cachedBuffer                     // the rest of a batch; see bufferBatch
	bins         [largeBin + 1]*fit.Range[blockTag] // linked lists, most recently freed first
	_            [64]byte                           // keeps the next shard off these cache lines
}

// blockCounts is part of a cache's statistics. A block may be counted as allocated
// in one and as freed in another, so only their sum has a meaning.
type blockCounts struct{ live, allocations, frees int64 }

func (t *blockCounts) countAllocation(p *cacheBlock) {
	t.live += int64(p.Size)
	t.allocations++
}

func (t *blockCounts) countFree(p *cacheBlock) {
	t.live -= int64(p.Size)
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

// take returns a block of exactly this size that s may use now, or nil. The caller holds the lock.
func (cs *cacheShard) take(s *core.Stream, size int) *cacheBlock {
	link := &cs.bins[binOf(size)]
	for range binDepth {
		p := *link
		if p == nil {
			break
		}
		if p.Size == size && p.Tag.readyFor(s) {
			*link = p.Tag.next
			cs.count--
			cs.counts.countAllocation(p)
			return p
		}
		link = &p.Tag.next
	}
	return nil
}

// put adds a freed block. The caller holds the lock, and the shard is not closed.
func (cs *cacheShard) put(p *cacheBlock) {
	bin := &cs.bins[binOf(p.Size)]
	p.Tag.next, *bin = *bin, p
	cs.count++
	cs.counts.countFree(p)
}

// drain moves the blocks of the bins from first on to a heap. The caller holds the
// heap's lock.
func (cs *cacheShard) drain(first int, into *heap) {
	cs.Lock()
	defer cs.Unlock()
	for i := first; i < len(cs.bins) && cs.count > 0; i++ {
		for p := cs.bins[i]; p != nil; p = cs.bins[i] {
			cs.bins[i], p.Tag.next = p.Tag.next, nil
			cs.count--
			into.add(p)
		}
	}
}
