package opt

// Pointer lowering: finds the state spaces that each pointer may point into, and
// turns it into an integer. One that has a single space becomes an address in that
// space, of 32 bits for shared memory. Any other becomes a generic address, which
// for global memory is the same number.

import (
	"slices"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

type lowering struct {
	f      *ir.Func
	spaces map[*ir.Value]ir.Space // of every pointer
	err    error
}

func lowerPointers(f *ir.Func) error {
	f.Order()
	l := &lowering{f: f, spaces: inferSpaces(f)}
	for v := range f.All {
		if v.Op == ir.Load && v.Args[0].Root().Op == ir.Symbol && l.spaces[v.Args[0]] == ir.Global {
			access := v.Aux.(ir.Access)
			access.Qualifiers = ".nc" // a table is read-only
			v.Aux = access
		}
	}
	for v := range f.All {
		if v.Type == ir.Ptr {
			v.Type = addressType(l.spaces[v])
		}
	}
	for _, b := range f.Blocks {
		for _, phi := range b.Phis {
			for i, a := range phi.Args {
				phi.Args[i] = l.convert(f.At(b.Preds[i], phi.Pos), a, l.spaces[phi])
			}
		}
	}
	f.Rewrite(l.lower)
	return l.err
}

func inferSpaces(f *ir.Func) map[*ir.Value]ir.Space {
	spaces := map[*ir.Value]ir.Space{}
	inMemory := ir.Global // the spaces of the pointers that a load can return
	for changed := true; changed; {
		changed = false
		for v := range f.All {
			var merged ir.Space
			for i, a := range v.Args {
				switch {
				case a.Type != ir.Ptr:
					continue
				case a.Op == ir.Symbol:
					spaces[a] = a.Aux.(*ir.Variable).Space
				case a.Block == nil:
					spaces[a] = ir.Global
				}
				if i > 0 && (v.Op == ir.Store || v.Op == ir.Atomic) && spaces[a]&^inMemory != 0 {
					inMemory, changed = inMemory|spaces[a], true
				}
				merged |= spaces[a]
			}
			switch v.Op {
			case ir.Alloc:
				merged = ir.Local
			case ir.Load, ir.Atomic, ir.Result:
				merged = inMemory
			}
			if v.Type == ir.Ptr && spaces[v] != merged {
				spaces[v], changed = merged, true
			}
		}
	}
	return spaces
}

const generic = ir.Global | ir.Shared | ir.Local

func addressType(s ir.Space) ir.Type {
	if s == ir.Shared {
		return ir.I32
	}
	return ir.I64
}

// convert returns the address by which p is known among the spaces to, which
// include its own. It returns anything but a pointer as it is.
func (l *lowering) convert(b *ir.Builder, p *ir.Value, to ir.Space) *ir.Value {
	from := l.spaces[p]
	switch {
	case p.Type == ir.Opaque:
		return b.Const(ir.I64, 0)
	case from == 0:
		return p
	case p.IsConst():
		return b.Const(ir.I64, p.Int)
	case p.Block == nil:
		p = b.Leaf(p.Op, addressType(from), p.Aux)
	}
	if from != to && (from == ir.Shared || from == ir.Local) {
		return b.Emit(ir.ToGeneric, ir.I64, int64(from), nil, p)
	}
	return p
}

func (l *lowering) refuse(v *ir.Value, remedy, format string, args ...any) {
	if l.err == nil {
		l.err = ir.Errorf(v.Pos, remedy, format, args...)
	}
}

func (l *lowering) lower(b *ir.Builder, v *ir.Value) *ir.Value {
	own := make([]ir.Space, len(v.Args)+1)
	var all ir.Space
	for i, a := range v.Args {
		own[i] = l.spaces[a]
		all |= own[i]
	}
	if (v.Op == ir.Eq || v.Op == ir.Ne) && v.Args[1].IsConst() && own[0] != 0 && own[0]&ir.Global == 0 {
		return b.ConstBool(v.Op == ir.Ne) // only a generic address can be nil
	}
	for i, a := range v.Args {
		to := own[i]
		if v.Op.IsCompare() || v.Op == ir.Select {
			to = all
		} else if i > 0 && v.Op != ir.Asm {
			to = generic // it is stored or printed
		}
		v.Args[i] = l.convert(b, a, to)
	}

	switch v.Op {
	case ir.PtrAdd:
		if v.Op = ir.Add; v.Type == ir.I32 {
			v.Args[1] = b.Op(ir.Trunc, ir.I32, v.Args[1])
		}
	case ir.PtrBits:
		if own[0] == ir.Shared {
			return b.Op(ir.ExtU, ir.I64, v.Args[0])
		}
		return v.Args[0]
	case ir.InSpace, ir.ToSpace:
		return l.lowerSpaceTest(b, v, own[0])
	case ir.Load, ir.Store:
		if own[1]&ir.Local != 0 && own[0]&ir.Local == 0 {
			l.refuse(v, "store the value itself, or an index", "a pointer to a local variable is stored where it outlives its thread, which needs the heap")
		} else if own[1]&ir.Local != 0 && own[0] != ir.Local {
			l.refuse(v, "keep an index in place of the pointer", "a pointer to a local variable may be stored outside its thread, which needs the heap")
		}
		access := v.Aux.(ir.Access)
		if access.Space = own[0]; access.Space != ir.Global {
			access.Qualifiers = ""
		}
		v.Aux = access
	case ir.Atomic:
		return l.lowerAtomic(b, v, own[0], all)
	case ir.Asm:
		info := *v.Aux.(*ir.AsmInfo)
		if all&ir.Local != 0 {
			l.refuse(v, "use a slice parameter or shared memory", "this call cannot take a pointer that may point to a local variable")
		}
		info.Operands = slices.Clone(info.Operands)
		for i := range v.Args {
			info.Operands[info.Results+i].Space = own[i]
		}
		if all != 0 {
			v.Aux = &info
		}
	}
	return nil
}

func (l *lowering) lowerSpaceTest(b *ir.Builder, v *ir.Value, has ir.Space) *ir.Value {
	wanted := ir.Space(v.Int)
	switch {
	case has&wanted == 0:
		source := "a slice parameter"
		if wanted == ir.Shared {
			source = "kernel.Shared or kernel.DynamicShared"
		}
		l.refuse(v, "use memory from "+source, "this call needs %s memory, and is given another kind", wanted.Name())
		return b.Const(v.Type, 0)
	case has != wanted:
		return nil
	case v.Op == ir.InSpace:
		return b.ConstBool(true)
	}
	return v.Args[0]
}

func (l *lowering) lowerAtomic(b *ir.Builder, v *ir.Value, space, all ir.Space) *ir.Value {
	info := v.Aux.(ir.AtomicInfo)
	info.Space = space
	v.Aux = info
	if space != ir.Local {
		if all&ir.Local != 0 {
			l.refuse(v, "use a slice parameter or shared memory", "an atomic operation cannot take a pointer that may point to a local variable")
		}
		return nil
	}
	// No other thread can see a local variable, and PTX has no atomics for one.
	size := int64(v.Type.Bits() / 8)
	access := ir.Access{Size: size, Align: size, Space: ir.Local}
	old := b.Emit(ir.Load, v.Type, 0, access, v.Args[0])
	next := v.Args[len(v.Args)-1]
	switch info.Op {
	case "ld":
		return old
	case "add":
		next = b.Binary(ir.Add, old, next)
	case "and":
		next = b.Binary(ir.And, old, next)
	case "or":
		next = b.Binary(ir.Or, old, next)
	case "cas":
		next = b.Select(b.Compare(ir.Eq, old, v.Args[1]), next, old)
	}
	b.Emit(ir.Store, ir.Void, 0, access, v.Args[0], next)
	return old
}
