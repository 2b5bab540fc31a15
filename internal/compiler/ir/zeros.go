package ir

import "math/bits"

// Zeros knows how many of the lowest bits of each integer and pointer are zero,
// and so how addresses are aligned.
type Zeros []int8

// TrailingZeros analyses f, whose blocks are in order.
func TrailingZeros(f *Func) Zeros {
	z := make(Zeros, f.values)
	for i := range z {
		z[i] = 64
	}
	for changed := true; changed; {
		changed = false
		for v := range f.All {
			if n := int8(min(z.compute(v), 64)); n < z[v.ID] {
				z[v.ID], changed = n, true
			}
		}
	}
	return z
}

// Of returns a number of low bits of v that are known to be zero.
func (z Zeros) Of(v *Value) int {
	switch {
	case v.Op == Const:
		return bits.TrailingZeros64(uint64(v.Int))
	case v.Op == Input:
		return bits.TrailingZeros64(uint64(max(v.Aux.(*InputInfo).Align, 1)))
	case v.Op == Symbol || v.Op == Alloc:
		return bits.TrailingZeros64(uint64(v.Aux.(*Variable).Align))
	case v.Block == nil:
		return 0
	}
	return int(z[v.ID])
}

func (z Zeros) compute(v *Value) int {
	args := v.Args
	switch v.Op {
	case Mul, MulWideS, MulWideU:
		return z.Of(args[0]) + z.Of(args[1])
	case And:
		return max(z.Of(args[0]), z.Of(args[1]))
	case Shl:
		args = args[:1]
	case Select:
		args = args[1:]
	case Phi, Add, Sub, Or, Xor, MinS, MinU, MaxS, MaxU, ExtS, ExtU, Trunc, PtrAdd, PtrBits:
	default:
		return 0
	}
	n := 64
	for _, a := range args {
		n = min(n, z.Of(a))
	}
	return n
}
