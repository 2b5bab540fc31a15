package alu

import (
	"math"

	"github.com/purecuda/purecuda/internal/ptx"
)

// Reduction returns the function by which an atomic operation, a bulk reduction
// or redux makes a new value from the old one, a, and its operands b and c. It
// returns nil if there is no such operation. Global says that the old value is
// in global memory, where the GPU adds floats in another unit.
func Reduction(operation string, t ptx.Type, global bool) Func {
	n, isInteger := integerOf(t)
	switch {
	case operation == "exch":
		return func(_, b, _, _ uint64) uint64 { return b }
	case operation == "cas" && isInteger:
		return func(a, b, c, _ uint64) uint64 {
			if n.extend(a^b) == 0 {
				return c
			}
			return a
		}
	case operation == "inc" && isInteger:
		return func(a, b, _, _ uint64) uint64 { return (a + 1) * bit(n.less(a, b)) }
	case operation == "dec" && isInteger:
		return func(a, b, _, _ uint64) uint64 {
			if n.extend(a) == 0 || n.less(b, a) {
				return b
			}
			return a - 1
		}
	case operation == "add" && t == ptx.F64 && global:
		return addInMemory
	}
	in := &ptx.Instruction{Opcode: operation, Modifiers: []string{string(t)}}
	if t == ptx.F32 && global {
		in.Modifiers = append(in.Modifiers, "ftz")
	}
	op, _ := Decode(in)
	if len(op.Sources) != 2 {
		return nil
	}
	return op.Eval
}

// addInMemory adds binary64 numbers, and passes a NaN on unchanged.
func addInMemory(a, b, _, _ uint64) uint64 {
	switch sum := binary64.value(a) + binary64.value(b); {
	case binary64.isNaN(b):
		return b
	case binary64.isNaN(a):
		return a
	case math.IsNaN(sum):
		return invalidNaN
	default:
		return math.Float64bits(sum)
	}
}
