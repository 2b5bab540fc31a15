package alu

import (
	"math/bits"

	"github.com/purecuda/purecuda/internal/ptx"
)

var bitOps = map[string]decoder{
	"and":  logical(2, func(a, b, _, _ uint64) uint64 { return a & b }),
	"or":   logical(2, func(a, b, _, _ uint64) uint64 { return a | b }),
	"xor":  logical(2, func(a, b, _, _ uint64) uint64 { return a ^ b }),
	"not":  logical(1, func(a, _, _, _ uint64) uint64 { return ^a }),
	"mov":  logical(1, func(a, _, _, _ uint64) uint64 { return a }),
	"lop3": lookUpTable,
	"cnot": onIntegers(func(_ *Modifiers, t ptx.Type, n integer) Op {
		return uniform(t, 1, func(a, _, _, _ uint64) uint64 { return bit(n.extend(a) == 0) })
	}),
	"shl": onIntegers(func(_ *Modifiers, t ptx.Type, _ integer) Op {
		return typed(t, func(a, b, _, _ uint64) uint64 { return a << uint32(b) }, t, ptx.U32)
	}),
	"shr": onIntegers(func(_ *Modifiers, t ptx.Type, n integer) Op {
		if n.signed {
			return typed(t, func(a, b, _, _ uint64) uint64 { return uint64(n.value(a) >> uint32(b)) }, t, ptx.U32)
		}
		return typed(t, func(a, b, _, _ uint64) uint64 { return n.extend(a) >> uint32(b) }, t, ptx.U32)
	}),
	"popc": onIntegers(func(_ *Modifiers, t ptx.Type, n integer) Op {
		return typed(ptx.U32, func(a, _, _, _ uint64) uint64 { return uint64(bits.OnesCount64(n.extend(a))) }, t)
	}),
	"clz": onIntegers(func(_ *Modifiers, t ptx.Type, n integer) Op {
		return typed(ptx.U32, func(a, _, _, _ uint64) uint64 { return uint64(int(n.width) - bits.Len64(n.extend(a))) }, t)
	}),
	"brev": onIntegers(func(_ *Modifiers, t ptx.Type, n integer) Op {
		return uniform(t, 1, func(a, _, _, _ uint64) uint64 { return bits.Reverse64(a) >> (64 - n.width) })
	}),
	"shf":   onIntegers(funnelShift),
	"bfind": onIntegers(findHighest),
	"fns":   onIntegers(func(_ *Modifiers, t ptx.Type, _ integer) Op { return uniform(t, 3, findNth) }),
	"bfe":   onIntegers(extractField),
	"bfi":   onIntegers(insertField),
	"szext": onIntegers(extendField),
	"bmsk":  onIntegers(fieldMask),
	"prmt":  onIntegers(permute),
}

// logical makes a decoder for an instruction that treats every bit alike, whatever the type.
func logical(sources int, eval Func) decoder {
	return func(m *Modifiers, _ *ptx.Instruction) Op {
		if t := m.Type(); t.Size() > 0 && t.Size() <= 8 {
			return uniform(t, sources, eval)
		}
		return Op{}
	}
}

// lookUpTable decodes lop3. The form "lop3.and d|p, a, b, c, table, q" has five
// sources, so it drops the table, which is a constant, from those that Eval is given.
func lookUpTable(m *Modifiers, in *ptx.Instruction) Op {
	const tableOperand = 4
	if m.Type() != ptx.B32 || len(in.Operands) <= tableOperand {
		return Op{}
	}
	table, ok := in.Operands[tableOperand].(ptx.Int)
	if !ok {
		return Op{}
	}
	eval := func(a, b, c, _ uint64) (d uint64) {
		for row := range uint64(8) {
			if table>>row&1 != 0 {
				d |= (a ^ (row>>2&1 - 1)) & (b ^ (row>>1&1 - 1)) & (c ^ (row&1 - 1))
			}
		}
		return d
	}
	op := typed(ptx.B32, eval, ptx.B32, ptx.B32, ptx.B32, Folded)
	if combine := booleanOps[m.Take("and", "or")]; combine != nil {
		op.Sources = append(op.Sources, ptx.Pred)
		op.Second = func(a, b, c, q uint64) uint64 { return combine(bit(uint32(eval(a, b, c, 0)) != 0), q) }
	}
	return op
}

// Folded is the type of a constant operand that decoding has used up. Eval is not given it.
const Folded ptx.Type = "folded"

