package frontend

// This file translates calls. A call of a function value that is not yet known,
// because it is in a variable, waits until the optimiser has found the value.

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// A pendingCall is the Aux of an ir.Call.
type pendingCall struct {
	caller  *frame
	site    *ssa.Call
	method  *types.Func // if the call is through an interface
	lengths []int       // the scalars in each argument
}

func (f *frame) call(in *ssa.Call) value {
	common := in.Common()
	f.calling = in
	if builtin, ok := common.Value.(*ssa.Builtin); ok {
		return f.builtin(builtin.Name(), in)
	}
	args := f.operands(common.Args)
	if fn, ok := common.Value.(*ssa.Function); ok && packageOf(fn) != nil && packageOf(fn).Path() == intrinsicPath {
		return f.intrinsic(in, args)
	}
	callee := f.scalar(common.Value)
	if isKnown(callee) {
		return f.callValue(callee, common.Method, args, common.StaticCallee() == nil)
	}
	pending := &pendingCall{caller: f, site: in, method: common.Method}
	operands := value{callee}
	for _, arg := range args {
		operands, pending.lengths = append(operands, arg...), append(pending.lengths, len(arg))
	}
	return f.results(f.Emit(ir.Call, ir.Tuple, 0, pending, operands...), f.layout(in.Type()))
}

func (t *translator) results(tuple *ir.Value, layout []scalar) (v value) {
	for i, s := range layout {
		v = append(v, t.Emit(ir.Result, s.typ, int64(i), nil, tuple))
	}
	return v
}

func isKnown(callee *ir.Value) bool { return callee.Op == ir.Closure || callee.Op == ir.Interface }

// callValue calls a known function value, or a method of a known interface value.
func (f *frame) callValue(callee *ir.Value, method *types.Func, args []value, indirect bool) value {
	if method != nil {
		fn := f.ssa.LookupMethod(callee.Aux.(types.Type), method.Pkg(), method.Name())
		return f.callFunction(fn, append([]value{callee.Args}, args...), nil, true)
	}
	return f.callFunction(callee.Aux.(*ssa.Function), args, callee.Args, indirect)
}

func (f *frame) callFunction(fn *ssa.Function, args []value, bindings value, indirect bool) value {
	if result, ok := f.libraryCall(fn, args); ok {
		return result
	}
	return f.inline(f, f.substitute(fn), args, bindings, indirect)
}

// InlineCalls inlines the pending calls whose function has become known, and
// reports whether there were any. Its error is an [*ir.Error].
func (k *Kernel) InlineCalls() (progress bool, err error) {
	defer catch(&err)
	t := k.t
	var calls []*ir.Value
	for v := range k.Func.All {
		if v.Op == ir.Call && (isKnown(v.Args[0]) || v.Args[0].IsConst()) {
			calls = append(calls, v)
		}
	}
	for _, call := range calls {
		clear(t.cells) // the optimiser may have removed their values
		t.Block, t.Pos = call.Block, call.Pos
		rest := t.SplitBlock(call.Block, slices.Index(call.Block.Values, call))
		rest.Values = rest.Values[1:]
		results := t.finishCall(call)
		t.Block.AddSucc(rest)
		for _, v := range rest.Values {
			if v.Op == ir.Result && v.Args[0] == call {
				result := t.Const(v.Type, 0)
				if results != nil {
					result = results[v.Int]
				}
				v.ReplaceWith(result)
			}
		}
	}
	k.Func.Order()
	k.Func.Resolve()
	return len(calls) > 0, nil
}

// finishCall inlines a pending call. It returns nil if that can only panic.
func (t *translator) finishCall(call *ir.Value) value {
	if call.Args[0].IsConst() {
		t.check(t.ConstBool(false), siteNil)
		return nil
	}
	pending := call.Aux.(*pendingCall)
	var args []value
	operands := call.Args[1:]
	for _, n := range pending.lengths {
		args, operands = append(args, operands[:n]), operands[n:]
	}
	pending.caller.calling = pending.site
	return pending.caller.callValue(call.Args[0], pending.method, args, true)
}

// CheckInlined refuses the kernel if it still has calls, function values or interfaces.
func (k *Kernel) CheckInlined() error {
	for v := range k.Func.All {
		if v.Op != ir.Call {
			continue
		}
		if method := v.Aux.(*pendingCall).method; method != nil {
			return ir.Errorf(v.Pos, useGenerics,
				"a kernel cannot make a dynamic call, and the type whose method %s this calls is unknown when it is compiled", method.Name())
		}
		return ir.Errorf(v.Pos, "choose with if or switch and call each function by name; turn recursion into a loop",
			"a kernel cannot make a dynamic call, and the function that this calls is unknown when it is compiled")
	}
	for v := range k.Func.All {
		if v.Type == ir.Opaque || slices.ContainsFunc(v.Args, func(a *ir.Value) bool { return a.Type == ir.Opaque && !a.IsConst() }) {
			return ir.Errorf(v.Pos, "keep a number that says which one is meant",
				"a kernel cannot keep a function, interface, map or channel in memory, or choose one as it runs")
		}
	}
	return nil
}

// variadicArguments returns the values in the list of arguments that a call gives
// to a parameter of type ...any.
func variadicArguments(list ssa.Value) (args []ssa.Value, ok bool) {
	if _, isNil := list.(*ssa.Const); isNil {
		return nil, true
	}
	slice, ok := list.(*ssa.Slice)
	if !ok {
		return nil, false
	}
	array, ok := slice.X.(*ssa.Alloc)
	if !ok || array.Comment != "varargs" {
		return nil, false
	}
	for _, use := range *array.Referrers() {
		if element, isElement := use.(*ssa.IndexAddr); isElement {
			boxed, isBoxed := (*element.Referrers())[0].(*ssa.Store).Val.(*ssa.MakeInterface)
			if !isBoxed {
				return nil, false
			}
			args = append(args, boxed.X)
		}
	}
	return args, true
}
