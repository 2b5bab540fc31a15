package frontend

// This file says how a Go value is split into scalars, and where they lie in memory.

import (
	"go/types"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// sizes is the layout of memory, which is the same on every 64-bit Go port.
var sizes = types.SizesFor("gc", "amd64")

// A value is the scalars of a Go value, in the order of its layout. A slice has
// three: address, length and capacity. A string has the first two.
type value []*ir.Value

// A scalar is a part of a Go value that fits a register.
type scalar struct {
	typ          ir.Type
	offset, size int64
	signed       bool
}

// maxScalars limits a value that is held in registers.
const maxScalars = 4096

// countScalars returns the length of t's layout, or more than maxScalars.
func countScalars(t types.Type) int64 {
	var n int64
	switch t := t.Underlying().(type) {
	case *types.Array:
		n = min(t.Len(), maxScalars+1) * countScalars(t.Elem())
	case *types.Struct:
		for field := range t.Fields() {
			n += countScalars(field.Type())
		}
	case *types.Tuple:
		for v := range t.Variables() {
			n += countScalars(v.Type())
		}
	case *types.Slice:
		return 3
	default:
		if isString(t) {
			return 2
		}
		return 1
	}
	return min(n, maxScalars+1)
}

// layout lists the scalars of a type.
func (t *translator) layout(typ types.Type) []scalar {
	list, ok := t.layouts[typ]
	if !ok {
		if countScalars(typ) > maxScalars {
			t.refuse("pass a pointer or a slice", "a value of type %s is too large to copy: it has over %d numbers",
				t.typeName(typ), maxScalars)
		}
		list = t.appendLayout(nil, typ, 0)
		t.layouts[typ] = list
	}
	return list
}

func (t *translator) appendLayout(list []scalar, typ types.Type, at int64) []scalar {
	word := func(typ ir.Type, i int64) scalar { return scalar{typ, at + 8*i, 8, true} }
	switch u := typ.Underlying().(type) {
	case *types.Array:
		if size := sizes.Sizeof(u.Elem()); size > 0 {
			for i := range u.Len() {
				list = t.appendLayout(list, u.Elem(), at+i*size)
			}
		}
		return list
	case *types.Struct:
		for i, offset := range fieldOffsets(u) {
			list = t.appendLayout(list, u.Field(i).Type(), at+offset)
		}
		return list
	case *types.Tuple: // never in memory
		for v := range u.Variables() {
			list = t.appendLayout(list, v.Type(), 0)
		}
		return list
	case *types.Slice:
		return append(list, word(ir.Ptr, 0), word(ir.I64, 1), word(ir.I64, 2))
	case *types.Pointer:
		return append(list, word(ir.Ptr, 0))
	case *types.Basic:
		switch info := u.Info(); {
		case info&types.IsString != 0:
			return append(list, word(ir.Ptr, 0), word(ir.I64, 1))
		case u.Kind() == types.UnsafePointer:
			return append(list, word(ir.Ptr, 0))
		case info&types.IsComplex != 0:
			t.refuse("use a struct of two floats", "a kernel cannot use complex numbers")
		case info&(types.IsNumeric|types.IsBoolean) != 0:
			s := basicScalar(u)
			s.offset = at
			return append(list, s)
		}
	}
	return append(list, word(ir.Opaque, 0))
}

// basicScalar describes a number or a bool.
func basicScalar(typ types.Type) scalar {
	basic := types.Default(typ.Underlying()).(*types.Basic)
	s := scalar{typ: ir.I32, size: sizes.Sizeof(basic), signed: basic.Info()&types.IsUnsigned == 0}
	switch {
	case basic.Kind() == types.Bool:
		s.typ = ir.Bool
	case basic.Kind() == types.Float32:
		s.typ = ir.F32
	case basic.Kind() == types.Float64:
		s.typ = ir.F64
	case s.size == 8:
		s.typ = ir.I64
	}
	return s
}

func fieldOffsets(s *types.Struct) []int64 {
	fields := make([]*types.Var, s.NumFields())
	for i := range fields {
		fields[i] = s.Field(i)
	}
	return sizes.Offsetsof(fields)
}

// part returns member i of a struct or tuple v, given the type of each member.
func part(v value, i int, member func(int) *types.Var) value {
	for k := range i {
		v = v[countScalars(member(k).Type()):]
	}
	return v[:countScalars(member(i).Type())]
}

// zero returns the zero value of a type.
func (t *translator) zero(typ types.Type) value {
	var v value
	for _, s := range t.layout(typ) {
		v = append(v, t.Const(s.typ, 0))
	}
	return v
}

func hasInfo(t types.Type, info types.BasicInfo) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return ok && basic.Info()&info != 0
}

func isString(t types.Type) bool  { return hasInfo(t, types.IsString) }
func isInteger(t types.Type) bool { return hasInfo(t, types.IsInteger) }
func isFloat(t types.Type) bool   { return hasInfo(t, types.IsFloat) }

func isPointer(t types.Type) bool {
	_, ok := t.Underlying().(*types.Pointer)
	return ok || t.Underlying() == types.Typ[types.UnsafePointer]
}

// elementOf returns the type that a pointer, slice, array or string holds.
func elementOf(t types.Type) types.Type {
	if isString(t) {
		return types.Typ[types.Byte]
	}
	return t.Underlying().(interface{ Elem() types.Type }).Elem()
}

// everyPart reports whether ok holds for each type in t that is neither an array
// nor a struct nor a tuple.
func everyPart(t types.Type, ok func(types.Type) bool) bool {
	var members func(func(*types.Var) bool)
	switch u := t.Underlying().(type) {
	case *types.Array:
		return everyPart(u.Elem(), ok)
	case *types.Struct:
		members = u.Fields()
	case *types.Tuple:
		members = u.Variables()
	default:
		return ok(t)
	}
	for member := range members {
		if !everyPart(member.Type(), ok) {
			return false
		}
	}
	return true
}

// isPlain reports whether t holds only numbers and bools.
func isPlain(t types.Type) bool {
	return everyPart(t, func(t types.Type) bool { return hasInfo(t, types.IsNumeric|types.IsBoolean) })
}
