package frontend

// This file translates the functions of package intrinsic.

import (
	"fmt"
	"go/types"
	"regexp"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

const (
	sharedAlign      = 128
	maxDynamicShared = 1 << 20 // more than any GPU has
)

var geometryRegisters = map[string]string{"ThreadIdx": "%tid", "BlockIdx": "%ctaid", "BlockDim": "%ntid", "GridDim": "%nctaid"}

func (f *frame) intrinsic(in *ssa.Call, args []value) value {
	name, _, _ := strings.Cut(in.Call.StaticCallee().Name(), "[")
	if register, ok := geometryRegisters[name]; ok {
		return value{f.geometry(register, f.constantInt(args[0]))}
	}
	switch name {
	case "Pure", "Volatile":
		return f.inlinePTX(in, f.constantText(args[0]), name == "Volatile")
	case "Shared":
		return value{f.sharedVariable(elementOf(in.Type()))}
	case "DynamicShared":
		return f.dynamicSharedSlice(elementOf(in.Type()))
	case "SharedAddress":
		return value{f.addressIn(ir.Shared, ir.I32, f.dereference(in.Call.Args[0]))}
	case "GlobalAddress":
		return value{f.addressIn(ir.Global, ir.I64, f.dereference(in.Call.Args[0]))}
	case "Aligned":
		low := f.WithConst(ir.And, f.Op(ir.PtrBits, ir.I64, args[0][0]), f.constantInt(args[1])-1)
		return value{f.Compare(ir.Eq, low, f.int(0))}
	case "Load":
		align := max(f.constantInt(args[1]), sizes.Alignof(in.Type()))
		return f.loadAligned(f.dereference(in.Call.Args[0]), in.Type(), align, f.constantText(args[2]))
	case "Store":
		typ := in.Call.Args[1].Type()
		align := max(f.constantInt(args[2]), sizes.Alignof(typ))
		f.storeAligned(f.dereference(in.Call.Args[0]), typ, args[1], align, f.constantText(args[3]))
	case "Bits":
		from, to := basicScalar(in.Call.Args[0].Type()), basicScalar(in.Type())
		if from.size != to.size {
			f.refuse("convert the number first", "the bits of a %d-byte number are not a %d-byte one", from.size, to.size)
		}
		return value{f.wrap(to, f.Op(ir.Bitcast, to.typ, args[0][0]))}
	case "Require":
		f.Emit(ir.Require, ir.Void, f.constantInt(args[0]), nil)
	case "ExitIfPanicked":
		exit, next := f.NewBlock(), f.NewBlock()
		f.Branch(f.Emit(ir.Panicked, ir.Bool, 0, nil), exit, next)
		f.Block = next
	default:
		f.refuse("use the cudagen of the version of purecuda in go.mod", "this compiler does not know intrinsic.%s", name)
	}
	return nil
}

func (t *translator) refuseVariable() {
	t.refuse("pass a constant, or choose with if or switch between calls that do", "an argument of this call must be a constant")
}

func (t *translator) constantInt(v value) int64 {
	if !v[0].IsConst() {
		t.refuseVariable()
	}
	return v[0].Int
}

func (t *translator) constantText(v value) string {
	s, ok := constantString(v)
	if !ok {
		t.refuseVariable()
	}
	return s
}

// sharedVariable returns the variable that belongs to the chain of calls that leads
// here. A chain is translated more than once if it has a call through a function
// value that became known only when its loop was unrolled.
func (f *frame) sharedVariable(typ types.Type) *ir.Value {
	var chain strings.Builder
	for call := f; call != nil; call = call.caller {
		fmt.Fprintf(&chain, "%p by %p;", call.fn, call.site)
	}
	variable := f.shared[chain.String()]
	if variable == nil {
		variable = &ir.Variable{Name: "shared", Space: ir.Shared, Size: sizes.Sizeof(typ), Align: 16}
		if variable.Size >= sharedAlign {
			variable.Align = sharedAlign
		}
		f.shared[chain.String()] = variable
	}
	return f.Leaf(ir.Symbol, ir.Ptr, variable)
}

func (t *translator) dynamicSharedSlice(elem types.Type) value {
	if t.dynamicShared == nil {
		t.dynamicShared = &ir.Variable{Name: "shared", Space: ir.Shared, Align: sharedAlign, Dynamic: true}
	}
	n := t.int(0)
	if size := sizes.Sizeof(elem); size > 0 {
		n = t.WithConst(ir.DivU, t.special("%dynamic_smem_size", 0, maxDynamicShared), size)
	}
	return value{t.Leaf(ir.Symbol, ir.Ptr, t.dynamicShared), n, n}
}

func (t *translator) addressIn(space ir.Space, typ ir.Type, p *ir.Value) *ir.Value {
	t.check(t.Emit(ir.InSpace, ir.Bool, int64(space), nil, p), &ir.Site{Text: "the address is not in " + space.Name() + " memory"})
	return t.Emit(ir.ToSpace, typ, int64(space), nil, p)
}

// These match the instructions for [ir.Value.IsConvergent] and [ir.Value.IsAligned].
var (
	convergent = regexp.MustCompile(`\.sync\b|\.aligned\b|\bbar\.|\bbarrier\.|activemask`)
	aligned    = regexp.MustCompile(`\.aligned\b|\bbar\.(cta|sync|red|arrive)|activemask`)
)

func (f *frame) inlinePTX(in *ssa.Call, text string, volatile bool) value {
	args, ok := variadicArguments(in.Call.Args[1])
	if !ok {
		f.refuse("list them in the call", "the operands of inline PTX are in a slice")
	}
	results := f.layout(in.Type())
	together := convergent.MatchString(text)
	info := &ir.AsmInfo{Text: text, Volatile: volatile || together, Convergent: together, Aligned: aligned.MatchString(text), Results: len(results)}
	describe := func(layout []scalar) {
		for _, s := range layout {
			info.Operands = append(info.Operands, ir.AsmOperand{Type: s.typ, Narrow: s.typ == ir.I32 && s.size < 4})
		}
	}
	describe(results)
	var operands value
	for _, arg := range args {
		describe(f.layout(arg.Type()))
		if isPointer(arg.Type()) {
			f.dereference(arg)
		}
		operands = append(operands, f.get(arg)...)
	}

	key := fmt.Sprint(*info) // so that equal instructions have the same Aux
	if f.asm[key] == nil {
		f.asm[key] = info
	}
	v := f.results(f.Emit(ir.Asm, ir.Tuple, 0, f.asm[key], operands...), results)
	for i, s := range results {
		v[i] = f.wrap(s, v[i])
	}
	return v
}
