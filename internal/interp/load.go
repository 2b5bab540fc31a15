package interp

import (
	"bytes"
	"strings"

	"github.com/purecuda/purecuda/internal/ptx"
)

func init() {
	decoders["ld"] = (*decoder).load
	decoders["ldu"] = (*decoder).load
	decoders["st"] = (*decoder).store
	decoders["cvta"] = (*decoder).convertAddress
	decoders["isspacep"] = (*decoder).testSpace
	decoders["mapa"] = (*decoder).mapAddress
	decoders["getctarank"] = (*decoder).rankOfAddress
}

// cacheHints takes the modifiers that affect only speed, and returns how many operands they add.
func (d *decoder) cacheHints() int {
	policy := d.mods.Flag("L2::cache_hint")
	d.mods.Take("ca", "cg", "cs", "lu", "cv", "wb", "wt")
	d.mods.Flag("nc")
	for range 3 {
		d.mods.TakeFunc(func(s string) bool { return strings.HasPrefix(s, "L1::") || strings.HasPrefix(s, "L2::") })
	}
	return int(bit(policy))
}

// shape is the values that a load, store or atomic operation moves.
type shape struct {
	t           ptx.Type
	count, size int // of the rows; a .b128 is two
}

func (s shape) bytes() int { return s.count * s.size }

func (d *decoder) shape() shape {
	s := shape{count: d.vectorLength(), t: d.mods.Type()}
	if s.size = s.t.Size(); s.t == ptx.B128 {
		s.count, s.size = 2*s.count, 8
	}
	d.require(s.size > 0 && s.bytes() <= maxAccess)
	return s
}

// extend sign-extends loaded values, because their registers may be wider than their type.
func (s shape) extend(w *warp, mask uint32, rows []operand) {
	if unused := 64 - 8*s.size; s.t.IsSigned() && unused > 0 {
		for _, o := range rows {
			row := w.row(o)
			for lane := range each(mask) {
				row[lane] = uint64(int64(row[lane]<<unused) >> unused)
			}
		}
	}
}

func (d *decoder) load() action {
	sem, space, shape := d.semantics(), d.stateSpace(), d.shape()
	operands := d.operands(2, 2+d.cacheHints())
	a, rows := d.address(operands[1], space), d.destinations(operands[0], shape.count)
	switch size := uint64(shape.bytes()); {
	case a.from == paramSpace && a.offset%size == 0 && a.offset < d.params.end && a.offset+size <= d.params.end:
		d.transfer = transfer{kind: fromParameter, offset: a.offset, size: shape.size}
		return func(w *warp, mask uint32) {
			for i, o := range rows {
				fill(w.row(o), mask, getBytes(w.grid.params[int(a.offset)+i*shape.size:], shape.size))
			}
			shape.extend(w, mask, rows)
		}
	case sem.strong:
		d.noteStrong(space, strongAccess{})
		d.transfer.kind = fromMemory
		return func(w *warp, mask uint32) {
			for lane := range each(mask) {
				w.strongLoad(w.resolve(a, lane, shape.bytes(), false), lane, rows, shape.size)
			}
			shape.extend(w, mask, rows)
		}
	}
	d.transfer.kind = fromMemory
	if a.from == localSpace && d.fn.isFormal(a.offset, uint64(shape.bytes())) {
		d.transfer = transfer{kind: fromParameter, offset: a.offset, size: shape.size}
	}
	return func(w *warp, mask uint32) {
		w.load(a, mask, rows, shape.size)
		shape.extend(w, mask, rows)
	}
}

// load reads values of size bytes that lie side by side into rows.
func (w *warp) load(a *address, mask uint32, rows []operand, size int) {
	c, total, s := w.cursor(a), size*len(rows), w.cluster.segments[a.slot]
	first := w.row(rows[0])
	for ; mask != 0; mask &= mask - 1 {
		lane := lowest(mask)
		address := c.at(lane)
		var data []byte
		if s.holds(address, total) && address&uint64(total-1) == 0 {
			data = s.data[address-s.base:]
		} else {
			p := w.resolveAt(a, lane, address, total, total, false)
			s, address, data = p.segment, p.address, p.bytes
		}
		if s.watched {
			w.observeRead(s, address, total, lane)
		}
		if len(rows) == 1 {
			first[lane] = getBytes(data, size)
		} else {
			w.unpack(data, lane, rows, size)
		}
	}
}

// read returns memory that one thread reads, at an offset from a memory operand.
// The size is a power of two, and the bytes are valid until the next access.
func (w *warp) read(a *address, lane int, offset int64, size int) []byte {
	c := w.cursor(a)
	p := w.resolveAt(a, lane, c.at(lane)+uint64(offset), size, size, false)
	if p.watched {
		w.observeRead(p.segment, p.address, size, lane)
	}
	return p.bytes
}

// write is the counterpart of read.
func (w *warp) write(a *address, lane int, offset int64, data []byte) {
	c := w.cursor(a)
	w.put(w.resolveAt(a, lane, c.at(lane)+uint64(offset), len(data), len(data), true), lane, data)
	w.cluster.activity |= changed
}

