package opt

// This file finds loops, and recognises those that count.

import (
	"maps"
	"slices"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// A loop is entered only from its preheader, and repeats only from its latch.
// Both of these just jump to its header.
type loop struct {
	header, preheader, latch *ir.Block
	blocks                   []*ir.Block // in reverse postorder
	inside                   map[*ir.Block]bool
	hasInner                 bool
}

// findLoops gives every loop a preheader and a latch, and returns the loops with
// inner ones first. Other cycles, which only goto can make, are left alone.
func findLoops(f *ir.Func) ([]*loop, *ir.Dominators) {
	dom := f.Dominators()
	var loops []*loop
	type edges struct{ entering, back []*ir.Block }
	var found []edges
	for _, b := range slices.Backward(f.Blocks) {
		var e edges
		for _, p := range b.Preds {
			if dom.Dominates(b, p) {
				e.back = append(e.back, p)
			} else {
				e.entering = append(e.entering, p)
			}
		}
		if len(e.back) > 0 {
			loops, found = append(loops, &loop{header: b}), append(found, e)
		}
	}
	if len(loops) == 0 {
		return nil, dom
	}
	for i, l := range loops {
		l.preheader, l.latch = funnel(f, found[i].entering, l.header), funnel(f, found[i].back, l.header)
	}
	removeTrivialPhis(f)
	f.Resolve()

	dom = f.Dominators()
	for _, l := range loops {
		l.inside = map[*ir.Block]bool{l.header: true}
		for pending := []*ir.Block{l.latch}; len(pending) > 0; pending = pending[1:] {
			if b := pending[0]; !l.inside[b] {
				l.inside[b] = true
				l.hasInner = l.hasInner || dom.EntersCycle(b)
				pending = append(pending, b.Preds...)
			}
		}
		l.blocks = slices.SortedFunc(maps.Keys(l.inside), dom.CompareOrder)
	}
	return loops, dom
}

// funnel sends the edges from preds to b through one new block, and returns it.
func funnel(f *ir.Func, preds []*ir.Block, b *ir.Block) *ir.Block {
	if len(preds) == 1 {
		return f.SplitEdge(preds[0], b)
	}
	joint := f.NewBlock()
	joint.Pos = preds[0].Pos
	for _, phi := range b.Phis {
		f.NewPhi(joint, phi.Type, phi.Pos)
	}
	for _, p := range preds {
		p.Redirect(b, joint, b.PhiArgs(p)...)
	}
	joint.AddSucc(b, joint.Phis...)
	return joint
}

func (l *loop) invariant(v *ir.Value) bool { return !l.inside[v.Block] }

func (l *loop) cost() (n int) {
	for _, b := range l.blocks {
		n += cost(b.Values)
	}
	return n + 1
}

func (l *loop) contains(match func(*ir.Value) bool) bool {
	return slices.ContainsFunc(l.blocks, func(b *ir.Block) bool { return slices.ContainsFunc(b.Values, match) })
}

// A loopTest is a branch that every iteration reaches, and that can leave the loop.
type loopTest struct {
	block *ir.Block
	stay  int64 // the value of the condition that stays in the loop
}

func (l *loop) tests(dom *ir.Dominators) (tests []loopTest) {
	for _, b := range l.blocks {
		if b.Cond == nil || !dom.Dominates(b, l.latch) {
			continue
		}
		if !l.inside[b.Succs[0]] {
			tests = append(tests, loopTest{b, 0})
		} else if !l.inside[b.Succs[1]] {
			tests = append(tests, loopTest{b, 1})
		}
	}
	return tests
}

// A counter is a phi that grows by a step, while phi+offset < limit+slack.
type counter struct {
	loopTest
	phi, start, step, limit *ir.Value // all but phi are invariant
	index                   int       // of phi in the header
	offset, slack           int64
}

// findCounter returns a counter that can end the loop, or nil.
func (l *loop) findCounter(dom *ir.Dominators) *counter {
	for _, test := range l.tests(dom) {
		cond := test.block.Cond
		if cond.Op != ir.LtS && cond.Op != ir.LeS {
			continue
		}
		op, x, limit := cond.Op, cond.Args[0], cond.Args[1]
		if test.stay == 0 {
			op, x, limit = ir.Negate(op, x, limit)
		}
		phi, offset := x.SplitOffset()
		i := slices.Index(l.header.Phis, phi)
		if i < 0 || !l.invariant(limit) || offset < -maxOffset || offset > maxOffset {
			continue
		}
		next := l.header.PhiArgs(l.latch)[i]
		side := slices.Index(next.Args, phi)
		if next.Op != ir.Add || side < 0 || !l.invariant(next.Args[1-side]) {
			continue
		}
		c := &counter{test, phi, l.header.PhiArgs(l.preheader)[i], next.Args[1-side], limit, i, offset, 0}
		if op == ir.LeS {
			c.slack = 1
		}
		return c
	}
	return nil
}
