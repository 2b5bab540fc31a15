package opt

// Partial unrolling and check hoisting. An innermost counting loop gets a main
// loop in front of it, which does several iterations for one test of the counter.
// The original does the iterations that are left over.
//
// A check on an index that moves steadily with the counter is left out of the main
// loop, which is entered only if the check holds for the first and the last value
// of the counter. Otherwise the original does all the work, and panics at the
// iteration where Go would.

import (
	"math"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

const maxVersionedCost = 3000

// A mainLoop is the plan for one loop.
type mainLoop struct {
	*loop
	*counter
	factor   int
	testLast bool        // the counter is tested at the end of an iteration
	even     bool        // the number of iterations is known to be a multiple of factor
	checks   []*ir.Value // to hoist
}

func unrollPartially(f *ir.Func) bool {
	splitCriticalEdges(f)
	loops, dom := findLoops(f)
	if len(loops) == 0 {
		return false
	}
	ranges := analyzeRanges(f, dom)
	var plans []*mainLoop
	room := maxFunctionSize - f.Size()
	for _, l := range loops {
		if m := planMainLoop(l, dom, ranges); m != nil && m.factor*l.cost() <= room {
			plans, room = append(plans, m), room-m.factor*l.cost()
		}
	}
	var regions []*region
	for _, m := range plans {
		regions = append(regions, m.build(f))
	}
	repair(f, regions)
	return len(plans) > 0
}

func planMainLoop(l *loop, dom *ir.Dominators, ranges *rangeAnalysis) *mainLoop {
	if l.hasInner || l.contains((*ir.Value).IsAligned) || l.contains(isSlow) {
		return nil
	}
	c := l.findCounter(dom)
	if c == nil {
		return nil
	}
	before := func(v *ir.Value) interval { return ranges.atEnd(v, l.preheader) }
	start, step, limit := before(c.start), before(c.step), before(c.limit)
	whole := fullRange(c.phi.Type)
	if start.empty() || !step.within(interval{1, whole.hi / 16}) || !limit.within(interval{whole.lo, whole.hi - c.slack}) {
		return nil
	}
	m := &mainLoop{loop: l, counter: c, factor: 1}
	m.testLast = leadsStraightTo(c.block.Succs[1-c.stay], l.header)
	switch cost := l.cost(); {
	case cost > maxVersionedCost:
		return nil
	case l.contains((*ir.Value).IsConvergent): // threads that had parted would be slow to meet
	case cost <= 64:
		m.factor = 4
	case cost <= 128:
		m.factor = 2
	}
	if start.within(int32Range) && limit.within(int32Range) && step.within(int32Range) {
		trips := (limit.hi + c.slack - start.lo - c.offset + step.lo - 1) / step.lo
		if m.testLast {
			trips++
		}
		exact := c.start.IsConst() && c.step.IsConst() && c.limit.IsConst() && trips > 0 && limit.hi+c.slack+step.hi <= whole.hi
		for exact && m.factor >= 4 && m.factor < 16 && trips%int64(2*m.factor) == 0 && l.cost() <= 32 {
			m.factor *= 2
		}
		if trips < int64(m.factor) {
			return nil
		}
		m.even = exact && trips%int64(m.factor) == 0 && c.start.Int+c.offset >= whole.lo
	}
	if c.phi.Type == ir.I64 {
		m.findChecks(dom, before, start.magnitude()+limit.magnitude()+step.magnitude()+math.Abs(float64(c.offset))+1)
	}
	if m.factor == 1 && len(m.checks) == 0 {
		return nil
	}
	return m
}

// isSlow reports whether v takes so long that unrolling around it gains nothing.
func isSlow(v *ir.Value) bool { return v.Op == ir.Print || v.Op == ir.Panicked }

// leadsStraightTo reports whether only empty blocks lie between b and target.
func leadsStraightTo(b, target *ir.Block) bool {
	for b != target && len(b.Values) == 0 && len(b.Succs) == 1 {
		b = b.Succs[0]
	}
	return b == target
}

// findChecks finds the checks that can be hoisted. The counter moves by at most span.
//
// If an index is within bounds at both ends, and changes by much less than 2^64
// between them, then it has not wrapped, and is within bounds all the way.
func (m *mainLoop) findChecks(dom *ir.Dominators, before func(*ir.Value) interval, span float64) {
	const far = 1 << 62
	for _, b := range m.blocks {
		for _, v := range b.Values {
			if v.Op != ir.Check || !dom.Dominates(b, m.latch) || !m.testLast && dom.Dominates(b, m.block) {
				continue
			}
			cond := v.Args[0]
			if m.invariant(cond) || (cond.Op == ir.LtU || cond.Op == ir.LeU) && cond.Args[1].Type == ir.I64 &&
				m.invariant(cond.Args[1]) && before(cond.Args[1]).within(interval{0, far}) &&
				span < far && m.slope(cond.Args[0], before, 8)*span < far {
				m.checks = append(m.checks, v)
			}
		}
	}
}

// slope bounds how much v changes when the counter does by 1. It is infinite
// unless v is a linear function of the counter.
func (m *mainLoop) slope(v *ir.Value, before func(*ir.Value) interval, depth int) float64 {
	switch {
	case v == m.phi:
		return 1
	case m.invariant(v):
		return 0
	case depth == 0:
	case v.Op == ir.Add || v.Op == ir.Sub:
		return m.slope(v.Args[0], before, depth-1) + m.slope(v.Args[1], before, depth-1)
	case v.Op == ir.Mul:
		for i, factor := range v.Args {
			if m.invariant(factor) {
				return (1 + before(factor).magnitude()) * m.slope(v.Args[1-i], before, depth-1)
			}
		}
	}
	return math.Inf(1)
}

// substitute computes v for one value of the counter.
func (m *mainLoop) substitute(b *ir.Builder, v, count *ir.Value) *ir.Value {
	switch {
	case v == m.phi:
		return count
	case m.invariant(v):
		return v
	}
	return b.Op(v.Op, v.Type, m.substitute(b, v.Args[0], count), m.substitute(b, v.Args[1], count))
}

// checksHold computes whether the hoisted checks hold in all iterations.
func (m *mainLoop) checksHold(b *ir.Builder) *ir.Value {
	last := b.WithConst(ir.Add, m.limit, m.slack-1-m.offset)
	if m.testLast {
		last = b.Binary(ir.Add, last, m.step)
	}
	if m.step.IsConst() { // round down to a value that the counter takes
		steps := b.Binary(ir.DivS, b.Binary(ir.Sub, last, m.start), m.step)
		last = b.Binary(ir.Add, m.start, b.Binary(ir.Mul, steps, m.step))
	}
	all := b.ConstBool(true)
	for _, check := range m.checks {
		for _, count := range []*ir.Value{m.start, last} {
			all = b.Binary(ir.And, all, m.substitute(b, check.Args[0], count))
		}
	}
	return all
}

func (m *mainLoop) build(f *ir.Func) *region {
	b := f.At(m.preheader, m.block.Pos)

	// The main loop runs while the tests that it leaves out would all pass. It keeps
	// the one that ends its last iteration, or that begins its first if it is even.
	kept, skipped := -1, m.factor
	if m.testLast {
		kept, skipped = m.factor-1, m.factor-1
	} else if m.even {
		kept = 0
	}
	mayRun := func(*ir.Value) *ir.Value { return f.ConstBool(true) }
	if skipped > 0 && !m.even {
		ahead := b.WithConst(ir.Mul, m.step, int64(skipped-1))
		least := b.WithConst(ir.Add, ahead, fullRange(m.phi.Type).lo) // below this, subtracting would wrap
		limit := b.Binary(ir.Sub, b.Binary(ir.MaxS, b.WithConst(ir.Add, m.limit, m.slack), least), ahead)
		mayRun = func(count *ir.Value) *ir.Value { return b.Compare(ir.LtS, b.WithConst(ir.Add, count, m.offset), limit) }
	}

	head := f.NewBlock()
	for _, phi := range m.header.Phis {
		f.NewPhi(head, phi.Type, phi.Pos)
	}
	choose := func(cond *ir.Value, phis []*ir.Value) {
		b.Block.Cond, b.Block.Pos = cond, b.Pos
		b.Block.AddSucc(head, phis...)
		b.Block.AddSucc(m.header, phis...)
	}
	phis := m.header.PhiArgs(m.preheader)
	m.preheader.RemoveSucc(m.header)
	choose(b.Binary(ir.And, mayRun(m.start), m.checksHold(b)), phis)

	r := newRegion(f, m.blocks)
	last, phis := head, head.Phis
	for i := range m.factor {
		c := r.copy()
		last.AddSucc(c.block(m.header), phis...)
		for _, check := range m.checks {
			known := c.value(check)
			known.Op, known.Args, known.Aux = ir.Assume, known.Args[:1], nil
		}
		if b.Block = c.block(m.block); i != kept {
			passed := b.Block.Cond
			if m.stay == 0 {
				passed = b.Not(passed)
			}
			b.Emit(ir.Assume, ir.Void, 0, nil, passed)
			b.Block.Cond = f.Const(ir.Bool, m.stay)
		}
		last, phis = c.block(m.latch), c.all(m.header.PhiArgs(m.latch))
	}
	b.Block = last
	choose(mayRun(phis[m.index]), phis)
	for _, block := range m.blocks {
		block.Cold = m.factor == 1 || m.even
	}
	return r
}
