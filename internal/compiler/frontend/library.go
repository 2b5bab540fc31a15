package frontend

// This file replaces those functions of math, math/bits and sync/atomic that are
// instructions on a GPU. The rest of these packages is compiled from its source.

import (
	"regexp"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// libraryCall translates a call of fn, if fn is an instruction.
func (f *frame) libraryCall(fn *ssa.Function, args []value) (result value, ok bool) {
	if fn.Pkg == nil || fn.Parent() != nil || fn.Signature.Recv() != nil && fn.Pkg.Pkg.Path() != "sync" {
		return nil, false
	}
	var operands value
	for _, arg := range args {
		operands = append(operands, arg...)
	}
	switch path := fn.Pkg.Pkg.Path(); path {
	case "math":
		if op, ok := mathOps[fn.Name()]; ok {
			return value{f.Op(op, f.layout(fn.Signature.Results())[0].typ, operands...)}, true
		}
	case "math/bits":
		result = f.bitsCall(fn, operands)
		return result, result != nil
	case "sync/atomic":
		return f.atomicCall(fn, operands)
	case "fmt", "log":
		f.refuse("use println, or panic with a constant or with fmt.Sprintf of up to two integers", "a kernel cannot use package %s", path)
	case "sync":
		f.refuse("use sync/atomic, or Thread.Sync", "a kernel cannot use package sync")
	case "os", "time", "runtime", "reflect", "syscall":
		f.refuse("do that on the host, and pass the result as a parameter", "a kernel cannot use package %s", path)
	}
	return nil, false
}

var mathOps = map[string]ir.Op{
	"Float32bits": ir.Bitcast, "Float32frombits": ir.Bitcast, "Float64bits": ir.Bitcast, "Float64frombits": ir.Bitcast,
	"Sqrt": ir.FSqrt, "sqrt": ir.FSqrt, "Abs": ir.FAbs, "FMA": ir.FMA,
	"Floor": ir.FFloor, "Ceil": ir.FCeil, "Trunc": ir.FTrunc, "RoundToEven": ir.FRoundEven,
}

// substitute returns the function to compile in place of fn.
func (f *frame) substitute(fn *ssa.Function) *ssa.Function {
	if fn.Pkg == nil {
		return fn
	}
	var other *ssa.Function
	if rest, ok := strings.CutPrefix(fn.String(), "math.arch"); ok { // assembly, beside a version in Go
		other = fn.Pkg.Func(strings.ToLower(rest[:1]) + rest[1:])
	} else if name, ok := fasterInKernel[fn.String()]; ok {
		other = f.ssa.ImportedPackage(kernelPath).Func(name)
	}
	if other == nil {
		return fn
	}
	return other
}

var fasterInKernel = map[string]string{
	allocPath + ".ToFloat16":              "ToFloat16",
	"(" + allocPath + ".Float16).Float32": "float16ToFloat32",
}

func (t *translator) bitsCall(fn *ssa.Function, args value) value {
	if fn.Name() == "Mul64" {
		return value{t.Binary(ir.MulHiU, args[0], args[1]), t.Binary(ir.Mul, args[0], args[1])}
	}
	if len(args) != 1 {
		return nil
	}
	x := args[0]
	width, unused := int64(x.Type.Bits()), int64(x.Type.Bits())-8*sizes.Sizeof(fn.Signature.Params().At(0).Type())
	count := func(op ir.Op, x *ir.Value) *ir.Value { return t.Op(ir.ExtU, ir.I64, t.Op(op, ir.I32, x)) }
	switch strings.TrimRight(fn.Name(), "0123456789") {
	case "OnesCount":
		return value{count(ir.OnesCount, x)}
	case "LeadingZeros":
		return value{t.WithConst(ir.Add, count(ir.LeadingZeros, x), -unused)}
	case "Len":
		return value{t.Binary(ir.Sub, t.int(width), count(ir.LeadingZeros, x))}
	case "TrailingZeros":
		return value{t.WithConst(ir.MinS, count(ir.LeadingZeros, t.Op(ir.Reverse, x.Type, x)), width-unused)}
	case "Reverse":
		return value{t.WithConst(ir.ShrU, t.Op(ir.Reverse, x.Type, x), unused)}
	}
	return nil
}

var (
	atomicName = regexp.MustCompile(`^(Load|Store|Add|Swap|CompareAndSwap|And|Or)(Int32|Int64|Uint32|Uint64|Uintptr|Pointer)$`)
	atomicOps  = map[string]string{
		"Load": "ld", "Store": "st", "Add": "add", "Swap": "exch", "CompareAndSwap": "cas", "And": "and", "Or": "or",
	}
)

func (t *translator) atomicCall(fn *ssa.Function, args value) (result value, ok bool) {
	match := atomicName.FindStringSubmatch(fn.Name())
	if match == nil {
		return nil, false
	}
	op, typ := atomicOps[match[1]], t.layout(elementOf(fn.Signature.Params().At(0).Type()))[0].typ
	t.check(t.notNil(args[0]), siteNil)
	old := t.Emit(ir.Atomic, typ, 0, ir.AtomicInfo{Op: op}, args...)
	switch op {
	case "st":
		return nil, true
	case "add":
		return value{t.Binary(ir.Add, old, args[1])}, true
	case "cas":
		return value{t.Compare(ir.Eq, old, args[1])}, true
	}
	return value{old}, true
}
