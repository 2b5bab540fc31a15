package opt

// Promotion to registers: a local variable that is only loaded and stored, at
// constant offsets, is split into scalars, and those become ordinary values.

import (
	"cmp"
	"maps"
	"slices"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// A slot is the part of a local variable that one access touches.
type slot struct {
	*variable
	offset, size int64
}

func promote(f *ir.Func) bool {
	locals := findPromotable(f)
	if len(locals) == 0 {
		return false
	}
	slotOf := func(v *ir.Value) *slot {
		if v.Op != ir.Load && v.Op != ir.Store {
			return nil
		}
		base, offset := v.Args[0].SplitOffset()
		return locals[base][offset]
	}

	// First find what each block leaves in each slot.
	f.Rewrite(func(b *ir.Builder, v *ir.Value) *ir.Value {
		for _, s := range locals[v] {
			s.atEnd[b.Block] = f.Const(s.typ, 0)
		}
		if s := slotOf(v); s != nil && v.Op == ir.Store {
			if v.Args[1] = b.Op(ir.Bitcast, s.typ, v.Args[1]); s.size < 4 {
				v.Args[1] = b.WithConst(ir.And, v.Args[1], 1<<(8*s.size)-1)
			}
			s.atEnd[b.Block] = v.Args[1]
		}
		return nil
	})

	type place struct {
		*slot
		block *ir.Block
	}
	latest := map[place]*ir.Value{}
	f.Rewrite(func(b *ir.Builder, v *ir.Value) *ir.Value {
		s := slotOf(v)
		switch {
		case s == nil:
			return nil
		case v.Op == ir.Store:
			latest[place{s, b.Block}] = v.Args[1]
			return v.Args[1]
		}
		held := latest[place{s, b.Block}]
		if held == nil {
			held = s.entering(b.Block)
		}
		return b.Op(ir.Bitcast, v.Type, held)
	})
	return true
}

// findPromotable returns the slots, by offset, of each variable that can be promoted.
func findPromotable(f *ir.Func) map[*ir.Value]map[int64]*slot {
	locals := map[*ir.Value]map[int64]*slot{}
	for v := range f.All {
		if v.Op == ir.Alloc {
			locals[v] = map[int64]*slot{}
		}
	}
	for v := range f.All {
		for i, a := range v.Args {
			base, offset := a.SplitOffset()
			if slots := locals[base]; slots != nil && (i > 0 || !addSlot(f, slots, offset, v, a == base)) {
				delete(locals, base)
			}
		}
	}
	maps.DeleteFunc(locals, func(_ *ir.Value, slots map[int64]*slot) bool {
		end := int64(-1 << 63)
		for _, s := range slices.SortedFunc(maps.Values(slots), func(a, b *slot) int { return cmp.Compare(a.offset, b.offset) }) {
			if s.offset < end {
				return true
			}
			end = s.offset + s.size
		}
		return len(slots) == 0
	})
	return locals
}

// addSlot notes a use of an address in a variable, and reports whether that use
// allows promotion.
func addSlot(f *ir.Func, slots map[int64]*slot, offset int64, use *ir.Value, direct bool) bool {
	typ := use.Type
	switch use.Op {
	case ir.PtrAdd:
		return direct && use.Args[1].IsConst()
	case ir.Store:
		typ = use.Args[1].Type
	case ir.Load:
	default:
		return false
	}
	size := use.Aux.(ir.Access).Size
	s := slots[offset]
	if s == nil {
		s = &slot{newVariable(f, typ, use.Pos), offset, size}
		slots[offset] = s
	}
	isNumber := func(t ir.Type) bool { return t.IsInt() || t.IsFloat() }
	return s.size == size && (s.typ == typ || isNumber(s.typ) && isNumber(typ))
}
