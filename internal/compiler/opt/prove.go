package opt

// Proving: uses range analysis to drop the checks and branches whose outcome is
// known, and to make operations cheaper when their operands are small or not negative.

import (
	"math"
	"math/bits"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

func prove(f *ir.Func) (changed bool) {
	splitCriticalEdges(f)
	a := analyzeRanges(f, f.Dominators())
	zeros := ir.TrailingZeros(f)

	// A condition may be known where it is used, though not where it is computed.
	decided := map[**ir.Value]*ir.Value{}
	decide := func(cond **ir.Value, point int) {
		if c := a.decide(*cond, point); c != nil && c != *cond {
			decided[cond] = c
		}
	}
	for _, b := range f.Blocks {
		for _, v := range b.Values {
			if v.Op == ir.Check || v.Op == ir.Select {
				decide(&v.Args[0], a.point[v.ID])
			}
		}
		if b.Cond != nil {
			decide(&b.Cond, a.span[b.ID].to)
		}
	}
	for cond, c := range decided {
		*cond, changed = c, true
	}
	return f.Rewrite(func(b *ir.Builder, v *ir.Value) *ir.Value {
		if !v.Op.IsArithmetic() || !v.Type.IsInt() && v.Type != ir.Bool {
			return nil
		}
		if v.Op == ir.And && v.Args[1].IsConst() && bits.Len64(v.Args[1].Uint()) <= zeros.Of(v.Args[0]) {
			return b.Const(v.Type, 0)
		}
		return a.cheapen(b, v)
	}) || changed
}

// cheapen returns a cheaper value that equals v, or nil.
func (a *rangeAnalysis) cheapen(b *ir.Builder, v *ir.Value) *ir.Value {
	point := a.point[v.ID]
	if r := a.ranges[v.ID]; r.lo == r.hi {
		return b.Const(v.Type, r.lo)
	}
	if v.Type == ir.Bool {
		return a.decide(v, point)
	}
	x, y := v.Args[0], v.Args[len(v.Args)-1]
	in := func(v *ir.Value, r interval) bool { return a.at(v, point).within(r) }
	switch v.Op {
	case ir.DivS, ir.RemS:
		if in(x, naturals) && in(y, naturals) {
			return b.Binary(map[ir.Op]ir.Op{ir.DivS: ir.DivU, ir.RemS: ir.RemU}[v.Op], x, y)
		}
	case ir.And:
		if mask := y.Int; y.IsConst() && mask&(mask+1) == 0 && in(x, interval{0, mask}) {
			return x
		}
	case ir.ShrS, ir.ShrU: // (x + 64) >> 4 is x>>4 + 4
		base, offset := a.exactOffset(x, point)
		if base != x && y.IsConst() && y.Uint() < 32 && offset&(1<<y.Int-1) == 0 && in(x, naturals) && in(base, naturals) {
			return b.WithConst(ir.Add, b.Binary(v.Op, base, y), offset>>y.Int)
		}
	case ir.Ext8:
		if in(x, interval{math.MinInt8, math.MaxInt8}) {
			return x
		}
	case ir.Ext16:
		if in(x, interval{math.MinInt16, math.MaxInt16}) {
			return x
		}
	case ir.MinS, ir.MinU, ir.MaxS, ir.MaxU:
		order := ir.LeS
		if v.Op == ir.MinU || v.Op == ir.MaxU {
			order = ir.LeU
		}
		for i, first := range v.Args {
			if second := v.Args[1-i]; a.holds(order, first, second, point) {
				if v.Op == ir.MinS || v.Op == ir.MinU {
					return first
				}
				return second
			}
		}
	case ir.ExtS, ir.ExtU:
		return a.cheapenExtension(b, v, point)
	}
	return nil
}

// cheapenExtension removes a conversion to 32 bits and back that changes nothing,
// and brings out a constant addend so that it can become an address's offset.
func (a *rangeAnalysis) cheapenExtension(b *ir.Builder, v *ir.Value, point int) *ir.Value {
	x, exact := v.Args[0], int32Range
	if v.Op == ir.ExtU {
		exact = uint32Range
	}
	if x.Op == ir.Trunc && a.at(x.Args[0], point).within(exact) {
		return x.Args[0]
	}
	if base, offset := a.exactOffset(x, point); base != x && a.at(x, point).within(exact) {
		return b.WithConst(ir.Add, b.Op(ir.ExtS, ir.I64, base), offset)
	}
	return nil
}
