package opt

// This file does arithmetic on intervals of signed integers.

import (
	"math"
	"math/bits"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// An interval holds the integers from lo to hi. An empty one describes a value
// that is never computed.
type interval struct{ lo, hi int64 }

var (
	noValues    = interval{math.MaxInt64, math.MinInt64}
	int64Range  = interval{math.MinInt64, math.MaxInt64}
	int32Range  = interval{math.MinInt32, math.MaxInt32}
	uint32Range = interval{0, math.MaxUint32}
	naturals    = interval{0, math.MaxInt64}
)

func fullRange(t ir.Type) interval {
	switch t {
	case ir.Bool:
		return interval{0, 1}
	case ir.I32:
		return int32Range
	}
	return int64Range
}

func (r interval) empty() bool { return r.lo > r.hi }

// within reports whether r is part of s, and is not empty.
func (r interval) within(s interval) bool { return !r.empty() && s.lo <= r.lo && r.hi <= s.hi }

func (r interval) magnitude() float64 { return max(math.Abs(float64(r.lo)), math.Abs(float64(r.hi))) }

func (r interval) union(s interval) interval { return interval{min(r.lo, s.lo), max(r.hi, s.hi)} }

func (r interval) intersect(s interval) interval {
	if r = (interval{max(r.lo, s.lo), min(r.hi, s.hi)}); r.empty() {
		return noValues
	}
	return r
}

func add64(a, b int64) (int64, bool) { return a + b, (a+b < a) == (b < 0) }
func sub64(a, b int64) (int64, bool) { return a - b, (a-b > a) == (b < 0) }

func mul64(a, b int64) (int64, bool) {
	return a * b, a == 0 || (a*b)/a == b && (a != -1 || b != math.MinInt64)
}

// corners applies an operation that is monotonic in each operand. It reports
// whether all the results fit the type.
func corners(t ir.Type, x, y interval, op func(a, b int64) (int64, bool)) (interval, bool) {
	r := noValues
	for _, pair := range [4][2]int64{{x.lo, y.lo}, {x.lo, y.hi}, {x.hi, y.lo}, {x.hi, y.hi}} {
		n, ok := op(pair[0], pair[1])
		if !ok {
			return fullRange(t), false
		}
		r = r.union(interval{n, n})
	}
	if !r.within(fullRange(t)) {
		return fullRange(t), false
	}
	return r, true
}

// shift adds c to each number in r, and reports whether none wraps.
func (r interval) shift(t ir.Type, c int64) (interval, bool) {
	if r.empty() {
		return r, true
	}
	return corners(t, r, interval{c, c}, add64)
}

// resultRange bounds the result of v, given the intervals of its first and last arguments.
func resultRange(v *ir.Value, x, y interval) interval {
	whole := fullRange(v.Type)
	apply := func(y interval, op func(a, b int64) (int64, bool)) interval {
		r, _ := corners(v.Type, x, y, op)
		return r
	}
	natural := x.lo >= 0 && y.lo >= 0
	switch v.Op {
	case ir.Add:
		return apply(y, add64)
	case ir.Sub:
		return apply(y, sub64)
	case ir.Mul, ir.MulWideS:
		return apply(y, mul64)
	case ir.DivS, ir.DivU, ir.RemS, ir.RemU:
		return divisionRange(v, x, y)
	case ir.And, ir.Or, ir.Xor:
		return logicRange(v, x, y)
	case ir.Shl:
		if y.within(interval{0, 62}) {
			return apply(interval{1 << y.lo, 1 << y.hi}, mul64)
		}
	case ir.ShrS, ir.ShrU:
		if y.lo < 0 {
			y = interval{0, 64}
		}
		if v.Op == ir.ShrS || x.lo >= 0 {
			return apply(y, func(a, b int64) (int64, bool) { return a >> b, true })
		}
		if y.lo > 0 {
			return interval{0, whole.hi >> (y.lo - 1)}
		}
	case ir.MinS, ir.MinU:
		switch {
		case v.Op == ir.MinS || natural:
			return interval{min(x.lo, y.lo), min(x.hi, y.hi)}
		case y.lo >= 0:
			return interval{0, y.hi}
		}
	case ir.MaxS, ir.MaxU:
		if v.Op == ir.MaxS || natural {
			return interval{max(x.lo, y.lo), max(x.hi, y.hi)}
		}
	case ir.Not:
		return interval{1 - x.hi, 1 - x.lo}
	case ir.ExtS:
		return x
	case ir.ExtU:
		if x.lo < 0 {
			return uint32Range
		}
		return x
	case ir.Ext8:
		return keepWithin(x, interval{math.MinInt8, math.MaxInt8})
	case ir.Ext16:
		return keepWithin(x, interval{math.MinInt16, math.MaxInt16})
	case ir.Trunc:
		return keepWithin(x, int32Range)
	case ir.OnesCount, ir.LeadingZeros:
		return interval{0, int64(v.Args[0].Type.Bits())}
	}
	return whole
}

func keepWithin(x, bounds interval) interval {
	if x.within(bounds) {
		return x
	}
	return bounds
}

func divisionRange(v *ir.Value, x, y interval) interval {
	signed := v.Op == ir.DivS || v.Op == ir.RemS
	switch {
	case y.lo <= 0:
	case v.Op == ir.RemS && x.lo < 0:
		return interval{max(x.lo, 1-y.hi), min(max(x.hi, 0), y.hi-1)}
	case v.Op == ir.RemU && x.lo < 0:
		return interval{0, y.hi - 1}
	case v.Op == ir.RemS || v.Op == ir.RemU:
		return interval{0, min(x.hi, y.hi-1)}
	case signed || x.lo >= 0:
		r, _ := corners(v.Type, x, y, func(a, b int64) (int64, bool) { return a / b, true })
		return r
	case y.lo > 1:
		return interval{0, fullRange(v.Type).hi}
	}
	return fullRange(v.Type)
}

func logicRange(v *ir.Value, x, y interval) interval {
	switch {
	case v.Type == ir.Bool && v.Op == ir.And:
		return interval{x.lo & y.lo, x.hi & y.hi}
	case v.Op == ir.And && x.lo >= 0 && y.lo >= 0:
		return interval{0, min(x.hi, y.hi)}
	case v.Op == ir.And && x.lo >= 0:
		return interval{0, x.hi}
	case v.Op == ir.And && y.lo >= 0:
		return interval{0, y.hi}
	case x.lo < 0 || y.lo < 0:
		return fullRange(v.Type)
	}
	ones := int64(uint64(1)<<bits.Len64(uint64(x.hi|y.hi)) - 1)
	if v.Op == ir.Or {
		return interval{max(x.lo, y.lo), ones}
	}
	return interval{0, ones}
}

// refine narrows the intervals of x and y, given that "x op y" is true.
func refine(op ir.Op, x, y interval) (interval, interval) {
	if x.empty() || y.empty() {
		return noValues, noValues
	}
	if op == ir.LtU || op == ir.LeU {
		if y.lo < 0 {
			return x, y
		}
		x = x.intersect(naturals)
	}
	switch op {
	case ir.Eq:
		return x.intersect(y), x.intersect(y)
	case ir.Ne:
		return x.without(y), y.without(x)
	case ir.LeS, ir.LeU:
		return x.intersect(interval{x.lo, y.hi}), y.intersect(interval{x.lo, y.hi})
	}
	if x.lo >= y.hi {
		return noValues, noValues
	}
	return x.intersect(interval{x.lo, y.hi - 1}), y.intersect(interval{x.lo + 1, y.hi})
}

// without takes s off the end of r, if s is a single number.
func (r interval) without(s interval) interval {
	switch {
	case s.lo != s.hi:
	case r == s:
		return noValues
	case r.lo == s.lo:
		r.lo++
	case r.hi == s.lo:
		r.hi--
	}
	return r
}
