package frontend

// This file translates variables, loads and stores.

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// maxUnrolledScalars is the largest value that is copied or cleared without a loop.
const maxUnrolledScalars = 256

// memoryType is the type in which a scalar is loaded and stored.
func (s scalar) memoryType() ir.Type {
	if s.typ == ir.Bool {
		return ir.I32
	}
	return s.typ
}

// fromMemory turns what a load returned into the scalar s.
func (t *translator) fromMemory(s scalar, x *ir.Value) *ir.Value {
	switch {
	case s.typ == ir.Bool:
		return t.Compare(ir.Ne, x, t.Const(ir.I32, 0))
	case s.signed:
		return t.wrap(s, x)
	}
	return x
}

func (t *translator) toMemory(x *ir.Value) *ir.Value {
	if x.Type == ir.Bool {
		return t.Select(x, t.Const(ir.I32, 1), t.Const(ir.I32, 0))
	}
	return x
}

// accessAt describes an access at an offset from an address that is a multiple of align.
func accessAt(offset, size, align int64, qualifiers string) ir.Access {
	if offset != 0 {
		align = min(align, offset&-offset)
	}
	return ir.Access{Size: size, Align: max(align, size), Qualifiers: qualifiers}
}

// inWord reports whether s is smaller than a word, and may be moved as part of one.
func (s scalar) inWord(typ types.Type, align int64) bool {
	return s.size < 4 && align >= 4 && s.offset|3 < sizes.Sizeof(typ)
}

func (t *translator) load(address *ir.Value, typ types.Type) value {
	return t.loadAligned(address, typ, 1, "")
}

// loadAligned loads from a multiple of align, and gets small scalars a word at a time.
func (t *translator) loadAligned(address *ir.Value, typ types.Type, align int64, qualifiers string) (v value) {
	emit := func(typ ir.Type, offset, size int64) *ir.Value {
		return t.Emit(ir.Load, typ, 0, accessAt(offset, size, align, qualifiers), t.WithConst(ir.PtrAdd, address, offset))
	}
	var word *ir.Value
	wordAt := int64(-1)
	for _, s := range t.layout(typ) {
		if !s.inWord(typ, align) {
			v = append(v, t.fromMemory(s, emit(s.memoryType(), s.offset, s.size)))
			continue
		}
		if wordAt != s.offset&^3 {
			wordAt = s.offset &^ 3
			word = emit(ir.I32, wordAt, 4)
		}
		v = append(v, t.fromMemory(s, t.WithConst(ir.And, t.WithConst(ir.ShrU, word, s.offset&3*8), 1<<(8*s.size)-1)))
	}
	return v
}

func (t *translator) store(address *ir.Value, typ types.Type, v value) {
	t.storeAligned(address, typ, v, 1, "")
}

// storeAligned is the inverse of loadAligned.
func (t *translator) storeAligned(address *ir.Value, typ types.Type, v value, align int64, qualifiers string) {
	emit := func(x *ir.Value, offset, size int64) {
		t.Emit(ir.Store, ir.Void, 0, accessAt(offset, size, align, qualifiers), t.WithConst(ir.PtrAdd, address, offset), x)
	}
	layout := t.layout(typ)
	word := t.Const(ir.I32, 0)
	for i, s := range layout {
		x := t.toMemory(v[i])
		if !s.inWord(typ, align) {
			emit(x, s.offset, s.size)
			continue
		}
		word = t.Binary(ir.Or, word, t.WithConst(ir.Shl, t.WithConst(ir.And, x, 1<<(8*s.size)-1), s.offset&3*8))
		if i+1 == len(layout) || layout[i+1].offset > s.offset|3 {
			emit(word, s.offset&^3, 4)
			word = t.Const(ir.I32, 0)
		}
	}
}

const maxLocalBytes = 256 << 10

// allocate returns the address of a local variable that is not yet initialised.
func (t *translator) allocate(name string, typ types.Type) *ir.Value {
	size := sizes.Sizeof(typ)
	if size < 0 || size > maxLocalBytes && (t.initializing == nil || size > maxTableBytes) {
		t.refuse("pass a slice to work in", "a local variable of type %s takes more than %d KiB", t.typeName(typ), maxLocalBytes>>10)
	}
	return t.Emit(ir.Alloc, ir.Ptr, 0, &ir.Variable{Name: name, Space: ir.Local, Size: size, Align: sizes.Alignof(typ)})
}

func (t *translator) newVariable(name string, typ types.Type) *ir.Value {
	address := t.allocate(name, typ)
	t.clearMemory(address, typ)
	return address
}

func (t *translator) copyOf(name string, typ types.Type, v value) *ir.Value {
	address := t.allocate(name, typ)
	t.store(address, typ, v)
	return address
}

func isLarge(typ types.Type) bool { return countScalars(typ) > maxUnrolledScalars }

func (t *translator) clearMemory(address *ir.Value, typ types.Type) {
	if !isLarge(typ) {
		t.store(address, typ, t.zero(typ))
		return
	}
	switch u := typ.Underlying().(type) {
	case *types.Array:
		t.clearElements(address, t.int(u.Len()), u.Elem())
	case *types.Struct:
		for i, offset := range fieldOffsets(u) {
			t.clearMemory(t.WithConst(ir.PtrAdd, address, offset), u.Field(i).Type())
		}
	}
}

func (t *translator) clearElements(address, n *ir.Value, elem types.Type) {
	t.repeat(n, func(i *ir.Value) { t.clearMemory(t.element(address, i, elem), elem) })
}

