package alloc

import (
	"cmp"
	"errors"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/fit"
)

// arena is one large reserved address range, into which a cache maps device memory
// as large blocks need it. Adjacent free blocks merge anywhere in the range,
// whereas free blocks in separate segments never can.
type arena struct {
	dev       *core.Device
	base      cu.DevicePtr
	props     calls.PhysicalProps
	addresses *core.Hook // frees the range

	// The cache's lock guards these.
	gaps   fit.List[blockTag] // where nothing is mapped
	chunks []chunk            // by offset
}

// chunk is one physical allocation that is mapped in the arena.
type chunk struct {
	offset, size int
	unmap        *core.Hook
}

// newArena reserves an arena for the cache. It returns nil if the cache cannot
// have one, and must use segments alone.
func newArena(cache *Cache) (a *arena) {
	supplier, _ := cache.upstream.(*Supplier)
	if supplier == nil || supplier.kind != DeviceMemory || supplier.dev != cache.dev {
		return nil
	}
	d := cache.dev
	// The error is dropped: the cache falls back to a segment, which reports a real failure.
	_ = d.Call(allocateOp, func(t calls.Table, c cu.Context) error {
		// Segments need a stream to be freed on, and the arena may leave no memory for one.
		if _, err := deviceHeaps.Get(d.ContextOwner()); err != nil {
			return err
		}
		props, size, err := planArena(t, c, d)
		if size == 0 {
			return err
		}
		base, err := t.MemAddressReserve(c, size, fit.Granularity)
		if err != nil {
			return err
		}
		a = &arena{dev: d, base: base, props: props}
		a.addresses = d.OnClose(core.Suppliers, func() error { return t.MemAddressFree(c, base, size) })
		a.gaps.Add(fit.NewArena(size, blockTag{segment: &segment{Block{Addr: base, Size: size}, cache, true}}))
		return nil
	})
	return a
}

// planArena returns the properties of an arena's memory, and the size of its
// address range. The size is 0 if d's GPU cannot have an arena.
func planArena(t calls.Table, c cu.Context, d *core.Device) (props calls.PhysicalProps, size int, err error) {
	if supported, err := t.DeviceGetAttribute(d.GPU(), cu.DeviceAttributeVirtualMemoryManagementSupported); supported == 0 {
		return props, 0, err
	}
	// Other GPUs could neither copy mapped memory nor reach it by enabling peer access.
	if count, err := t.DeviceGetCount(); count != 1 {
		return props, 0, err
	}
	rdma, err1 := t.DeviceGetAttribute(d.GPU(), cu.DeviceAttributeGpuDirectRdmaWithCudaVmmSupported)
	props = calls.PhysicalProps{Location: calls.Location{ID: d.Ordinal()}, RDMA: rdma != 0}
	granularity, err2 := t.MemGetAllocationGranularity(c, props)
	total, err3 := t.DeviceTotalMem(d.GPU())
	span := 2 * total &^ (fit.Granularity - 1) // twice the memory, since trimming leaves gaps
	if err := errors.Join(err1, err2, err3); err != nil || granularity <= 0 || fit.Granularity%granularity != 0 || span > fit.MaxSize {
		return props, 0, err
	}
	return props, int(span), nil
}

// growArena maps as much new memory as the request needs, and takes a block from
// it. It returns nil and no error if there is no arena, or no unmapped gap is
// large enough. The caller holds growMu.
func (c *Cache) growArena(m *miss) (*cacheBlock, error) {
	a := c.arena // written only under both locks
	if a == nil {
		if a = newArena(c); a == nil {
			return nil, nil
		}
	}
	for {
		c.mu.Lock()
		c.arena = a
		gap, size := a.gaps.Gap(&c.heap.idle, c.heap.perStream[m.stream], m.fit.Size)
		if gap == nil || c.closed {
			c.mu.Unlock()
			return nil, c.release(nil) // frees the new arena if the cache closed meanwhile
		}
		gap.Take(size)
		c.mu.Unlock()

		chunks, err := a.mapRange(gap.Offset, size)
		c.mu.Lock()
		if err != nil {
			a.gaps.Add(gap)
		} else {
			a.chunks = slices.Insert(a.chunks, a.search(gap.Offset), chunks...)
			c.countReserved(size)
			c.heap.idle.Add(gap)
		}
		c.mu.Unlock()
		if err != nil {
			return nil, err
		}
		switch p, err := c.takeAfterSweep(m); {
		case err != nil:
			return nil, errors.Join(err, c.releaseIdle())
		case p != nil:
			return p, nil
		}
		// Another goroutine took some of the new memory, so map more.
	}
}