func (w *warp) put(p span, lane int, data []byte) {
	if p.watched {
		w.page(p.segment, p.address) // so that no other block writes between the comparison and the copy
		if bytes.Equal(p.bytes, data) {
			w.observe(p.segment, p.address, len(data), lane, silentWrite)
			return
		}
		w.observe(p.segment, p.address, len(data), lane, plainWrite)
	}
	copy(p.bytes, data)
}

func (d *decoder) store() action {
	if d.mods.Flag("async") {
		return d.asyncStore()
	}
	sem, space, shape := d.semantics(), d.stateSpace(), d.shape()
	operands := d.operands(2, 2+d.cacheHints())
	a, rows := d.address(operands[0], space), d.sources(operands[1], shape.t, shape.count)
	if a.space == localSpace {
		d.notePassed(a, shape, rows)
	}
	if sem.strong {
		d.noteStrong(space, strongAccess{})
		return func(w *warp, mask uint32) {
			for lane := range each(mask) {
				w.strongStore(w.resolve(a, lane, shape.bytes(), true), lane, rows, shape.size, sem)
			}
		}
	}
	return func(w *warp, mask uint32) { w.store(a, mask, rows, shape.size) }
}

func (w *warp) store(a *address, mask uint32, rows []operand, size int) {
	w.cluster.activity |= changed
	c, total, s := w.cursor(a), size*len(rows), w.cluster.segments[a.slot]
	first := w.row(rows[0])
	for ; mask != 0; mask &= mask - 1 {
		lane := lowest(mask)
		p := span{segment: s, address: c.at(lane)}
		if s.holds(p.address, total) && p.address&uint64(total-1) == 0 {
			p.bytes = s.data[p.address-s.base:][:total]
		} else {
			p = w.resolveAt(a, lane, p.address, total, total, true)
			s = p.segment
		}
		switch {
		case s.watched:
			var data [maxAccess]byte
			w.pack(data[:], lane, rows, size)
			w.put(p, lane, data[:total])
		case len(rows) == 1:
			putBytes(p.bytes, size, first[lane])
		default:
			w.pack(p.bytes, lane, rows, size)
		}
	}
}

// perLane returns an action that computes a destination from one source.
func (d *decoder) perLane(to ptx.Operand, from operand, compute func(w *warp, lane int, v uint64) uint64) action {
	result := d.destination(to)
	return func(w *warp, mask uint32) {
		in, out := w.row(from), w.row(result)
		for lane := range each(mask) {
			out[lane] = compute(w, lane, in[lane])
		}
	}
}

func (d *decoder) convertAddress() action {
	toSpace, space, t, operands := d.mods.Flag("to"), d.stateSpace(), d.mods.Type(), d.operands(2, 2)
	d.require(space != genericSpace && t.Size() == 8)
	if space == paramSpace && !d.kernel {
		space = localSpace
	}
	from, window := d.source(operands[1], t), windows[space]
	d.transfer = transfer{kind: copied, sources: [2]operand{from, from}}
	switch {
	case space == globalSpace:
		result := d.destination(operands[0])
		return func(w *warp, mask uint32) { assign(w.row(result), mask, w.row(from)) }
	case space == constSpace: // whose variables also have global addresses, which need no conversion
		return d.perLane(operands[0], from, func(_ *warp, _ int, v uint64) uint64 {
			switch in, offset := spaceOf(v); {
			case in == constSpace:
				return offset
			case toSpace || v>>32 != 0:
				return v
			}
			return v + window
		})
	case toSpace:
		window = -window
	}
	return d.perLane(operands[0], from, func(_ *warp, _ int, v uint64) uint64 { return v + window })
}

func (d *decoder) testSpace() action {
	asked, operands := d.stateSpace(), d.operands(2, 2)
	d.require(asked != genericSpace)
	return d.perLane(operands[0], d.source(operands[1], ptx.U64), func(w *warp, _ int, v uint64) uint64 {
		switch in, offset := spaceOf(v); asked {
		case sharedSpace:
			return bit(in == sharedSpace && int(offset>>rankShift) == w.block.rank)
		case clusterSpace:
			return bit(in == sharedSpace)
		case globalSpace: // on a GPU, parameters lie in the global window
			return bit(in == globalSpace || in == paramSpace)
		default:
			return bit(in == asked)
		}
	})
}

const rankBits = 0xFF << rankShift

func (d *decoder) mapAddress() action {
	d.stateSpace()
	operands := d.operands(3, 3)
	from, rank := d.source(operands[1], d.mods.Type()), d.source(operands[2], ptx.U32)
	return d.perLane(operands[0], from, func(w *warp, lane int, v uint64) uint64 {
		return v&^rankBits | w.row(rank)[lane]<<rankShift&rankBits
	})
}

func (d *decoder) rankOfAddress() action {
	d.stateSpace()
	operands := d.operands(2, 2)
	return d.perLane(operands[0], d.source(operands[1], d.mods.Type()), func(_ *warp, _ int, v uint64) uint64 {
		return v & rankBits >> rankShift
	})
}