// bitCount returns how .clamp or .wrap limits a number of bits, or nil if there is neither.
func bitCount(m *Modifiers) func(uint64) uint {
	switch m.Take("clamp", "wrap") {
	case "clamp":
		return func(n uint64) uint { return uint(min(uint32(n), 32)) }
	case "wrap":
		return func(n uint64) uint { return uint(n & 31) }
	}
	return nil
}

func funnelShift(m *Modifiers, t ptx.Type, _ integer) Op {
	direction, count := m.Take("l", "r"), bitCount(m)
	switch {
	case count == nil || direction == "":
		return Op{}
	case direction == "l":
		return uniform(t, 3, func(a, b, c, _ uint64) uint64 { return (b<<32 | u32.extend(a)) << count(c) >> 32 })
	}
	return uniform(t, 3, func(a, b, c, _ uint64) uint64 { return (b<<32 | u32.extend(a)) >> count(c) })
}

const notFound = 0xFFFFFFFF

func findHighest(m *Modifiers, t ptx.Type, n integer) Op {
	asShift := m.Flag("shiftamt")
	return typed(ptx.U32, func(a, _, _, _ uint64) uint64 {
		if n.less(a, 0) {
			a = ^a
		}
		switch length := uint64(bits.Len64(n.extend(a))); {
		case length == 0:
			return notFound
		case asShift:
			return uint64(n.width) - length
		default:
			return length - 1
		}
	}, t)
}

// findNth is fns: the position of the offset-th set bit of mask, counting from base.
func findNth(mask, base, offset, _ uint64) uint64 {
	position, left, step := s32.value(base), s32.value(offset), int64(1)
	if left < 0 {
		left, step = -left, -1
	}
	for ; position >= 0 && position < 32; position += step {
		if mask>>position&1 != 0 {
			if left--; left <= 0 {
				return uint64(position)
			}
		} else if uint32(offset) == 0 {
			break
		}
	}
	return notFound
}

func extractField(_ *Modifiers, t ptx.Type, n integer) Op {
	return typed(t, func(a, b, c, _ uint64) uint64 {
		position, length := uint(b&0xFF), min(uint(c&0xFF), 64)
		switch {
		case length == 0:
			return 0
		case n.signed:
			return integer{length, true}.extend(uint64(n.value(a) >> position))
		}
		return n.extend(a) >> position & lowBits(length)
	}, t, ptx.U32, ptx.U32)
}

func insertField(_ *Modifiers, t ptx.Type, _ integer) Op {
	return typed(t, func(a, b, c, d uint64) uint64 {
		position := c & 0xFF
		field := lowBits(uint(d&0xFF)) << position
		return b&^field | a<<position&field
	}, t, t, ptx.U32, ptx.U32)
}

func extendField(m *Modifiers, t ptx.Type, n integer) Op {
	count := bitCount(m)
	if count == nil {
		return Op{}
	}
	return typed(t, func(a, b, _, _ uint64) uint64 {
		if count(b) == 0 {
			return 0
		}
		return integer{count(b), n.signed}.extend(a)
	}, t, ptx.U32)
}

func fieldMask(m *Modifiers, t ptx.Type, _ integer) Op {
	count := bitCount(m)
	if count == nil {
		return Op{}
	}
	return uniform(t, 2, func(a, b, _, _ uint64) uint64 { return lowBits(count(b)) << count(a) })
}

// permuteModes gives, for each value of the low two bits of prmt's selector, the
// selector of the default mode that does the same.
var permuteModes = map[string][4]uint64{
	"f4e":  {0x3210, 0x4321, 0x5432, 0x6543},
	"b4e":  {0x5670, 0x6701, 0x7012, 0x0123},
	"rc8":  {0x0000, 0x1111, 0x2222, 0x3333},
	"ecl":  {0x3210, 0x3211, 0x3222, 0x3333},
	"ecr":  {0x0000, 0x1110, 0x2210, 0x3210},
	"rc16": {0x1010, 0x3232, 0x1010, 0x3232},
}

func permute(m *Modifiers, t ptx.Type, _ integer) Op {
	selectors, hasMode := permuteModes[m.Take("f4e", "b4e", "rc8", "ecl", "ecr", "rc16")]
	return uniform(t, 3, func(a, b, c, _ uint64) (d uint64) {
		if hasMode {
			c = selectors[c&3]
		}
		bytes := b<<32 | u32.extend(a)
		for i := range 4 {
			selector := c >> (4 * i)
			chosen := uint8(bytes >> (selector & 7 * 8))
			if selector&8 != 0 {
				chosen = uint8(int8(chosen) >> 7)
			}
			d |= uint64(chosen) << (8 * i)
		}
		return d
	})
}
