package interp

import (
	"encoding/binary"

	"github.com/purecuda/purecuda/internal/ptx"
)

// This file finds the registers of a kernel that always point into the buffer
// of one argument. An access through such a register is held to that buffer,
// so an overrun is caught even if it lands in another buffer, as it does
// when a cache has put the two side by side.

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
		return transfer{kind: fromMemory} // no address can be made of the result
	}
	return transfer{}
}

func (d *decoder) recordTransfer() {
	t := d.transfer
	t.destinations = d.writes
	switch {
	case t.kind == fromMemory || t.kind == fromParameter:
	case t.kind == computed || d.usedTemps > 0:
		t.kind, t.others = computed, d.reads
	default:
		t.others = t.sources[:]
	}
	d.fn.transfers = append(d.fn.transfers, t)
}

// origin is what a register holds. If it is not negative, that is a pointer
// into the buffer whose address is at this offset in the kernel's parameters.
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
	case fromMemory:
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

// pointerOrigins returns the origin of each register of the kernel. IsPointer has
// a byte for every 8 bytes of the parameters, which is not zero if they point into a buffer.
func (k *Kernel) pointerOrigins(isPointer string) []origin {
	if known, ok := k.origins.Load(isPointer); ok {
		return known.([]origin)
	}
	fn := k.entry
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
	k.origins.Store(isPointer, origins)
	return origins
}

// findPointers returns, for each register of the kernel, the buffer that it points into, or nil.
func (g *grid) findPointers() []*segment {
	words := len(g.params) / 8
	buffers, isPointer := make([]*segment, words), make([]byte, words+1)
	for i := range words {
		if value := binary.LittleEndian.Uint64(g.params[8*i:]); value >= lowestBuffer {
			if s, ok := g.findBuffer(value); ok {
				buffers[i], isPointer[i] = s, 1
			}
		}
	}
	origins := g.kernel.pointerOrigins(string(isPointer))
	pointers := make([]*segment, len(origins))
	for i, o := range origins {
		if o >= 0 {
			pointers[i] = buffers[o/8]
		}
	}
	return pointers
}

// lowestBuffer keeps a count or an offset from being taken for an address, where the host's addresses are small.
const lowestBuffer = 1 << 32
