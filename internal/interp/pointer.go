package interp

import (
	"encoding/binary"
	"slices"

	"github.com/purecuda/purecuda/internal/ptx"
)

// This file finds the registers of a kernel, or of a function that it calls, that
// always point into the buffer of one argument. An access through such a register is
// held to that buffer, so an overrun is caught even if it lands in another buffer,
// as it does when a cache has put the two side by side.

// transfer says how an instruction computes its destinations.
type transfer struct {
	kind         transferKind
	sources      [2]operand
	others       []operand // for kind computed, all that it reads
	destinations []operand
	offset       uint64 // for kind fromParameter, that of the first destination
	size         int    // and the size of each
}

type transferKind uint8

const (
	computed transferKind = iota
	copied                // from either source
	added
	subtracted
	compared // no address can be made of the result
	fromParameter
	fromMemory
)

func transferOf(in *ptx.Instruction, sources [4]operand) transfer {
	switch in.Opcode {
	case "mov":
		return transfer{kind: copied, sources: [2]operand{sources[0], sources[0]}}
	case "selp":
		return transfer{kind: copied, sources: [2]operand(sources[:2])}
	case "add":
		return transfer{kind: added, sources: [2]operand(sources[:2])}
	case "sub":
		return transfer{kind: subtracted, sources: [2]operand(sources[:2])}
	case "mad":
		if in.Has("wide") { // the factors are too narrow to be pointers
			return transfer{kind: copied, sources: [2]operand{sources[2], sources[2]}}
		}
	case "setp":
		return transfer{kind: compared, sources: [2]operand(sources[:2])}
	}
	return transfer{}
}

func (d *decoder) recordTransfer() {
	t := d.transfer
	t.destinations = d.writes
	switch {
	case t.kind == fromMemory || t.kind == fromParameter || t.kind == compared:
	case t.kind == computed || d.usedTemps > 0:
		t.kind, t.others = computed, d.reads
	default:
		t.others = t.sources[:]
	}
	d.fn.transfers = append(d.fn.transfers, t)
}

// origin is what a register holds. If it is not negative, that is a pointer
// into the buffer whose address is at this offset in the kernel's parameters,
// or in a device function's frame.
type origin int32

const (
	neverSet origin = -1 - iota
	number          // nothing to do with the arguments' buffers
	mixed
)

func either(a, b origin) origin {
	switch {
	case a == neverSet || a == b:
		return b
	case b == neverSet:
		return a
	}
	return mixed
}

// result returns the origin of a transfer's i-th destination.
func (t *transfer) result(i int, of func(operand) origin, isPointer string) origin {
	switch t.kind {
	case fromMemory, compared:
		return number
	case fromParameter:
		if offset := int(t.offset) + i*t.size; isPointer[offset/8] != 0 {
			if t.size == 8 {
				return origin(offset)
			}
			return mixed
		}
		return number
	case computed:
		for _, o := range t.others {
			if source := of(o); source != number && source != neverSet {
				return mixed
			}
		}
		return number
	}
	switch a, b := of(t.sources[0]), of(t.sources[1]); {
	case t.kind == copied:
		return either(a, b)
	case a == neverSet || b == neverSet:
		return neverSet
	case b == number:
		return a
	case a == number && t.kind == added:
		return b
	}
	return mixed
}

