package sim

import (
	"slices"
	"sort"

	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/interp"
)

// mark is a buffer that a cache has cut from one of the driver's allocations.
type mark struct {
	base, end, paddedEnd uint64
	region               *region
	number               uint64 // counts the marks made
}

// marks is the latest buffers at each address. Closing one leaves its mark, since queued work may still use it.
type marks struct {
	sorted []mark
	count  uint64
}

// search returns the index of the first mark whose padding ends after addr.
func (m *marks) search(addr uint64) int {
	return sort.Search(len(m.sorted), func(i int) bool { return m.sorted[i].paddedEnd > addr })
}

// MarkBuffer says that size bytes at addr are now a buffer, which is followed by
// padding up to padded bytes. Interpreted kernels are held to its bounds.
func (s *Sim) MarkBuffer(addr uint64, size, padded int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m, r := &s.marks, s.regionAt(addr)
	if r == nil || padded == 0 {
		return
	}
	const sweepEvery = 1 << 12
	if m.count++; m.count%sweepEvery == 0 {
		m.sorted = slices.DeleteFunc(m.sorted, func(old mark) bool { return old.region.freed })
	}
	first := m.search(addr)
	end := first
	for end < len(m.sorted) && m.sorted[end].base < addr+uint64(padded) {
		end++
	}
	m.sorted = slices.Replace(m.sorted, first, end, mark{addr, addr + uint64(size), addr + uint64(padded), r, m.count})
}

// bounds delimit a buffer as a kernel sees it.
type bounds struct {
	region    *region // that it starts in
	base, end uint64
}

func (e bounds) holds(addr uint64) bool { return e.base <= addr && addr < e.end }

func (e bounds) buffer() interp.Buffer {
	r := e.region
	if r == nil {
		return interp.Buffer{}
	}
	name := "a buffer"
	if r.kind == globalMemory {
		name = "a module's variable"
	}
	return interp.Buffer{
		Address: e.base, Data: span{r, int(e.base - r.base), int(e.end - e.base)}.bytes(), Name: name,
		External: r.hostVisible() || r.kind == importedMemory || r.kind == mappedMemory,
	}
}

// kernelMemory finds the buffers of one launch.
type kernelMemory struct {
	sim         *Sim
	ctx         *context
	marksBefore uint64 // later marks are of buffers that did not exist at the launch

	// arguments is what each word of the arguments pointed to at the launch. They
	// need no lock later, so Go's race detector still sees the kernel as unordered.
	arguments []argument
}

type argument struct {
	value uint64
	bounds
}

// addArgument notes a word of the arguments, and returns the region that it points into, or nil.
func (m *kernelMemory) addArgument(value uint64) *region {
	if value>>32 == 0 { // a count may equal a host address by chance, so it is looked up only if it is used as one
		return nil
	}
	e, r := m.locate(value), m.sim.regionAt(value)
	if !e.holds(value) {
		r = nil
	} else if r.freeQueued {
		e, r = bounds{}, nil
	}
	m.arguments = append(m.arguments, argument{value, e})
	return r
}

// locate returns the buffer that holds an address, or else one that it is just outside, or else none.
func (m *kernelMemory) locate(addr uint64) bounds {
	s := m.sim
	r := s.regionAt(addr)
	if i := s.search(addr); r == nil && i > 0 && addr-s.regions[i-1].end() < deviceAlignment {
		r = s.regions[i-1]
	} else if r == nil && i < len(s.regions) && s.regions[i].base-addr < deviceAlignment {
		r = s.regions[i]
	}
	if r == nil || !r.reachable(m.ctx) {
		return bounds{}
	}
	e := bounds{r, r.base, s.reach(r, m.ctx)}
	for r.mapping != nil { // go back through the mappings that adjoin it, too
		if r = s.regionAt(r.base - 1); r == nil || !r.reachable(m.ctx) || s.reach(r, m.ctx) != e.end {
			break
		}
		e.region, e.base = r, r.base
	}
	if i := s.marks.search(addr); i < len(s.marks.sorted) {
		if k := s.marks.sorted[i]; k.base <= addr && k.number <= m.marksBefore && !k.region.freed && e.base <= k.base && k.end <= e.end {
			e.base, e.end = k.base, k.end
		}
	}
	return e
}

// kernelDevice is the simulator as a running kernel sees it.
type kernelDevice struct {
	kernelMemory
	op *op
}

// Find implements [interp.Device].
func (d *kernelDevice) Find(addr uint64) (interp.Buffer, bool) {
	if i := slices.IndexFunc(d.arguments, func(a argument) bool { return a.holds(addr) || a.value == addr }); i >= 0 {
		return d.arguments[i].buffer(), d.arguments[i].holds(addr)
	}
	s := d.sim
	s.mu.Lock()
	defer s.mu.Unlock()
	e := d.locate(addr)
	if r := s.regionAt(addr); r != nil && e.region != nil {
		d.op.use(r)
	}
	return e.buffer(), e.holds(addr)
}

// Tiling implements [interp.Device].
func (d *kernelDevice) Tiling(tensorMap [128]byte) (calls.Tiling, bool) {
	t, ok := TensorMap(tensorMap).decode()
	return t, ok && checkTiling(&t, d.ctx.dev) == ""
}

// The heap for kernels' malloc has the driver's default size, and each allocation takes some of it for itself.
const kernelHeap, mallocOverhead = 8 << 20, 64

// Allocate implements [interp.Device].
func (d *kernelDevice) Allocate(size uint64) uint64 {
	s, x := d.sim, d.ctx
	s.mu.Lock()
	defer s.mu.Unlock()
	if size == 0 || size > kernelHeap || x.heapUsed+size+mallocOverhead > kernelHeap || x.err != nil {
		return 0
	}
	data := make([]byte, roundUp(size, 16))[:size] // which Go aligns well enough for atomics
	poison(data)
	r := s.addRegion(kernelHeapMemory, x, newDeviceAddress(len(data)), data)
	x.heapUsed += size + mallocOverhead
	r.returnToBudget = func() { x.heapUsed -= size + mallocOverhead }
	return r.base
}

// Free implements [interp.Device].
func (d *kernelDevice) Free(addr uint64) bool {
	s := d.sim
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.regionAt(addr)
	if r == nil || r.kind != kernelHeapMemory || r.base != addr || r.ctx != d.ctx {
		return false
	}
	s.dropRegion(r)
	delete(d.op.found, r) // or a kernel that allocates in a loop would keep them all
	return true
}

// Busy implements [interp.Device].
func (d *kernelDevice) Busy() bool {
	d.sim.mu.Lock()
	defer d.sim.mu.Unlock()
	return slices.ContainsFunc(d.sim.busyOps(), func(o *op) bool { return o != d.op && (o.running || o.after == nil) })
}
