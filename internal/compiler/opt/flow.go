package opt

// Control flow simplification: decides constant branches, removes empty and
// unreachable blocks, joins straight lines, and turns a branch to a panic into a check.

import (
	"slices"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

func simplifyFlow(f *ir.Func) (changed bool) {
	for _, b := range f.Blocks {
		changed = decideBranch(b) || changed
	}
	f.Order()
	for _, b := range slices.Backward(f.Blocks[1:]) {
		changed = bypassIfEmpty(b) || changed
	}
	f.Order()
	for _, b := range f.Blocks {
		changed = branchToCheck(f, b) || changed
	}
	f.Order()
	for _, b := range f.Blocks {
		for len(b.Succs) == 1 && len(b.Succs[0].Preds) == 1 {
			absorbSuccessor(b)
			changed = true
		}
	}
	f.Order()
	f.Resolve()
	return changed
}

func alwaysFails(v *ir.Value) bool { return v.Op == ir.Check && v.Args[0].Is(0) }

func decideBranch(b *ir.Block) (changed bool) {
	if i := slices.IndexFunc(b.Values, alwaysFails); i >= 0 && (i+1 < len(b.Values) || len(b.Succs) > 0) {
		b.Values = b.Values[:i+1]
		for len(b.Succs) > 0 {
			b.RemoveSucc(b.Succs[0])
		}
		return true
	}
	switch {
	case b.Cond == nil:
	case b.Cond.IsConst():
		b.RemoveSucc(b.Succs[b.Cond.Int])
		return true
	case b.Cond.Op == ir.Not:
		b.Cond = b.Cond.Args[0]
		slices.Reverse(b.Succs)
	}
	return false
}

func bypassIfEmpty(b *ir.Block) (changed bool) {
	if len(b.Phis)+len(b.Values) > 0 || len(b.Succs) != 1 || b.Succs[0] == b {
		return false
	}
	next := b.Succs[0]
	args := next.PhiArgs(b)
	for _, p := range slices.Clone(b.Preds) {
		switch {
		case next.PredIndex(p) < 0:
			p.Redirect(b, next, args...)
		case slices.Equal(args, next.PhiArgs(p)):
			p.RemoveSucc(b)
		default:
			continue
		}
		changed = true
	}
	if len(b.Preds) == 0 {
		b.RemoveSucc(next)
	}
	return changed
}

// branchToCheck rewrites "if c { panic }" at the end of b as a check.
func branchToCheck(f *ir.Func, b *ir.Block) bool {
	if b.Cond == nil {
		return false
	}
	for side, s := range b.Succs {
		n := len(s.Values) - 1
		if n < 0 || !alwaysFails(s.Values[n]) || len(s.Phis) > 0 {
			continue
		}
		if n > 0 && (len(s.Preds) > 1 || n > 8 || !every(s.Values[:n], speculable)) {
			continue
		}
		check := f.Clone(s.Values[n])
		if check.Args[0] = b.Cond; side == 0 {
			check.Args[0] = f.At(b, check.Pos).Not(b.Cond)
		}
		b.Append(s.Values[:n]...)
		b.Append(check)
		s.Values = s.Values[n:]
		b.RemoveSucc(s)
		return true
	}
	return false
}

func absorbSuccessor(b *ir.Block) {
	s := b.Succs[0]
	for _, phi := range s.Phis {
		phi.ReplaceWith(phi.Args[0])
	}
	b.Append(s.Values...)
	b.Cold = b.Cold && s.Cold
	b.TakeSuccs(s)
	s.Phis, s.Values, s.Preds = nil, nil, nil
}
