package interp

import (
	"fmt"
	"sort"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/ptx"
)

// space is a state space.
type space uint8

const (
	genericSpace space = iota
	globalSpace
	sharedSpace
	clusterSpace // shared memory of any block in the cluster
	localSpace
	constSpace
	paramSpace // the kernel's parameters; those of a device function are in local memory
)

func (s space) String() string {
	return [...]string{"generic", "global", "shared", "shared", "local", "constant", "parameter"}[s]
}

// Every space but the global one has 32-bit addresses, and a window in the
// generic address space that lies above all global memory.
var windows = [...]uint64{
	sharedSpace: firstWindow, clusterSpace: firstWindow,
	localSpace: firstWindow + 1<<40, constSpace: firstWindow + 2<<40, paramSpace: firstWindow + 3<<40,
}

const (
	firstWindow = 0x7E << 56

	// workspace is the global address of the memory that a cooperative launch has for its barrier.
	workspace, workspaceSize = 0x7D << 56, 64

	// A shared address has the rank of its block above rankShift. Below, dynamic
	// shared memory comes first, where a GPU puts it, and then each variable.
	rankShift     = 24
	dynamicShared = 1024
	staticShared  = 1 << 20

	maxAccess = 32 // bytes in the longest vector
)

// spaceOf returns the space that a generic address is in, and the address there.
func spaceOf(generic uint64) (space, uint64) {
	for _, s := range [...]space{sharedSpace, localSpace, constSpace, paramSpace} {
		if generic>>32 == windows[s]>>32 {
			return s, generic - windows[s]
		}
	}
	return globalSpace, generic
}

// origin is what the addresses of a warp's own variables in a space are relative to.
func (w *warp) origin(s space) uint64 {
	switch s {
	case sharedSpace:
		return uint64(w.block.rank) << rankShift
	case localSpace:
		return w.frame.local
	}
	return 0
}

// segment is a buffer or variable: a range of memory that one access may not leave.
type segment struct {
	base     uint64 // generic address
	data     []byte
	name     string
	space    space
	external bool
	watched  bool    // for races
	pages    []*page // the shadow of shared memory
}

var (
	noSegment    = &segment{}
	localSegment = &segment{space: localSpace} // stands for any variable in local memory
)

func (s *segment) holds(address uint64, size int) bool {
	offset := address - s.base
	return offset < uint64(len(s.data)) && uint64(size) <= uint64(len(s.data))-offset
}

func (s *segment) String() string {
	if s.space == globalSpace {
		return fmt.Sprintf("%s of %d bytes", s.name, len(s.data))
	}
	return fmt.Sprintf("%s (%d bytes of %v memory)", ptx.DisplayName(s.name), len(s.data), s.space)
}

func newSharedMemory(g *grid, b *block) (segments []*segment) {
	for _, v := range append([]extent{{"the dynamic array", dynamicShared, uint64(g.Shared)}}, g.kernel.shared.extents...) {
		s := &segment{
			base: windows[sharedSpace] + uint64(b.rank)<<rankShift + v.offset, data: make([]byte, v.size),
			name: v.name, space: sharedSpace, watched: !g.NoRaceChecks,
		}
		if s.watched {
			s.pages = make([]*page, v.size/pageSize+2)
		}
		segments = append(segments, s)
	}
	return segments
}

// reset readies shared memory for the next block.
func (s *segment) reset() {
	poisonBytes(s.data)
	for _, p := range s.pages {
		if p != nil {
			p.reset()
		}
	}
}

func (c *cluster) forgetSegments() {
	for i := range c.segments {
		c.segments[i] = noSegment
	}
}

// address is a decoded memory operand.
type address struct {
	base   operand
	mask   uint64 // the bits of base+offset that count
	offset uint64
	window uint64
	from   space     // of the variable that the offset is relative to, if there is one
	space  space     // that the instruction names
	slot   int       // in cluster.segments
	owner  *function // whose register base is, or nil
}

// stateSpace takes the modifier that names a state space.
func (d *decoder) stateSpace() space {
	switch d.mods.Take("global", "shared", "shared::cta", "shared::cluster", "local", "const", "param", "param::entry", "param::func") {
	case "global":
		return globalSpace
	case "shared", "shared::cta":
		return sharedSpace
	case "shared::cluster":
		return clusterSpace
	case "local", "param::func":
		return localSpace
	case "const":
		return constSpace
	case "param", "param::entry":
		return paramSpace
	}
	return genericSpace
}