func (t *translator) copyMemory(to, from *ir.Value, typ types.Type) {
	if !isLarge(typ) {
		t.store(to, typ, t.load(from, typ))
		return
	}
	switch u := typ.Underlying().(type) {
	case *types.Array:
		t.copyElements(to, from, t.int(u.Len()), u.Elem())
	case *types.Struct:
		for i, offset := range fieldOffsets(u) {
			t.copyMemory(t.WithConst(ir.PtrAdd, to, offset), t.WithConst(ir.PtrAdd, from, offset), u.Field(i).Type())
		}
	}
}

// copyElements copies n elements between places that may overlap.
func (t *translator) copyElements(to, from, n *ir.Value, elem types.Type) {
	if n.IsConst() && n.Int >= 0 && n.Int <= 64 {
		if whole := types.NewArray(elem, n.Int); !isLarge(whole) {
			t.copyMemory(to, from, whole)
			return
		}
	}
	backward := t.ConstBool(false)
	if mayOverlap(to.Root(), from.Root()) {
		backward = t.Compare(ir.LtU, from, to)
	}
	t.repeat(n, func(i *ir.Value) {
		i = t.Select(backward, t.Binary(ir.Sub, t.WithConst(ir.Add, n, -1), i), i)
		t.copyMemory(t.element(to, i, elem), t.element(from, i, elem), elem)
	})
}

// mayOverlap reports whether pointers derived from a and b can meet.
func mayOverlap(a, b *ir.Value) bool {
	declared := func(v *ir.Value) bool { return v.Op == ir.Alloc || v.Op == ir.Symbol }
	apart := declared(a) && (declared(b) || b.Op == ir.Input) || declared(b) && a.Op == ir.Input
	return a == b || !apart
}

// neverNil reports whether go/ssa's kind of value is always a valid address.
func neverNil(v ssa.Value) bool {
	switch v := v.(type) {
	case *ssa.Alloc, *ssa.Global, *ssa.FieldAddr, *ssa.IndexAddr:
		return true
	case *ssa.SliceToArrayPointer:
		return elementOf(v.Type()).Underlying().(*types.Array).Len() > 0
	}
	return false
}

func (t *translator) notNil(p *ir.Value) *ir.Value { return t.Compare(ir.Ne, p, t.Const(ir.Ptr, 0)) }

// dereference returns a pointer, having checked that it is not nil.
func (f *frame) dereference(v ssa.Value) *ir.Value {
	p := f.scalar(v)
	if !neverNil(v) {
		f.check(f.notNil(p), siteNil)
	}
	return p
}

// operands returns values that pass to another function, and notes which of them
// it need not check for nil.
func (f *frame) operands(list []ssa.Value) (values []value) {
	for _, v := range list {
		values = append(values, f.get(v))
		if neverNil(v) {
			if known := f.notNil(f.scalar(v)); !known.IsConst() {
				f.Emit(ir.Assume, ir.Void, 0, nil, known)
			}
		}
	}
	return values
}

// loadInstruction translates *x. It leaves a large value in memory if it is only
// indexed, or if the next instruction stores it.
func (f *frame) loadInstruction(in *ssa.UnOp, next ssa.Instruction) {
	address, uses := f.dereference(in.X), *in.Referrers()
	if v, ok := f.cells[address]; ok {
		f.set(in, v)
		return
	}
	_, isArray := in.Type().Underlying().(*types.Array)
	store, _ := next.(*ssa.Store)
	switch root := address.Root(); {
	case len(uses) == 0:
	case isLarge(in.Type()) && len(uses) == 1 && uses[0] == next && store != nil:
		f.homes[in] = address
	case !isArray || slices.ContainsFunc(uses, func(use ssa.Instruction) bool { return !isVariableIndex(use) }):
		f.set(in, f.load(address, in.Type()))
	case root.Op == ir.Symbol && root.Aux.(*ir.Variable).Space == ir.Global: // a table does not change
		f.homes[in] = address
	default:
		f.homes[in] = f.allocate(in.Name(), in.Type())
		f.copyMemory(f.homes[in], address, in.Type())
	}
}

func (f *frame) storeInstruction(in *ssa.Store) {
	if global, ok := in.Addr.(*ssa.Global); ok && f.fn.Synthetic != packageInitializer {
		f.refuse(passAsParameter, "a kernel cannot write the package-level variable %s", global.Name())
	}
	address, typ := f.dereference(in.Addr), in.Val.Type()
	_, isZero := in.Val.(*ssa.Const)
	switch home := f.homes[in.Val]; {
	case isLarge(typ) && home != nil:
		f.copyMemory(address, home, typ)
	case isLarge(typ) && isZero:
		f.clearMemory(address, typ)
	default:
		v := f.get(in.Val)
		f.store(address, typ, v)
		if assignedOnce(in) {
			f.cells[address] = v
		}
	}
}

// assignedOnce reports whether store is the first use of a variable, after which
// it is only read.
func assignedOnce(store *ssa.Store) bool {
	variable, ok := store.Addr.(*ssa.Alloc)
	if !ok || variable.Block() != store.Block() || !onlyRead(variable, store) {
		return false
	}
	instructions := store.Block().Instrs
	before := instructions[:slices.Index(instructions, ssa.Instruction(store))]
	return !slices.ContainsFunc(*variable.Referrers(), func(use ssa.Instruction) bool { return slices.Contains(before, use) })
}

func onlyRead(address ssa.Value, except ssa.Instruction) bool {
	for _, use := range *address.Referrers() {
		switch use := use.(type) {
		case *ssa.UnOp:
		case *ssa.MakeClosure:
			for i, binding := range use.Bindings {
				if binding == address && !onlyRead(use.Fn.(*ssa.Function).FreeVars[i], nil) {
					return false
				}
			}
		default:
			if use != except {
				return false
			}
		}
	}
	return true
}
