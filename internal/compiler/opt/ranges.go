package opt

// Range analysis: finds an interval for each integer, and what branches and checks
// say about it in the code that they dominate.
//
// It numbers the points of the function along the dominator tree, so that the
// points where a fact holds are consecutive.

import (
	"math"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// A scope is the points from one to another.
type scope struct{ from, to int }

func (s scope) covers(point int) bool { return s.from <= point && point <= s.to }

// A bound is an interval that a value is in throughout a scope.
type bound struct {
	scope
	interval
}

// A fact says that "x op y" is true throughout a scope.
type fact struct {
	scope
	op     ir.Op
	x, y   *ir.Value
	bounds [2][2]*bound // on x and y, and on each without its constant offset
}

type rangeAnalysis struct {
	f         *ir.Func
	dom       *ir.Dominators
	point     []int      // of each value
	span      []scope    // of each block
	ranges    []interval // of each value, where it is defined
	bounds    [][]*bound // on each value, in order of their scopes
	facts     []*fact    // in order of their scopes
	relations [][]*fact  // those whose x is each value, plus a constant
}

// splitCriticalEdges gives a block to each edge from a branch to a phi, where what
// the branch says about the phi's argument can hold.
func splitCriticalEdges(f *ir.Func) {
	for _, b := range f.Blocks {
		for _, s := range b.Succs {
			if b.Cond != nil && len(s.Phis) > 0 {
				f.SplitEdge(b, s)
			}
		}
	}
}

func analyzeRanges(f *ir.Func, dom *ir.Dominators) *rangeAnalysis {
	f.ConstBool(false) // facts use these, and the tables below have no room for new values
	f.ConstBool(true)
	n := f.NumValues()
	a := &rangeAnalysis{
		f: f, dom: dom, point: make([]int, n), span: make([]scope, f.NumBlocks()),
		ranges: slices.Repeat([]interval{noValues}, n), bounds: make([][]*bound, n), relations: make([][]*fact, n),
	}
	a.numberPoints()
	a.collectFacts()
	// Grow the intervals from nothing until they hold. Then shrink what grew too far.
	for round := 0; a.sweep(round, true); {
		round++
	}
	for round := 0; round < 3 && a.sweep(0, false); {
		round++
	}
	a.relatePhis()
	return a
}

func (a *rangeAnalysis) numberPoints() {
	point := 0
	for _, b := range a.dom.Preorder {
		a.span[b.ID].from = point
		for v := range b.All {
			point++
			a.point[v.ID] = point
		}
		a.span[b.ID].to = point + 1
		point += 2
	}
}

// dominated returns the scope from a point in b to the end of what b dominates.
func (a *rangeAnalysis) dominated(b *ir.Block, from int) scope {
	return scope{from, a.span[a.dom.LastDominated(b).ID].to}
}

func (a *rangeAnalysis) collectFacts() {
	for _, b := range a.dom.Preorder {
		if len(b.Preds) == 1 && b.Preds[0].Cond != nil {
			a.addCondition(a.dominated(b, a.span[b.ID].from), b.Preds[0].Cond, b.Preds[0].Succs[0] == b, 4)
		}
		for _, v := range b.Values {
			if v.Op == ir.Check || v.Op == ir.Assume {
				a.addCondition(a.dominated(b, a.point[v.ID]+1), v.Args[0], true, 4)
			}
		}
	}
}

func (a *rangeAnalysis) addCondition(s scope, cond *ir.Value, truth bool, depth int) {
	a.addFact(s, ir.Eq, cond, a.f.ConstBool(truth))
	switch {
	case depth == 0:
	case cond.Op == ir.Not:
		a.addCondition(s, cond.Args[0], !truth, depth-1)
	case cond.Op == ir.And && truth, cond.Op == ir.Or && !truth:
		a.addCondition(s, cond.Args[0], truth, depth-1)
		a.addCondition(s, cond.Args[1], truth, depth-1)
	case cond.Op.IsCompare() && cond.Args[0].Type.IsInt():
		op, x, y := cond.Op, cond.Args[0], cond.Args[1]
		if !truth {
			op, x, y = ir.Negate(op, x, y)
		}
		a.addFact(s, op, x, y)
	}
}

func (a *rangeAnalysis) addFact(s scope, op ir.Op, x, y *ir.Value) {
	fc := &fact{scope: s, op: op, x: x, y: y}
	for side, v := range []*ir.Value{x, y} {
		base, _ := splitSmallOffset(v)
		for k, w := range []*ir.Value{v, base} {
			if !w.IsConst() && (k == 0 || base != v) {
				fc.bounds[side][k] = &bound{s, int64Range}
				a.bounds[w.ID] = append(a.bounds[w.ID], fc.bounds[side][k])
			}
		}
	}
	a.facts = append(a.facts, fc)
	if x.Type != ir.Bool && op != ir.Ne {
		a.relate(fc)
		if op == ir.Eq {
			a.relate(&fact{scope: s, op: op, x: y, y: x})
		}
	}
}

// apply works out the bounds that a fact gives, and reports whether they changed.
func (a *rangeAnalysis) apply(fc *fact) (changed bool) {
	var before [2][2]interval
	for side, pair := range fc.bounds {
		for k, b := range pair {
			if b != nil {
				before[side][k], b.to = b.interval, -1 // hidden, so that it is not derived from itself
			}
		}
	}
	x, y := refine(fc.op, a.at(fc.x, fc.from), a.at(fc.y, fc.from))
	for side, v := range []*ir.Value{fc.x, fc.y} {
		r := [2]interval{x, y}[side]
		if b := fc.bounds[side][0]; b != nil {
			b.interval = r
		}
		if b := fc.bounds[side][1]; b != nil {
			base, offset := splitSmallOffset(v)
			shifted, _ := r.shift(v.Type, -offset)
			b.interval = shifted.intersect(a.at(base, fc.from))
		}
	}
	for side, pair := range fc.bounds {
		for k, b := range pair {
			if b != nil {
				b.to, changed = fc.to, changed || b.interval != before[side][k]
			}
		}
	}
	return changed
}

// sweep computes every interval again, and reports whether any changed.
func (a *rangeAnalysis) sweep(round int, growing bool) (changed bool) {
	facts := a.facts
	applyUpTo := func(point int) {
		// Facts that begin together must not see each other's results from the last sweep.
		n := 0
		for ; n < len(facts) && facts[n].from <= point; n++ {
			facts[n].hide()
		}
		for _, fc := range facts[:n] {
			changed = a.apply(fc) || changed
		}
		facts = facts[n:]
	}
	for _, b := range a.dom.Preorder {
		for v := range b.All {
			if !v.Type.IsInt() && v.Type != ir.Bool {
				continue
			}
			applyUpTo(a.point[v.ID])
			old, r := a.ranges[v.ID], a.define(v)
			switch {
			case !growing:
				r = r.intersect(old)
			case v.Op == ir.Phi && a.dom.EntersCycle(b):
				r = widen(v.Type, old, r.union(old), round)
			case v.Op == ir.Phi:
				r = r.union(old)
			}
			a.ranges[v.ID], changed = r, changed || r != old
		}
		applyUpTo(a.span[b.ID].to)
	}
	return changed
}

func (fc *fact) hide() {
	for _, pair := range fc.bounds {
		for _, b := range pair {
			if b != nil {
				b.to = -1
			}
		}
	}
}

// widen moves a bound that is still growing to the next of a few thresholds.
func widen(t ir.Type, old, r interval, round int) interval {
	whole := fullRange(t)
	if old.empty() || t == ir.Bool {
		return r
	}
	if round > 40 && r != old {
		return whole
	}
	if r.lo < old.lo {
		thresholds := []int64{0, -1, whole.lo / 2, whole.lo}
		r.lo = thresholds[slices.IndexFunc(thresholds, func(n int64) bool { return n <= r.lo })]
	}
	if r.hi > old.hi {
		thresholds := []int64{whole.hi / 2, whole.hi - 1, whole.hi}
		r.hi = thresholds[slices.IndexFunc(thresholds, func(n int64) bool { return n >= r.hi })]
	}
	return r
}

// define returns the interval of v where it is computed.
func (a *rangeAnalysis) define(v *ir.Value) interval {
	point := a.point[v.ID]
	switch {
	case v.Op == ir.Phi:
		r := noValues
		for i, arg := range v.Args {
			if a.defined(arg) {
				r = r.union(a.atEnd(arg, v.Block.Preds[i]))
			}
		}
		return r
	case v.Op == ir.Load && v.Aux.(ir.Access).Size < 4:
		return interval{0, 1<<(8*v.Aux.(ir.Access).Size) - 1}
	case !v.Op.IsArithmetic():
		return fullRange(v.Type)
	}
	r := a.compute(v, point, lookDepth)
	if v.Op == ir.Sub && r.lo < 0 && r != fullRange(v.Type) && a.atMost(v.Args[1], v.Args[0], 0, point, 1) {
		r = r.intersect(naturals)
	}
	return r
}

// defined reports whether a sweep has reached v.
func (a *rangeAnalysis) defined(v *ir.Value) bool { return v.Block == nil || !a.ranges[v.ID].empty() }

// compute bounds an arithmetic value by what is known of its arguments at a point.
func (a *rangeAnalysis) compute(v *ir.Value, point, depth int) interval {
	first, last := v.Args[0], v.Args[len(v.Args)-1]
	if !first.Type.IsInt() && first.Type != ir.Bool || v.Op.IsCompare() {
		return fullRange(v.Type)
	}
	x, y := a.look(first, point, depth), a.look(last, point, depth)
	switch {
	case x.empty() || y.empty():
		return noValues
	case v.Op == ir.Select && x.hi == 0:
		return y
	case v.Op == ir.Select && x.lo == 1:
		return a.look(v.Args[1], point, depth)
	case v.Op == ir.Select:
		return y.union(a.look(v.Args[1], point, depth))
	case v.Op == ir.Mul && a.f.GridLimit != 0:
		return resultRange(v, x, y).intersect(a.gridRange(first, last))
	}
	return resultRange(v, x, y)
}

// gridRange bounds a block's number, or the number of blocks, times their size.
func (a *rangeAnalysis) gridRange(x, y *ir.Value) interval {
	name := func(v *ir.Value) string {
		if v.Op == ir.ExtU && v.Args[0].Op == ir.Input {
			return v.Args[0].Aux.(*ir.InputInfo).Name
		}
		return ""
	}
	for _, pair := range [][2]string{{name(x), name(y)}, {name(y), name(x)}} {
		if axis, ok := strings.CutPrefix(pair[0], "%ntid"); ok && (pair[1] == "%ctaid"+axis || pair[1] == "%nctaid"+axis) {
			return interval{0, a.f.GridLimit}
		}
	}
	return int64Range
}

// lookDepth is how far into an expression a later fact about its operands is seen.
const lookDepth = 2

// at returns the interval of v at a point that its definition dominates.
func (a *rangeAnalysis) at(v *ir.Value, point int) interval { return a.look(v, point, lookDepth) }

func (a *rangeAnalysis) atEnd(v *ir.Value, b *ir.Block) interval { return a.at(v, a.span[b.ID].to) }

func (a *rangeAnalysis) look(v *ir.Value, point, depth int) interval {
	r := fullRange(v.Type)
	switch {
	case v.IsConst():
		return interval{v.Int, v.Int}
	case v.Op == ir.Input && v.Aux.(*ir.InputInfo).Align == 0:
		r = r.intersect(interval{v.Aux.(*ir.InputInfo).Min, v.Aux.(*ir.InputInfo).Max})
	case v.Block != nil:
		r = a.ranges[v.ID]
	}
	bounds := a.bounds[v.ID]
	end, _ := slices.BinarySearchFunc(bounds, point+1, func(b *bound, point int) int { return b.from - point })
	for _, b := range slices.Backward(bounds[:end]) {
		if b.covers(point) {
			r = r.intersect(b.interval) // which includes the bounds before it
			break
		}
	}
	if depth > 0 && v.Op.IsArithmetic() {
		r = r.intersect(a.compute(v, point, depth-1))
	}
	return r
}

// maxOffset limits the constants that relations add, so that their sums cannot wrap.
const maxOffset = math.MaxInt32

func splitSmallOffset(v *ir.Value) (base *ir.Value, offset int64) {
	if base, offset = v.SplitOffset(); -maxOffset <= offset && offset <= maxOffset {
		return base, offset
	}
	return v, 0
}
