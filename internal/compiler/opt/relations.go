package opt

// This file extends range analysis to the order of two values, such as an index
// and a length, of which intervals say too little.

import (
	"slices"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

func (a *rangeAnalysis) relate(fc *fact) {
	if base, _ := splitSmallOffset(fc.x); !base.IsConst() {
		a.relations[base.ID] = append(a.relations[base.ID], fc)
	}
}

// relatePhis finds what holds of a loop's phi in every iteration: that it is below
// a limit because each of its arguments is, or below its start because it falls.
func (a *rangeAnalysis) relatePhis() {
	for _, b := range a.dom.Preorder {
		back := slices.IndexFunc(b.Preds, func(p *ir.Block) bool { return a.dom.Dominates(b, p) })
		if back < 0 || len(b.Preds) != 2 {
			continue
		}
		always := a.dominated(b, a.span[b.ID].from)
		entering, repeating := a.span[b.Preds[1-back].ID].to, a.span[b.Preds[back].ID].to
		for _, phi := range b.Phis {
			if !phi.Type.IsInt() {
				continue
			}
			start, next := phi.Args[1-back], phi.Args[back]
			if base, step := a.exactOffset(next, repeating); base == phi && step < 0 {
				a.relate(&fact{scope: always, op: ir.LeS, x: phi, y: start})
			}
			base, _ := splitSmallOffset(next)
			for _, fc := range a.relations[base.ID] {
				invariant := fc.y.Block == nil || fc.y.Block != b && a.dom.Dominates(fc.y.Block, b)
				if fc.x == next && fc.op == ir.LtS && fc.covers(repeating) && invariant && a.atMost(start, fc.y, -1, entering, 2) {
					a.relate(&fact{scope: always, op: ir.LtS, x: phi, y: fc.y})
				}
			}
		}
	}
}

// exactOffset writes v as base plus a constant, if that addition does not wrap.
func (a *rangeAnalysis) exactOffset(v *ir.Value, point int) (base *ir.Value, offset int64) {
	if base, offset = splitSmallOffset(v); base != v {
		if _, exact := a.at(base, point).shift(v.Type, offset); exact {
			return base, offset
		}
	}
	return v, 0
}

// atMost reports whether x <= y+slack at a point, in arithmetic that does not wrap.
// It follows a chain of at most depth facts.
func (a *rangeAnalysis) atMost(x, y *ir.Value, slack int64, point, depth int) bool {
	xRange, yRange := a.at(x, point), a.at(y, point)
	if xRange.empty() || yRange.empty() {
		return true // the point is not reached
	}
	if least, ok := add64(yRange.lo, slack); ok && xRange.hi <= least {
		return true
	}
	xBase, xOffset := a.exactOffset(x, point)
	yBase, yOffset := a.exactOffset(y, point)
	if xBase == yBase {
		return xOffset <= yOffset+slack
	}
	if depth == 0 || xBase.IsConst() {
		return false
	}
	slack -= xOffset
	switch xBase.Op {
	case ir.MinS:
		if a.atMost(xBase.Args[0], y, slack, point, depth-1) || a.atMost(xBase.Args[1], y, slack, point, depth-1) {
			return true
		}
	case ir.RemS, ir.RemU:
		if divisor := xBase.Args[1]; a.at(divisor, point).lo > 0 && a.atMost(divisor, y, slack+1, point, depth-1) {
			return true
		}
	}

	const mostTried = 6
	tried := 0
	key, _ := splitSmallOffset(xBase)
	for _, fc := range slices.Backward(a.relations[key.ID]) {
		if !fc.covers(point) {
			continue
		}
		if tried++; tried > mostTried {
			break
		}
		base, offset := a.exactOffset(fc.x, point)
		if base != xBase || (fc.op == ir.LtU || fc.op == ir.LeU) && a.at(fc.y, point).lo < 0 {
			continue
		}
		if fc.op == ir.LtS || fc.op == ir.LtU {
			offset++
		}
		if a.atMost(fc.y, y, slack+offset, point, depth-1) { // xBase+offset <= fc.y
			return true
		}
	}
	return false
}

// holds reports whether "x op y" is known to be true at a point.
func (a *rangeAnalysis) holds(op ir.Op, x, y *ir.Value, point int) bool {
	const depth = 3
	switch op {
	case ir.Eq:
		return a.atMost(x, y, 0, point, 1) && a.atMost(y, x, 0, point, 1)
	case ir.Ne:
		return a.atMost(x, y, -1, point, 1) || a.atMost(y, x, -1, point, 1)
	case ir.LtS:
		return a.atMost(x, y, -1, point, depth)
	case ir.LeS:
		return a.atMost(x, y, 0, point, depth)
	case ir.LtU:
		return a.at(x, point).lo >= 0 && a.atMost(x, y, -1, point, depth)
	}
	return a.at(x, point).lo >= 0 && a.atMost(x, y, 0, point, depth)
}

// decide returns the constant that a Bool is known to be at a point, or nil.
func (a *rangeAnalysis) decide(cond *ir.Value, point int) *ir.Value {
	r := a.at(cond, point)
	switch {
	case r.empty():
	case r.lo == r.hi:
		return a.f.Const(ir.Bool, r.lo)
	case cond.Op.IsCompare() && cond.Args[0].Type.IsInt():
		if a.holds(cond.Op, cond.Args[0], cond.Args[1], point) {
			return a.f.ConstBool(true)
		}
		if op, x, y := ir.Negate(cond.Op, cond.Args[0], cond.Args[1]); a.holds(op, x, y, point) {
			return a.f.ConstBool(false)
		}
	}
	return nil
}