// mapRange maps new memory over a gap. If it fails, nothing is left mapped.
func (a *arena) mapRange(offset, size int) (chunks []chunk, err error) {
	err = a.dev.Call(allocateOp, func(t calls.Table, c cu.Context) error {
		// Failing halfway would also briefly take all of the GPU's memory.
		if err := checkRoom(a.dev, size); err != nil {
			return err
		}
		for end := offset + size; offset < end; offset += fit.Chunk {
			addr, size := a.base+cu.DevicePtr(offset), min(fit.Chunk, end-offset)
			mapped, err := a.mapChunk(t, c, addr, size)
			if mapped {
				unmap := a.dev.OnClose(core.Suppliers, func() error { return t.MemUnmap(c, addr, size) })
				chunks = append(chunks, chunk{offset, size, unmap})
			}
			if err != nil {
				for _, made := range chunks {
					err = errors.Join(err, made.unmap.Run())
				}
				return err
			}
		}
		return nil
	})
	return chunks, err
}

func (a *arena) mapChunk(t calls.Table, c cu.Context, addr cu.DevicePtr, size int) (mapped bool, err error) {
	memory, err := t.MemCreate(c, size, a.props)
	if err != nil {
		return false, err
	}
	err = t.MemMap(c, addr, size, memory)
	if mapped = err == nil; mapped {
		err = t.MemSetAccess(c, addr, size, []calls.Location{a.props.Location})
	}
	return mapped, errors.Join(err, t.MemRelease(c, memory)) // the mapping keeps the memory
}

// search returns the index of the first chunk that starts at offset or later.
func (a *arena) search(offset int) int {
	i, _ := slices.BinarySearchFunc(a.chunks, offset, func(c chunk, offset int) int { return cmp.Compare(c.offset, offset) })
	return i
}

// chunksWithin returns the indices of the chunks that lie wholly in p.
func (a *arena) chunksWithin(p *cacheBlock) (first, end int) {
	first = a.search(p.Offset)
	for end = first; end < len(a.chunks) && a.chunks[end].offset+a.chunks[end].size <= p.Offset+p.Size; {
		end++
	}
	return first, end
}

// detach removes the whole chunks within a free block from its free list, and
// appends them to detached as one block.
func (a *arena) detach(detached []*cacheBlock, p *cacheBlock) []*cacheBlock {
	first, end := a.chunksWithin(p)
	if first == end {
		return detached
	}
	offset, last := a.chunks[first].offset, a.chunks[end-1]
	return append(detached, p.Carve(offset, last.offset+last.size-offset))
}

// shrinkArena unmaps a detached block, which becomes a gap.
func (c *Cache) shrinkArena(p *cacheBlock) error {
	c.mu.Lock()
	a := c.arena
	first, end := a.chunksWithin(p)
	chunks := slices.Clone(a.chunks[first:end])
	a.chunks = slices.Delete(a.chunks, first, end)
	c.reserved -= int64(p.Size)
	c.mu.Unlock()

	var errs []error
	for _, chunk := range chunks {
		errs = append(errs, chunk.unmap.Run())
	}
	if err := errors.Join(errs...); err != nil {
		return err // the addresses may still be mapped, so they do not become a gap
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	a.gaps.Add(p)
	return nil
}

// empty reports whether nothing is mapped in a, which may be nil.
func (a *arena) empty() bool {
	if a == nil {
		return true
	}
	gaps := a.gaps.Ranges()
	return len(gaps) == 1 && gaps[0].Whole()
}
