package opt

// Full unrolling: a loop with a small, known number of iterations becomes that
// many copies of its body. The copies are put in front of the loop with their
// tests intact, which is right whatever the count, and folding removes the rest.

import (
	"slices"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

const (
	maxTrips        = 64
	maxBoundedTrips = 8    // when only the most is known
	maxUnrolledCost = 2000 // of all the copies of a loop
	maxArrayCost    = 8000 // the same, when it may free a local array from memory
	maxFunctionSize = 40_000
)

type unroller struct {
	done map[*ir.Block]bool // headers
}

func newUnroller() *unroller { return &unroller{done: map[*ir.Block]bool{}} }

func (u *unroller) unrollFully(f *ir.Func) bool {
	splitCriticalEdges(f)
	loops, dom := findLoops(f)
	if len(loops) == 0 {
		return false
	}
	ranges := analyzeRanges(f, dom)
	room := maxFunctionSize - f.Size()
	var chosen []*loop
	copies := map[*ir.Block]int{} // by header
	for _, l := range loops {
		if u.done[l.header] || slices.ContainsFunc(l.blocks, func(b *ir.Block) bool { return copies[b] > 0 }) {
			continue
		}
		n, budget := l.exactTrips(f, dom), maxUnrolledCost
		if n == 0 {
			n, budget = l.mostTrips(dom, ranges), maxUnrolledCost/4
		}
		if l.contains(l.indexesLocalArray) {
			budget = maxArrayCost
		} else if l.hasInner {
			continue
		}
		if total := n * l.cost(); n > 0 && total <= min(budget, room) {
			chosen, copies[l.header], room = append(chosen, l), n, room-total
		}
	}
	var regions []*region
	for _, l := range chosen {
		u.done[l.header] = true
		regions = append(regions, peel(f, l, copies[l.header]))
	}
	repair(f, regions)
	return len(chosen) > 0
}

// indexesLocalArray reports whether v adds to the address of a local variable an
// offset that depends on the loop's own phis.
func (l *loop) indexesLocalArray(v *ir.Value) bool {
	var depends func(v *ir.Value, depth int) bool
	depends = func(v *ir.Value, depth int) bool {
		if v.Op == ir.Phi {
			return v.Block == l.header
		}
		return depth > 0 && v.Op.IsArithmetic() && slices.ContainsFunc(v.Args, func(a *ir.Value) bool { return depends(a, depth-1) })
	}
	return v.Op == ir.PtrAdd && v.Root().Op == ir.Alloc && depends(v.Args[1], 6)
}

// exactTrips runs the loop on the constants that it starts with. It returns how
// often the header is reached before a test must leave, or 0.
func (l *loop) exactTrips(f *ir.Func, dom *ir.Dominators) int {
	tests := l.tests(dom)
	phis := l.header.PhiArgs(l.preheader)
	for trips := 1; trips <= maxTrips+1; trips++ {
		e := newEvaluator(f, l.header, phis)
		for _, test := range tests {
			if c := e.evaluate(test.block.Cond); c != nil && c.Int != test.stay {
				return trips
			}
		}
		phis = l.header.PhiArgs(l.latch)
		for i, next := range phis {
			phis[i] = e.evaluate(next)
		}
	}
	return 0
}

// mostTrips is exactTrips for a loop such as "for i := tid; i < 1024; i += 256".
func (l *loop) mostTrips(dom *ir.Dominators, ranges *rangeAnalysis) int {
	c := l.findCounter(dom)
	if c == nil || !c.step.IsConst() || c.step.Int <= 0 || c.step.Int > maxOffset {
		return 0
	}
	start, limit := ranges.atEnd(c.start, l.preheader), ranges.atEnd(c.limit, l.preheader)
	if !start.within(int32Range) || !limit.within(int32Range) {
		return 0
	}
	passes := max(0, limit.hi+c.slack-start.lo-c.offset+c.step.Int-1) / c.step.Int
	if passes > maxBoundedTrips {
		return 0
	}
	return int(passes) + 1
}

// peel puts n copies of the loop's body in front of it.
func peel(f *ir.Func, l *loop, n int) *region {
	r := newRegion(f, l.blocks)
	last, phis := l.preheader, l.header.PhiArgs(l.preheader)
	last.RemoveSucc(l.header)
	for range n {
		c := r.copy()
		last.AddSucc(c.block(l.header), phis...)
		last, phis = c.block(l.latch), c.all(l.header.PhiArgs(l.latch))
	}
	last.AddSucc(l.header, phis...)
	return r
}