// address decodes a memory operand of an instruction that names the space s.
func (d *decoder) address(o ptx.Operand, s space) *address {
	a := &address{base: d.constant(0), mask: 1<<64 - 1, space: s, slot: d.addresses}
	d.addresses++
	in := s // the space of the address's value
	switch o := o.(type) {
	case ptx.Element:
		in, a.base = d.element(o)
	case ptx.Address:
		a.offset = uint64(o.Offset)
		name, _ := o.Base.Split()
		switch v := d.scope.variable(name); {
		case v != nil && v.Space != ptx.Reg:
			var offset uint64
			in, offset = d.place(v)
			a.from, a.offset = in, a.offset+offset
		case o.Base != "":
			a.base = d.source(o.Base, ptx.B64)
			if v != nil {
				a.owner = d.fn
			}
			if v != nil && v.Type.Size() < 8 || s == sharedSpace || s == clusterSpace || s == localSpace {
				a.mask = 1<<32 - 1
			}
		}
	default:
		d.refuse("%s needs an address in place of %s", d.in.Mnemonic(), ptx.Format(o))
	}
	if s == paramSpace && (in == localSpace || !d.kernel) {
		in, a.space = localSpace, localSpace
	}
	a.window = windows[in]
	return a
}

// cursor computes the generic addresses of a memory operand for one execution of its instruction.
type cursor struct {
	*address
	bases *lanes
	add   uint64
}

func (w *warp) cursor(a *address) cursor {
	return cursor{a, w.row(a.base), a.offset + w.origin(a.from)}
}

func (c *cursor) at(lane int) uint64 { return (c.bases[lane%warpSize]+c.add)&c.mask + c.window }

// localRange is the variable in local memory that an instruction last used. It
// is forgotten whenever the warp turns to another group.
type localRange struct {
	at          *instruction
	start, size uint64
}

// span is memory that has been checked against its segment.
type span struct {
	*segment
	address uint64
	bytes   []byte
}

// resolve checks one thread's access of size bytes at a memory operand, which must be aligned to size.
func (w *warp) resolve(a *address, lane, size int, write bool) span {
	c := w.cursor(a)
	return w.resolveAt(a, lane, c.at(lane), size, size, write)
}

// resolveAt checks an access to a generic address that was computed from the operand a.
func (w *warp) resolveAt(a *address, lane int, generic uint64, size, align int, write bool) span {
	s := w.cluster.segments[a.slot]
	if !s.holds(generic, size) || generic&uint64(align-1) != 0 {
		if l := &w.lastLocal; generic-l.start < l.size && uint64(size) <= l.start+l.size-generic && generic&uint64(align-1) == 0 && l.at == w.at {
			return span{localSegment, generic, w.stacks[lane][uint32(generic):][:size]}
		}
		p := w.search(a, lane, generic, size, align, write)
		if p.address == generic && p.segment != localSegment {
			w.cluster.segments[a.slot] = p.segment
		}
		return p
	}
	return span{s, generic, s.data[generic-s.base:][:size]}
}

// peek reads memory for a system call, with no check for races.
func (w *warp) peek(lane int, generic uint64, size int) []byte {
	return w.search(&address{}, lane, generic, size, 1, false).bytes
}

// search is the slow path of resolveAt.
func (w *warp) search(a *address, lane int, generic uint64, size, align int, write bool) span {
	if direct := generic - a.window; a.space == constSpace && direct>>32 != 0 {
		// An initializer holds the address of a constant as a global one.
		generic, a = direct, &address{}
	}
	in, offset := spaceOf(generic)
	what := func() string {
		if write {
			return fmt.Sprintf("write of %d bytes", size)
		}
		return fmt.Sprintf("read of %d bytes", size)
	}
	switch named := a.space; {
	case named != genericSpace && named != in && (named != clusterSpace || in != sharedSpace):
		w.mistake(lane, cu.ErrorInvalidAddressSpace, "%s at %#x, which is not an address in %v memory", what(), generic-a.window, named)
	case write && (in == constSpace || in == paramSpace):
		w.mistake(lane, cu.ErrorInvalidAddressSpace, "%s to %v memory, which is read-only", what(), in)
	case generic&uint64(align-1) != 0:
		w.mistake(lane, cu.ErrorMisalignedAddress, "misaligned %s at %v address %#x, which is not a multiple of %d", what(), in, offset, align)
	}
	var s *segment
	switch in {
	case localSpace:
		base, v := w.localVariable(offset)
		if v.size > 0 && offset-base < v.size && uint64(size) <= v.size-(offset-base) {
			w.lastLocal = localRange{w.at, windows[in] + base, v.size}
			return span{localSegment, generic, w.stacks[lane][offset:][:size]}
		}
		if v.name != "" {
			s = &segment{base: windows[in] + base, data: make([]byte, v.size), name: v.name, space: in}
		}
	case sharedSpace:
		s = w.sharedSegment(lane, offset, a.space)
	case constSpace:
		s = w.cluster.constSegment(offset)
	case paramSpace:
		s = &segment{base: windows[in], data: w.grid.params, name: "the kernel's parameters", space: in}
	default:
		if a.owner == w.frame.fn {
			s = w.grid.pointersIn(w.frame).buffer(a.base)
		}
		if s == nil {
			s = w.cluster.globalSegment(generic)
		}
	}
	switch {
	case s == nil:
		w.mistake(lane, cu.ErrorIllegalAddress, "out of bounds: %s at %v address %#x, where there is no memory that the kernel can reach", what(), in, offset)
	case !s.holds(generic, size):
		w.mistake(lane, cu.ErrorIllegalAddress, "out of bounds: %s at offset %d of %v", what(), int64(generic-s.base), s)
	}
	return span{s, generic, s.data[generic-s.base:][:size]}
}

