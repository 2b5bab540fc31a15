package opt

// Dead code elimination: removes the values that no effect or branch depends on.

import "github.com/purecuda/purecuda/internal/compiler/ir"

func removeDeadCode(f *ir.Func) {
	live := make([]bool, f.NumValues())
	var pending []*ir.Value
	mark := func(v *ir.Value) {
		if !live[v.ID] {
			live[v.ID] = true
			pending = append(pending, v)
		}
	}
	for _, b := range f.Blocks {
		for _, v := range b.Values {
			if v.HasEffect() && !saysNothing(v) {
				mark(v)
			}
		}
		if b.Cond != nil {
			mark(b.Cond)
		}
	}
	for len(pending) > 0 {
		v := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		for _, a := range v.Args {
			mark(a)
		}
	}
	// A tuple keeps all its results, so that a later use finds them beside it.
	f.Remove(func(v *ir.Value) bool { return !live[v.ID] && (v.Op != ir.Result || !live[v.Args[0].ID]) })
}

func saysNothing(v *ir.Value) bool {
	return v.Op == ir.Check && v.Args[0].Is(1) || v.Op == ir.Assume && v.Args[0].IsConst()
}
