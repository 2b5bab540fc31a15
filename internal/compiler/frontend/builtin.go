package frontend

// This file translates Go's built-in functions, and those of package unsafe.

import (
	"go/types"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

func (f *frame) builtin(name string, in *ssa.Call) value {
	args := in.Call.Args
	if len(args) > 0 {
		switch args[0].Type().Underlying().(type) {
		case *types.Map:
			f.refuseMap()
		case *types.Chan:
			f.refuseChannel()
		}
	}
	switch name {
	case "len", "cap":
		return value{f.length(name, args[0])}
	case "min", "max":
		return value{f.extreme(name, in)}
	case "copy":
		to, from := f.get(args[0]), f.get(args[1])
		n := f.Binary(ir.MinS, to[1], from[1])
		f.copyElements(to[0], from[0], n, elementOf(args[0].Type()))
		return value{n}
	case "clear":
		s := f.get(args[0])
		f.clearElements(s[0], s[1], elementOf(args[0].Type()))
		return nil
	case "print", "println":
		f.print(args, name == "println")
		return nil
	case "ssa:wrapnilchk":
		return value{f.dereference(args[0])}
	case "Sizeof":
		return value{f.int(sizes.Sizeof(args[0].Type()))}
	case "Alignof":
		return value{f.int(sizes.Alignof(args[0].Type()))}
	case "SliceData", "StringData":
		return f.get(args[0])[:1]
	case "Add":
		return value{f.Binary(ir.PtrAdd, f.scalar(args[0]), f.widen(f.scalar(args[1]), args[1].Type()))}
	case "Slice":
		p, n := f.scalar(args[0]), f.widen(f.scalar(args[1]), args[1].Type())
		f.check(f.Compare(ir.LeU, n, f.int(maxSliceLen)), &ir.Site{Text: "unsafe.Slice: len out of range"})
		f.check(f.Binary(ir.Or, f.notNil(p), f.Compare(ir.Eq, n, f.int(0))), &ir.Site{Text: "unsafe.Slice: ptr is nil and len is not zero"})
		return value{p, n, n}
	case "append":
		f.refuse("fill an array, and count its elements", "append needs the heap, which a kernel does not have")
	case "recover":
		f.refuse("test for the fault before it happens; the host gets a panic as an error", "a kernel cannot use recover")
	case "ssa:deferstack": // the defer statement is refused
		return f.zero(in.Type())
	case "complex", "real", "imag":
		f.refuse("use a struct of two floats", "a kernel cannot use complex numbers")
	}
	f.refuse("write it another way", "a kernel cannot use the built-in function %s", name)
	return nil
}

func (f *frame) length(name string, x ssa.Value) *ir.Value {
	typ := x.Type()
	if isPointer(typ) {
		typ = elementOf(typ)
	}
	if array, ok := typ.Underlying().(*types.Array); ok {
		return f.int(array.Len())
	}
	if name == "cap" {
		return f.get(x)[2]
	}
	return f.get(x)[1]
}

func (f *frame) extreme(name string, in *ssa.Call) *ir.Value {
	if isString(in.Type()) {
		f.refuse("compare numbers that stand for them", "a kernel cannot take the %s of strings", name)
	}
	f.checkHalfOperation(name, in.Type())
	s := basicScalar(in.Type())
	op, floatOp := s.pick(ir.MinS, ir.MinU), ir.FMin
	if name == "max" {
		op, floatOp = s.pick(ir.MaxS, ir.MaxU), ir.FMax
	}
	if s.typ.IsFloat() {
		op = floatOp
	}
	result := f.scalar(in.Call.Args[0])
	for _, arg := range in.Call.Args[1:] {
		result = f.Binary(op, result, f.scalar(arg))
	}
	return result
}

// maxPrinted is the most values that the driver's printf takes.
const maxPrinted = 32

func (f *frame) print(args []ssa.Value, line bool) {
	var pieces []string
	var shown value
	for _, arg := range args {
		piece, x := f.printed(arg)
		pieces = append(pieces, piece)
		if x != nil {
			shown = append(shown, x)
		}
	}
	if len(shown) > maxPrinted {
		f.refuse("print them in several calls", "a kernel can print at most %d values at once", maxPrinted)
	}
	format := strings.Join(pieces, "")
	if line {
		format = strings.Join(pieces, " ") + "\n"
	}
	f.Emit(ir.Print, ir.Void, 0, nil, append(f.stringValue(format)[:1], shown...)...)
}

// printed returns the part of a printf format for arg, and the value that it takes.
func (f *frame) printed(arg ssa.Value) (format string, x *ir.Value) {
	v, typ := f.get(arg), arg.Type()
	switch {
	case isString(typ):
		if s, ok := constantString(v); ok && !strings.Contains(s, "\x00") {
			return strings.ReplaceAll(s, "%", "%%"), nil
		}
		f.refuse("choose between calls that each print a constant", "a kernel can print only constant strings, without zero bytes")
	case hasInfo(typ, types.IsBoolean):
		return "%s", f.Select(v[0], f.stringValue("true")[0], f.stringValue("false")[0])
	case hasInfo(typ, types.IsUnsigned):
		return "%llu", f.widen(v[0], typ)
	case isInteger(typ):
		return "%lld", f.widen(v[0], typ)
	case isFloat(typ) && v[0].Type == ir.F32:
		return "%.9g", f.shownBits(v[0], typ)
	case isFloat(typ):
		return "%.17g", f.shownBits(v[0], typ)
	case isPointer(typ):
		return "0x%llx", v[0]
	}
	f.refuse("print its elements", "a kernel cannot print a value of type %s", f.typeName(typ))
	return "", nil
}
