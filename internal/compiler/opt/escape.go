package opt

// Escape checking. A local variable that stays in memory has one place in the
// thread's frame, however often its declaration runs. That is wrong if a pointer
// to it is still in use when the declaration runs again: Go would use the heap.

import "github.com/purecuda/purecuda/internal/compiler/ir"

func checkEscapes(f *ir.Func) error {
	type use struct {
		by *ir.Value
		in *ir.Block
	}
	uses := map[*ir.Value][]use{}
	for v := range f.All {
		for i, a := range v.Args {
			if a.Type == ir.Ptr && v.Op == ir.Phi {
				uses[a] = append(uses[a], use{v, v.Block.Preds[i]})
			} else if a.Type == ir.Ptr {
				uses[a] = append(uses[a], use{v, v.Block})
			}
		}
	}
	dom := f.Dominators()
	for local := range f.All {
		if local.Op != ir.Alloc || !reaches(local.Block, local.Block, nil) {
			continue
		}
		seen := map[*ir.Value]bool{local: true}
		for pending := []*ir.Value{local}; len(pending) > 0; pending = pending[1:] {
			p := pending[0]
			// A pointer that is computed after the declaration is computed again after each.
			fresh := dom.Dominates(local.Block, p.Block) && (p.Block != local.Block || p.Op != ir.Phi)
			for _, u := range uses[p] {
				stored := u.by.Op == ir.Store && u.by.Args[1] == p || u.by.Op == ir.Atomic && u.by.Args[0] != p
				outlives := !fresh && (u.in == local.Block || local.Block == p.Block || u.in != p.Block && reaches(local.Block, u.in, p.Block))
				if stored || outlives {
					return ir.Errorf(local.Pos, "declare it before the loop, or keep an index in place of the pointer",
						"a pointer to %s may outlive the iteration that made it, which needs the heap, and a kernel has none",
						describeLocal(local))
				}
				if u.by.Type == ir.Ptr && u.by.Op != ir.Load && u.by.Op != ir.Atomic && !seen[u.by] {
					seen[u.by] = true
					pending = append(pending, u.by)
				}
			}
		}
	}
	return nil
}

func describeLocal(local *ir.Value) string {
	switch name := local.Aux.(*ir.Variable).Name; name {
	case "new", "complit", "slicelit", "makeslice", "varargs", "":
		return "this value"
	default:
		return "the variable " + name
	}
}

// reaches reports whether a path of at least one edge leads from a to b without entering avoid.
func reaches(a, b, avoid *ir.Block) bool {
	seen := map[*ir.Block]bool{avoid: true}
	for pending := []*ir.Block{a}; len(pending) > 0; pending = pending[1:] {
		for _, s := range pending[0].Succs {
			if seen[s] {
				continue
			}
			if s == b {
				return true
			}
			seen[s] = true
			pending = append(pending, s)
		}
	}
	return false
}
