package alloc

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/fit"
)

// A graph keeps the memory of every buffer that it uses, so closing a buffer within a
// capture frees nothing. This file lets later buffers of that capture share the memory.

// sharedBlock is device memory that buffers of one capture take turns to use. It is
// freed with the last of them.
type sharedBlock struct {
	memory    *resourceBuffer // whose object is not tracked
	allocated core.Mark

	mu      sync.Mutex
	buffers int
	fence   core.Fence // after the uses of those that have been released
}

// addBuffer reports false if the block is gone, as it can be if its device is closing.
func (b *sharedBlock) addBuffer() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.buffers == 0 {
		return false
	}
	b.buffers++
	return true
}

// capturedBuffer owns the memory of a buffer of device memory that was made in a capture.
type capturedBuffer struct {
	object core.Object
	extent
	free *freeExtents
}

// extent is a part of a sharedBlock.
type extent struct {
	block        *sharedBlock
	offset, size int
}

func (e extent) addr() cu.DevicePtr { return e.block.memory.block.Addr + cu.DevicePtr(e.offset) }

func (b *capturedBuffer) Region() core.Region {
	r := b.block.memory.Region()
	r.Addr, r.Size = b.addr(), b.size
	return r
}

func (b *capturedBuffer) Release(after core.Fence) error {
	block := b.block
	block.mu.Lock()
	block.fence = block.fence.And(after)
	block.buffers--
	last := block.buffers == 0
	block.mu.Unlock()
	if !last {
		return nil
	}
	return block.memory.free(block.allocated.Stream().Device(), block.fence)
}

// ClosedInGraph implements [core.CloseWatcher].
func (b *capturedBuffer) ClosedInGraph() {
	// The padding up to the next aligned address is nobody's.
	e := b.extent
	e.size = min(fit.Round(e.size), e.block.memory.block.Size-e.offset)
	b.free.mu.Lock()
	defer b.free.mu.Unlock()
	i, _ := slices.BinarySearchFunc(b.free.extents, e.addr(), func(f freeExtent, addr cu.DevicePtr) int { return cmp.Compare(f.addr(), addr) })
	b.free.extents = slices.Insert(b.free.extents, i, freeExtent{e, &b.object})
}

// freeExtents is the memory of one capture's closed buffers.
type freeExtents struct {
	mu      sync.Mutex
	extents []freeExtent // by address
}

type freeExtent struct {
	extent
	lastBuffer *core.Object
}

// take finds size bytes from a resource that work captured on s may overwrite. Of the
// runs of adjacent extents that are long enough, it takes the shortest.
func (f *freeExtents) take(s *core.Stream, from Resource, size int) (e extent, ok bool) {
	if !reflect.ValueOf(from).Comparable() {
		return extent{}, false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	best, bestSize := -1, 0
	for start := 0; start < len(f.extents); {
		end, runSize := f.run(start, s, from)
		if runSize >= size && (best < 0 || runSize < bestSize) {
			best, bestSize = start, runSize
		}
		start = max(end, start+1)
	}
	if best < 0 || !f.extents[best].block.addBuffer() {
		return extent{}, false
	}

	e = extent{f.extents[best].block, f.extents[best].offset, size}
	for left := min(fit.Round(size), bestSize); left > 0; {
		next := &f.extents[best]
		n := min(left, next.size)
		left, next.offset, next.size = left-n, next.offset+n, next.size-n
		if next.size == 0 {
			f.extents = slices.Delete(f.extents, best, best+1)
		}
	}
	return e, true
}

// run returns the end and the size of the usable, adjacent extents from start on.
func (f *freeExtents) run(start int, s *core.Stream, from Resource) (end, size int) {
	first := f.extents[start]
	if first.block.memory.from != from {
		return start, 0
	}
	for end = start; end < len(f.extents); end++ {
		e := f.extents[end]
		if e.block != first.block || e.offset != first.offset+size || !s.CanOverwrite(e.lastBuffer) {
			break
		}
		size += e.size
	}
	return end, size
}

// makeCaptured makes a buffer of an extent, for s, which is being captured. Its block
// already counts the buffer.
func makeCaptured(s *core.Stream, e extent, zero bool) (core.Span, error) {
	b := &capturedBuffer{extent: e, free: core.PerCapture[freeExtents](s)}
	if err := b.object.Track(s.Device(), core.Buffer, b, e.block.allocated); err != nil {
		return core.Span{}, releaseOnError(b, e.block.allocated, err)
	}
	return captureMake(s, core.NewSpan(&b.object, e.addr(), e.size), zero)
}

// captureMake adds the making of a new buffer to the capture of s, or else closes it.
func captureMake(s *core.Stream, span core.Span, zero bool) (_ core.Span, err error) {
	if zero {
		err = queueFill(makeOp, s, span.Addr(), span.Size(), 0, span.Object())
	} else {
		// Later buffers can have its memory only if the graph keeps it, used or not.
		err = s.Enqueue(makeOp, func(calls.Table, cu.Context, cu.Stream) error { return nil }, span.Object())
	}
	if err != nil {
		return core.Span{}, errors.Join(err, span.Close())
	}
	return span, nil
}
