package frontend

// This file dispatches on the kind of go/ssa instruction, and refuses the kinds
// that a GPU has no counterpart for.

import (
	"go/token"
	"go/types"

	"golang.org/x/tools/go/ssa"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// instruction translates in, which rest follows in its block.
func (f *frame) instruction(in ssa.Instruction, rest []ssa.Instruction) {
	if v, ok := in.(ssa.Value); ok && f.onlyDescribesPanic(v) {
		return
	}
	switch in := in.(type) {
	case *ssa.Jump:
		f.follow(in.Block(), 0)
	case *ssa.If:
		f.branch(in)
	case *ssa.Return:
		var results value
		for _, r := range f.operands(in.Results) {
			results = append(results, r...)
		}
		f.jumpTo(&f.result, results)
	case *ssa.Panic:
		f.panic(in.X)
	case *ssa.Store:
		f.storeInstruction(in)
	case *ssa.UnOp:
		if in.Op == token.MUL {
			f.loadInstruction(in, rest[0])
		} else {
			f.set(in, f.unary(in))
		}
	case *ssa.RunDefers, *ssa.DebugRef:
	case *ssa.Go:
		f.refuse("launch more threads", "a kernel cannot start a goroutine")
	case *ssa.Defer:
		f.refuse("make the call before each return", "a kernel cannot use defer")
	case *ssa.Send:
		f.refuseChannel()
	case *ssa.MapUpdate:
		f.refuseMap()
	case ssa.Value:
		f.set(in, f.expression(in))
	default:
		f.refuse("write it another way", "a kernel cannot use %q", in)
	}
}

func (f *frame) expression(v ssa.Value) value {
	switch v := v.(type) {
	case *ssa.Alloc:
		return value{f.newVariable(v.Comment, elementOf(v.Type()))}
	case *ssa.BinOp:
		return f.binary(v)
	case *ssa.Call:
		return f.call(v)
	case *ssa.ChangeType:
		f.checkHalfConversion(v.X.Type(), v.Type())
		return f.get(v.X)
	case *ssa.ChangeInterface:
		return f.get(v.X)
	case *ssa.Convert:
		f.checkHalfConversion(v.X.Type(), v.Type())
		return f.convert(f.get(v.X), v.X.Type(), v.Type())
	case *ssa.Extract:
		return part(f.get(v.Tuple), v.Index, v.Tuple.Type().(*types.Tuple).At)
	case *ssa.Field:
		return part(f.get(v.X), v.Field, v.X.Type().Underlying().(*types.Struct).Field)
	case *ssa.FieldAddr:
		offsets := fieldOffsets(elementOf(v.X.Type()).Underlying().(*types.Struct))
		return value{f.WithConst(ir.PtrAdd, f.dereference(v.X), offsets[v.Field])}
	case *ssa.Index:
		return f.index(v)
	case *ssa.IndexAddr:
		address, length, _ := f.sequence(v.X)
		return value{f.element(address, f.checkedIndex(v.Index, length), elementOf(v.Type()))}
	case *ssa.Slice:
		return f.slice(v)
	case *ssa.SliceToArrayPointer:
		s, n := f.get(v.X), f.int(elementOf(v.Type()).Underlying().(*types.Array).Len())
		f.check(f.Compare(ir.LeS, n, s[1]), siteConvert, n, s[1])
		return s[:1]
	case *ssa.MakeSlice:
		return f.makeSlice(v)
	case *ssa.MakeClosure:
		var bindings value
		for _, b := range v.Bindings {
			bindings = append(bindings, f.get(b)...)
		}
		return value{f.Emit(ir.Closure, ir.Opaque, 0, v.Fn, bindings...)}
	case *ssa.MakeInterface:
		return value{f.Emit(ir.Interface, ir.Opaque, 0, v.X.Type(), f.get(v.X)...)}
	case *ssa.TypeAssert:
		return f.typeAssert(v)
	case *ssa.Range:
		if isString(v.X.Type()) {
			f.refuse("index its bytes", "a kernel cannot range over the runes of a string")
		}
		f.refuseMap()
	case *ssa.MakeMap, *ssa.Lookup:
		f.refuseMap()
	case *ssa.MakeChan, *ssa.Select:
		f.refuseChannel()
	}
	f.refuse("write it another way", "a kernel cannot use %q", v)
	return nil
}

func (t *translator) refuseMap() {
	t.refuse("use an array or a slice, indexed or searched", "a kernel cannot use a map")
}

func (t *translator) refuseChannel() {
	t.refuse("communicate through shared memory and Thread.Sync, or with atomic operations", "a kernel cannot use a channel")
}

const useGenerics = "use a type parameter, or switch on a number that says which case it is"

// dynamicType returns the type that an interface holds, and nil if it is nil.
func (t *translator) dynamicType(v *ir.Value) types.Type {
	if v.IsConst() {
		return nil
	}
	if v.Op != ir.Interface {
		t.refuse(useGenerics, "a kernel cannot use an interface whose dynamic type is unknown when it is compiled")
	}
	return v.Aux.(types.Type)
}

func (f *frame) typeAssert(in *ssa.TypeAssert) value {
	x := f.scalar(in.X)
	var result value
	holds := false
	held := f.dynamicType(x)
	if wanted, toInterface := in.AssertedType.Underlying().(*types.Interface); held != nil && toInterface {
		result, holds = value{x}, types.Implements(held, wanted)
	} else if held != nil {
		result, holds = x.Args, types.Identical(held, in.AssertedType)
	}
	if !holds {
		result = f.zero(in.AssertedType)
	}
	if in.CommaOk {
		return append(result[:len(result):len(result)], f.ConstBool(holds))
	}
	if !holds {
		f.check(f.ConstBool(false), &ir.Site{Text: "interface conversion: the value is not a " + escape(f.typeName(in.AssertedType))})
	}
	return result
}
