package opt

// Constant folding and value numbering: each value is passed through the builder
// again, which simplifies it or finds an equal one that is already computed.

import "github.com/purecuda/purecuda/internal/compiler/ir"

func numberValues(f *ir.Func) (changed bool) {
	b := f.At(nil, nil)
	b.ShareValues(f.Dominators())
	changed = removeTrivialPhis(f)
	for _, block := range f.Blocks {
		values := block.Values
		b.Block, block.Values = block, make([]*ir.Value, 0, len(values))
		for _, v := range values {
			v.ResolveArgs()
			b.Pos = v.Pos
			if w := b.Insert(v); w != v {
				v.ReplaceWith(w)
				changed = true
			}
		}
	}
	f.Resolve()
	return changed
}

// removeTrivialPhis replaces the phis that can have only one value.
func removeTrivialPhis(f *ir.Func) (changed bool) {
	for again := true; again; {
		again = false
		for _, b := range f.Blocks {
			for _, phi := range b.Phis {
				if only := onlyArgument(phi); only != nil && phi.Resolved() == phi {
					phi.ReplaceWith(only)
					again, changed = true, true
				}
			}
		}
	}
	return changed
}

func onlyArgument(phi *ir.Value) (only *ir.Value) {
	for _, a := range phi.Args {
		if a = a.Resolved(); a != phi && a != only {
			if only != nil {
				return nil
			}
			only = a
		}
	}
	return only
}
