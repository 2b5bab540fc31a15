package opt

// Loop-invariant code motion: arithmetic that gives the same result in every
// iteration moves in front of the loop. Sums are regrouped to make more of it. So
// do the checks and loads that begin a loop, as in "for j < starts[row+1]".

import (
	"slices"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

func hoistInvariants(f *ir.Func) (changed bool) {
	loops, dom := findLoops(f)
	uses := f.UseCounts()
	for _, l := range loops {
		readOnly := !l.contains(func(v *ir.Value) bool { return v.HasEffect() && v.Op != ir.Check && v.Op != ir.Assume })
		for _, b := range l.blocks {
			always := dom.Dominates(b, l.latch)
			leading := b == l.header // no effect comes before this in the loop
			b.Values = slices.DeleteFunc(b.Values, func(v *ir.Value) bool {
				changed = regroup(f, l, v, uses) || changed
				movable := speculable(v) && (always || !v.Type.IsFloat()) || leading && (v.Op == ir.Check || v.Op == ir.Load && readOnly)
				if !movable || !every(v.Args, l.invariant) {
					leading = leading && !v.HasEffect()
					return false
				}
				l.preheader.Append(v)
				changed = true
				return true
			})
		}
	}
	return changed
}

// regroup rewrites (x + a) + b as x + (a + b), if a and b are invariant.
func regroup(f *ir.Func, l *loop, v *ir.Value, uses []int) bool {
	split := func(sum *ir.Value) (varying, invariant *ir.Value) {
		if sum.Op != ir.Add || sum.Args[1].IsConst() || l.invariant(sum.Args[0]) == l.invariant(sum.Args[1]) {
			return nil, nil
		}
		if l.invariant(sum.Args[0]) {
			return sum.Args[1], sum.Args[0]
		}
		return sum.Args[0], sum.Args[1]
	}
	inner, b := split(v)
	if inner == nil || inner.ID >= len(uses) || uses[inner.ID] > 1 {
		return false
	}
	x, a := split(inner)
	if x == nil {
		return false
	}
	v.Args[0], v.Args[1] = x, f.At(l.preheader, v.Pos).Binary(ir.Add, a, b)
	return true
}
