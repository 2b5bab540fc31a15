package alloc

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/core"
)

// cachedBuffer owns a buffer's memory in the usual case: device memory straight
// from the default cache. It is a smaller resourceBuffer, because allocating and
// collecting this struct is much of what a buffer costs.
type cachedBuffer struct {
	object core.Object
	block  *cacheBlock // may belong to another buffer once this one is closed
}

func (b *cachedBuffer) span() core.Span {
	p := b.block
	return core.NewSpan(&b.object, p.Tag.segment.Addr+cu.DevicePtr(p.Offset), p.Tag.size)
}

func (b *cachedBuffer) OpenSize() int { return b.block.Tag.size }

func (b *cachedBuffer) Release(after core.Fence) error {
	return b.block.Tag.segment.cache.free(b.block, after)
}

// TryRelease is the fast path of Release. It puts the block back in the shard that
// lists the buffer, whose lock is held, if the block belongs there and there is room.
func (b *cachedBuffer) TryRelease(after core.Fence) bool {
	p := b.block
	cs := &p.Tag.segment.cache.shards[p.Tag.shard]
	if p.Tag.shardFor(after) != p.Tag.shard || cs.closed || cs.count >= shardCapacity {
		return false
	}
	cs.forgetOversized(p)
	p.Tag.markFreed(after)
	cs.put(p)
	return true
}

// track registers the buffer in the shard that its block came from.
func (b *cachedBuffer) track(allocated core.Mark) error {
	c := b.block.Tag.segment.cache
	cs := &c.shards[b.block.Tag.shard]
	cs.Lock()
	defer cs.Unlock()
	return b.object.TrackIn(&cs.ObjectList, c.dev, core.Buffer, b, allocated)
}

// makeReady is the fast path of Make, for a buffer that needs no zeroing. It takes a free
// block from s's shard of the default cache, under one lock, and reports whether it could.
func makeReady(s *core.Stream, size int, options []MakeOption) (span core.Span, ok bool) {
	if len(options) != 1 || !options[0].uninitialized || size == 0 || !s.Usable() || s.Capturing() {
		return span, false
	}
	c := defaultCache.Peek(s.Device())
	if c == nil {
		return span, false
	}
	cs := &c.shards[shardOf(s)]
	cs.Lock()
	if p := cs.take(s, size); p != nil {
		if cs.unused == 0 {
			cs.batch, cs.unused = new([bufferBatch]cachedBuffer), bufferBatch
		}
		cs.unused--
		b := &cs.batch[cs.unused]
		b.block = p
		span = b.span()
		c.markBounds(p)
		if ok = b.object.TrackIn(&cs.ObjectList, c.dev, core.Buffer, b, s.Tail()) == nil; !ok {
			cs.forgetOversized(p)
			cs.put(p)
		}
	}
	cs.Unlock()
	return span, ok
}

// bufferBatch is how many cachedBuffers one Go allocation holds. An open buffer
// keeps its whole batch from being collected, so the number is small. This
// one leaves little of its size class unused.
const bufferBatch = 9
