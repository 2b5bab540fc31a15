package opt

// Jump threading: when the way by which a small block is entered decides its
// branch, that edge gets its own copy of the block. This is what reduces
// range-over-func, and functions that return a bool, to plain loops and branches.

import (
	"slices"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

func threadJumps(f *ir.Func) bool {
	const largest = 6
	dom := f.Dominators()
	blocks := slices.DeleteFunc(slices.Clone(f.Blocks), func(b *ir.Block) bool {
		return b.Cond == nil || len(b.Phis) == 0 || len(b.Values) > largest || !every(b.Values, speculable) || dom.EntersCycle(b)
	})
	var regions []*region
	for _, b := range blocks {
		r := newRegion(f, []*ir.Block{b})
		for _, p := range slices.Clone(b.Preds) {
			args := b.PhiArgs(p)
			if newEvaluator(f, b, args).evaluate(b.Cond) != nil {
				p.Redirect(b, r.copy().block(b), args...)
			}
		}
		if len(r.copies) > 0 {
			regions = append(regions, r)
		}
	}
	repair(f, regions)
	return len(regions) > 0
}

// An evaluator finds the constants that follow from the values of a block's phis.
type evaluator struct {
	f     *ir.Func
	known map[*ir.Value]*ir.Value // nil for what is not constant
}

func newEvaluator(f *ir.Func, b *ir.Block, phis []*ir.Value) evaluator {
	e := evaluator{f, map[*ir.Value]*ir.Value{}}
	for i, v := range phis {
		if v != nil && v.IsConst() {
			e.known[b.Phis[i]] = v
		}
	}
	return e
}

// evaluate returns the constant that v is, or nil.
func (e evaluator) evaluate(v *ir.Value) *ir.Value {
	if c, ok := e.known[v]; ok || !v.Op.IsArithmetic() && !v.IsConst() {
		return c
	}
	if v.IsConst() {
		return v
	}
	e.known[v] = nil
	args := make([]*ir.Value, len(v.Args))
	for i, a := range v.Args {
		if args[i] = e.evaluate(a); args[i] == nil {
			return nil
		}
	}
	e.known[v] = e.f.Fold(v.Op, v.Type, args...)
	return e.known[v]
}
