package alloc

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/fit"
)

// cachedBuffer owns a buffer's memory in the usual case: device memory straight
// from the default cache. It is a smaller resourceBuffer, because allocating and
// collecting this struct is much of what a buffer costs.
type cachedBuffer struct {
	object core.Object
	block  *cacheBlock // may belong to another buffer once this one is closed
}

func (b *cachedBuffer) span(size int) core.Span {
	p := b.block
	p.Tag.padding = uint8(p.Size - size)
	markBounds(p, size)
	return core.NewSpan(&b.object, p.Tag.segment.Addr+cu.DevicePtr(p.Offset), size)
}

func (b *cachedBuffer) OpenSize() int { return b.block.Size - int(b.block.Tag.padding) }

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

// makeReady is the fast path of Make. It makes a buffer from a free block in s's
// shard of the default cache, taking one lock, and reports whether there was one.
func makeReady(s *core.Stream, size int) (span core.Span, ok bool) {
	c, err := defaultCache.Get(s.Device())
	if err != nil || size == 0 || s.Capturing() {
		return span, false
	}
	cs := &c.shards[shardOf(s)]
	cs.Lock()
	if p := cs.take(s, fit.Round(size)); p != nil {
		if len(cs.spareBuffers) == 0 {
			cs.spareBuffers = make([]cachedBuffer, bufferBatch)
		}
		b := &cs.spareBuffers[0]
		cs.spareBuffers = cs.spareBuffers[1:]
		b.block, p.Tag.shard = p, shardOf(s)
		span = b.span(size)
		if ok = b.object.TrackIn(&cs.ObjectList, c.dev, core.Buffer, b, s.Tail()) == nil; !ok {
			cs.put(p)
		}
	}
	cs.Unlock()
	return span, ok
}

// bufferBatch is how many cachedBuffers one Go allocation holds. An open buffer
// keeps its whole batch from being collected, so the number is small.
const bufferBatch = 6