// nearest returns the index of the one of n sorted ranges that holds an
// address, or else of that which is nearest to it. There is at least one.
func nearest(n int, address uint64, bounds func(i int) (start, end uint64)) int {
	return sort.Search(n-1, func(i int) bool {
		_, end := bounds(i)
		next, _ := bounds(i + 1)
		return address < end+(next-end)/2
	})
}

func (l *layout) nearest(offset uint64) int {
	return nearest(len(l.extents), offset, func(i int) (start, end uint64) {
		return l.extents[i].offset, l.extents[i].offset + l.extents[i].size
	})
}

// localVariable returns the variable of a running call that is nearest to a
// local address, and its own address.
func (w *warp) localVariable(offset uint64) (base uint64, v extent) {
	for f := w.frame; f != nil; f = f.caller {
		if locals := &f.fn.locals; len(locals.extents) > 0 {
			v = locals.extents[locals.nearest(max(offset, f.local)-f.local)]
			if base = f.local + v.offset; offset >= f.local {
				break
			}
		}
	}
	return base, v
}

func (w *warp) sharedSegment(lane int, offset uint64, named space) *segment {
	rank := offset >> rankShift
	if rank >= uint64(len(w.cluster.blocks)) || named == sharedSpace && int(rank) != w.block.rank {
		return nil
	}
	b := w.cluster.blocks[rank]
	if b.live == 0 {
		w.mistake(lane, cu.ErrorIllegalAddress, "access to the shared memory of block %d of the cluster, which has exited", rank)
	}
	return b.shared[nearest(len(b.shared), windows[sharedSpace]+offset, func(i int) (start, end uint64) {
		return b.shared[i].base, b.shared[i].base + uint64(len(b.shared[i].data))
	})]
}

func (c *cluster) constSegment(offset uint64) *segment {
	k := c.grid.kernel
	if len(k.consts.extents) == 0 {
		return nil
	}
	i := k.consts.nearest(offset)
	v := k.consts.extents[i]
	base := windows[constSpace] + v.offset
	if c.buffers[base] == nil {
		storage, ok := c.grid.Device.Find(k.constAddresses[i])
		if !ok {
			return nil
		}
		c.buffers[base] = &segment{base: base, data: storage.Data, name: v.name, space: constSpace}
	}
	return c.buffers[base]
}

// globalSegment returns the buffer that holds an address, or one near it, or nil.
func (c *cluster) globalSegment(address uint64) *segment {
	const granule = 8 // bits: few buffers share 256 bytes
	if s := c.buffers[address>>granule]; s != nil && s.holds(address, 1) {
		return s
	}
	s, ok := c.grid.findBuffer(address)
	if ok {
		const most = 1 << 12
		if len(c.buffers) == most {
			clear(c.buffers)
		}
		c.buffers[address>>granule] = s
	}
	return s
}

func (g *grid) findBuffer(address uint64) (s *segment, holds bool) {
	b := Buffer{Address: workspace, Data: g.workspace, Name: "the cooperative launch's workspace"}
	if holds = address-workspace < uint64(len(g.workspace)); !holds {
		b, holds = g.Device.Find(address)
	}
	if b.Data == nil {
		return nil, false
	}
	return &segment{base: b.Address, data: b.Data, name: b.Name, space: globalSpace, external: b.External, watched: !g.NoRaceChecks}, holds
}
