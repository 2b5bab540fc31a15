package opt

// Division by a constant becomes a multiplication by its reciprocal, by the method
// of Granlund and Montgomery. A GPU has no instruction that divides integers.

import (
	"math/big"
	"math/bits"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

func expandDivisions(f *ir.Func) bool {
	ranges := analyzeRanges(f, f.Dominators())
	return f.Rewrite(func(b *ir.Builder, v *ir.Value) *ir.Value {
		if v.Op < ir.DivS || v.Op > ir.RemU || !v.Args[1].IsConst() || v.Args[1].Is(0) {
			return nil
		}
		x, d := v.Args[0], v.Args[1]
		natural := ranges.at(x, ranges.point[v.ID]).within(naturals)
		var q *ir.Value
		if v.Op == ir.DivS || v.Op == ir.RemS {
			q = signedQuotient(b, x, d.Int, natural)
		} else {
			q = unsignedQuotient(b, x, d.Uint(), natural)
		}
		if v.Op == ir.DivS || v.Op == ir.DivU {
			return q
		}
		return b.Binary(ir.Sub, x, b.Binary(ir.Mul, q, d))
	})
}

// unsignedQuotient divides x by d. It is quicker if x is known to be small, which
// here means at most half of the range of its type.
func unsignedQuotient(b *ir.Builder, x *ir.Value, d uint64, small bool) *ir.Value {
	log := bits.Len64(d - 1) // rounded up
	if d&(d-1) == 0 {
		return b.WithConst(ir.ShrU, x, int64(log))
	}
	// reciprocal returns the low bits of 2^n / d, rounded up.
	reciprocal := func(n int) int64 {
		m := new(big.Int).Lsh(big.NewInt(1), uint(n))
		m.Div(m, new(big.Int).SetUint64(d))
		return int64(m.And(m, new(big.Int).SetUint64(1<<64-1)).Uint64() + 1)
	}
	if small {
		high := b.WithConst(ir.MulHiU, x, reciprocal(x.Type.Bits()+log-1))
		return b.WithConst(ir.ShrU, high, int64(log-1))
	}
	// The reciprocal has one bit more than a register, which adding x stands for.
	high := b.WithConst(ir.MulHiU, x, reciprocal(x.Type.Bits()+log))
	half := b.Binary(ir.Add, b.WithConst(ir.ShrU, b.Binary(ir.Sub, x, high), 1), high)
	return b.WithConst(ir.ShrU, half, int64(log-1))
}

func signedQuotient(b *ir.Builder, x *ir.Value, d int64, natural bool) (q *ir.Value) {
	size := uint64(max(d, -d))
	sign := b.WithConst(ir.ShrS, x, int64(x.Type.Bits()-1))
	switch {
	case natural:
		q = unsignedQuotient(b, x, size, true)
	case size&(size-1) == 0: // shifting rounds down, so first raise a negative x
		q = b.WithConst(ir.ShrS, b.Binary(ir.Add, x, b.WithConst(ir.And, sign, int64(size-1))), int64(bits.TrailingZeros64(size)))
	default:
		withSign := func(v *ir.Value) *ir.Value { return b.Binary(ir.Sub, b.Binary(ir.Xor, v, sign), sign) }
		q = withSign(unsignedQuotient(b, withSign(x), size, true))
	}
	if d < 0 {
		return b.Binary(ir.Sub, b.Const(x.Type, 0), q)
	}
	return q
}