// pointerOrigins returns the origin of each register of the function. IsPointer has
// a byte for every 8 bytes of the parameters, which is not zero if they point into a buffer.
func (fn *function) pointerOrigins(isPointer string) []origin {
	if known, ok := fn.origins.Load(isPointer); ok {
		return known.([]origin)
	}
	origins, readers := make([]origin, fn.registers), make([][]*transfer, fn.registers)
	for i := range origins {
		origins[i] = neverSet
	}
	of := func(o operand) origin {
		if o < 0 {
			return number
		}
		return origins[o]
	}
	var queue []*transfer
	for i := range fn.transfers {
		t := &fn.transfers[i]
		queue = append(queue, t)
		for _, o := range t.others {
			if o >= 0 {
				readers[o] = append(readers[o], t)
			}
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for i, o := range queue[0].destinations {
			if now := either(origins[o], queue[0].result(i, of, isPointer)); now != origins[o] {
				origins[o], queue = now, append(queue, readers[o]...)
			}
		}
	}
	fn.origins.Store(isPointer, origins)
	return origins
}

// pointers says which buffer each register of a running function points into.
type pointers struct {
	origins []origin
	buffers []*segment // for every 8 bytes of the parameters
}

func (fn *function) newPointers(buffers []*segment) *pointers {
	isPointer := make([]byte, len(buffers))
	for i, s := range buffers {
		isPointer[i] = byte(bit(s != nil))
	}
	return &pointers{fn.pointerOrigins(string(isPointer)), buffers}
}

// buffer returns the buffer that a register points into, or nil.
func (p *pointers) buffer(o operand) *segment {
	if o < 0 || p.origins[o] < 0 {
		return nil
	}
	return p.buffers[p.origins[o]/8]
}

// findPointers looks for addresses of buffers among the kernel's arguments.
func (g *grid) findPointers() *pointers {
	buffers := make([]*segment, len(g.params)/8+1)
	for i := range len(g.params) / 8 {
		if value := binary.LittleEndian.Uint64(g.params[8*i:]); value >= lowestBuffer {
			if s, ok := g.findBuffer(value); ok {
				buffers[i] = s
			}
		}
	}
	fn := g.kernel.entry
	found := fn.newPointers(slices.Clone(buffers))

	// The end of one buffer can be the start of the next. A kernel that compares or
	// subtracts the two may have been given a range, so the second says nothing.
	for i := range fn.transfers {
		if t := &fn.transfers[i]; t.kind == compared || t.kind == subtracted {
			for side, end := range t.sources {
				first, second := found.buffer(t.sources[1-side]), found.buffer(end)
				if first != nil && second != nil && first.base+uint64(len(first.data)) == second.base {
					buffers[found.origins[end]/8] = nil
				}
			}
		}
	}
	return fn.newPointers(buffers)
}

// pointersIn returns the pointers of a frame. Those of a call come from its caller.
func (g *grid) pointersIn(f *frame) *pointers {
	if f.caller == nil {
		return g.pointers
	}
	if f.pointers == nil {
		callers, buffers := g.pointersIn(f.caller), make([]*segment, f.fn.formalsEnd/8+1)
		for i, formal := range f.fn.params {
			for word, source := range f.args[i].words {
				if formal.rows == nil && 8*word < formal.size {
					buffers[int(formal.offset/8)+word] = callers.buffer(source)
				}
			}
		}
		f.pointers = f.fn.newPointers(buffers)
	}
	return f.pointers
}

// isFormal reports whether a range of a device function's frame is in one of its parameters.
func (fn *function) isFormal(offset, size uint64) bool {
	return slices.ContainsFunc(fn.params, func(p argument) bool {
		return p.rows == nil && offset-p.offset < uint64(p.size) && offset-p.offset+size <= uint64(p.size)
	})
}

// passedWord is the register that was stored as 8 bytes of an argument, for a call that is yet to come.
type passedWord struct {
	source     operand
	basicBlock int
}

// notePassed records a store to a .param variable.
func (d *decoder) notePassed(a *address, s shape, rows []operand) {
	if d.passed == nil {
		d.passed = map[uint64]passedWord{}
	}
	for i, source := range rows {
		offset := a.offset + uint64(i*s.size)
		if delete(d.passed, offset&^7); s.size == 8 && a.from == localSpace && !d.next.guarded {
			d.passed[offset] = passedWord{source, d.basicBlock}
		}
	}
}

// passedWords returns, for every 8 bytes of an argument, the register that they come from or else a constant.
func (d *decoder) passedWords(a argument) (words []operand) {
	if a.rows != nil {
		if a.rowSize == 8 {
			return a.rows
		}
		return nil
	}
	const mostWords = 512 // later ones are not followed
	for word := range min(a.size/8, mostWords) {
		passed, ok := d.passed[a.offset+uint64(8*word)]
		if !ok || passed.basicBlock != d.basicBlock {
			passed.source = d.constant(0)
		}
		words = append(words, passed.source)
	}
	return words
}

// lowestBuffer keeps a count or an offset from being taken for an address, where the host's addresses are small.
const lowestBuffer = 1 << 32
