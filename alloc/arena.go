package alloc

import (
	"cmp"
	"errors"
	"slices"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/fit"
)

// arena is one long range of addresses, into which a cache maps device memory as
// large blocks need it. Free memory there joins up across all that was ever
// mapped, where separate segments would each be left too short.
type arena struct {
	dev       *core.Device
	base      cu.DevicePtr
	props     calls.PhysicalProps
	addresses *core.Hook // frees the range

	// The cache's lock guards these.
	gaps   pieceList // where nothing is mapped
	chunks []chunk   // by offset
}

// chunk is one mapping.
type chunk struct {
	offset, size int
	unmap        *core.Hook
}

// newArena returns nil if the cache is to make do with segments.
func newArena(cache *Cache) (a *arena) {
	supplier, _ := cache.upstream.(*Supplier)
	if supplier == nil || supplier.kind != DeviceMemory || supplier.dev != cache.dev {
		return nil
	}
	d := cache.dev
	// A failure that matters shows again when a segment is allocated.
	_ = d.Call(allocateOp, func(t calls.Table, c cu.Context) error {
		props, size, err := planArena(t, c, d)
		if size == 0 {
			return err
		}
		base, err := t.MemAddressReserve(c, size, fit.Grain)
		if err != nil {
			return err
		}
		a = &arena{dev: d, base: base, props: props}
		a.addresses = d.OnClose(core.Supplies, func() error { return t.MemAddressFree(c, base, size) })
		a.gaps.Add(fit.NewArena(size, pieceTag{segment: &segment{Block{Addr: base, Size: size}, cache, true}}))
		return nil
	})
	return a
}

// planArena returns a size of 0 if d's GPU cannot have an arena, or should not.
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
	grain, err2 := t.MemGetAllocationGranularity(c, props)
	total, err3 := t.DeviceTotalMem(d.GPU())
	span := 2 * total &^ (fit.Grain - 1) // trimming leaves gaps
	if err := errors.Join(err1, err2, err3); err != nil || grain <= 0 || fit.Grain%grain != 0 || span > fit.MaxSize {
		return props, 0, err
	}
	return props, int(span), nil
}

// growArena maps what a request lacks, and takes a piece. It returns neither a
// piece nor an error if there is no arena, or no gap in it. The growing lock is held.
func (c *Cache) growArena(s *core.Stream, q fit.Request) (*piece, error) {
	a := c.arena // written only under both locks
	if a == nil {
		if a = newArena(c); a == nil {
			return nil, nil
		}
	}
	for {
		c.mu.Lock()
		c.arena = a
		gap, size := a.gaps.Gap(&c.heap.idle, c.heap.ordered[s], q.Size)
		if gap == nil || c.closed {
			c.mu.Unlock()
			return nil, c.release(nil) // it may have closed without knowing of the arena
		}
		gap.Take(size)
		c.mu.Unlock()

		chunks, err := a.fill(gap.Offset, size)
		c.mu.Lock()
		if err != nil {
			a.gaps.Add(gap)
		} else {
			a.chunks = slices.Insert(a.chunks, a.search(gap.Offset), chunks...)
			c.reserve(size)
			c.heap.idle.Add(gap)
		}
		c.mu.Unlock()
		if err != nil {
			return nil, err
		}
		switch p, err := c.scrape(s, q); {
		case err != nil:
			return nil, errors.Join(err, c.releaseIdle())
		case p != nil:
			return p, nil
		}
		// Another goroutine has taken some of it.
	}
}

// fill maps memory over a gap: all of it, or none.
func (a *arena) fill(offset, size int) (chunks []chunk, err error) {
	err = a.dev.Call(allocateOp, func(t calls.Table, c cu.Context) error {
		// Finding out chunk by chunk would take all the GPU's memory for a moment.
		if free, _, err := t.MemGetInfo(c); err != nil || free < int64(size) {
			return cmp.Or(err, driver.ErrOutOfMemory)
		}
		for end := offset + size; offset < end; offset += fit.Chunk {
			addr, size := a.base+cu.DevicePtr(offset), min(fit.Chunk, end-offset)
			mapped, err := a.mapChunk(t, c, addr, size)
			if mapped {
				unmap := a.dev.OnClose(core.Supplies, func() error { return t.MemUnmap(c, addr, size) })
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

// within returns the indices of the chunks that lie wholly in p.
func (a *arena) within(p *piece) (first, end int) {
	first = a.search(p.Offset)
	for end = first; end < len(a.chunks) && a.chunks[end].offset+a.chunks[end].size <= p.Offset+p.Size; {
		end++
	}
	return first, end
}

// detach cuts the whole chunks out of a free piece, and appends them to spare as one.
func (a *arena) detach(spare []*piece, p *piece) []*piece {
	first, end := a.within(p)
	if first == end {
		return spare
	}
	offset, last := a.chunks[first].offset, a.chunks[end-1]
	return append(spare, p.Carve(offset, last.offset+last.size-offset))
}

// shrinkArena unmaps a detached piece, which becomes a gap.
func (c *Cache) shrinkArena(p *piece) error {
	c.mu.Lock()
	a := c.arena
	first, end := a.within(p)
	chunks := slices.Clone(a.chunks[first:end])
	a.chunks = slices.Delete(a.chunks, first, end)
	c.reserved -= int64(p.Size)
	c.mu.Unlock()

	var errs []error
	for _, chunk := range chunks {
		errs = append(errs, chunk.unmap.Run())
	}
	if err := errors.Join(errs...); err != nil {
		return err // and the addresses are not used again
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
