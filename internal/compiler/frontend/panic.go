package frontend

// This file holds the messages of run-time panics, and translates calls of panic.

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"strings"

	"golang.org/x/tools/go/ssa"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

var (
	siteNil     = &ir.Site{Text: "invalid memory address or nil pointer dereference"}
	siteDivide  = &ir.Site{Text: "integer divide by zero"}
	siteShift   = &ir.Site{Text: "negative shift amount"}
	siteMake    = &ir.Site{Text: "makeslice: len out of range"}
	siteConvert = &ir.Site{Text: "cannot convert slice with length {y} to array or pointer to array with length {x}"}
)

// A boundsSite is the message for an index that is too large, and for a negative one.
type boundsSite struct{ large, negative string }

const sliceBounds = "slice bounds out of range "

var (
	siteIndex        = boundsSite{"index out of range [{x}] with length {y}", "index out of range [{x}]"}
	siteHighLength   = boundsSite{sliceBounds + "[:{x}] with length {y}", sliceBounds + "[:{x}]"}
	siteHighCapacity = boundsSite{sliceBounds + "[:{x}] with capacity {y}", sliceBounds + "[:{x}]"}
	siteLow          = boundsSite{sliceBounds + "[{x}:{y}]", sliceBounds + "[{x}:]"}
	siteMaxLength    = boundsSite{sliceBounds + "[::{x}] with length {y}", sliceBounds + "[::{x}]"}
	siteMaxCapacity  = boundsSite{sliceBounds + "[::{x}] with capacity {y}", sliceBounds + "[::{x}]"}
	siteHighOfThree  = boundsSite{sliceBounds + "[:{x}:{y}]", sliceBounds + "[:{x}:]"}
	siteLowOfThree   = boundsSite{sliceBounds + "[{x}:{y}:]", sliceBounds + "[{x}::]"}
)

func (s boundsSite) describe(signed bool) *ir.Site {
	if signed {
		return &ir.Site{Text: s.large, Negative: s.negative}
	}
	return &ir.Site{Text: strings.Replace(s.large, "{x}", "{ux}", 1)}
}

// check panics unless ok. The message may show up to two I64s.
func (t *translator) check(ok *ir.Value, site *ir.Site, shown ...*ir.Value) {
	if !ok.Is(1) {
		args := value{ok, t.int(0), t.int(0)}
		copy(args[1:], shown)
		t.Emit(ir.Check, ir.Void, 0, site, args...)
	}
}

// escape quotes text for use in a site's message.
func escape(text string) string { return strings.ReplaceAll(text, "{", "{{") }

func (f *frame) panic(arg ssa.Value) {
	text, operands, ok := f.panicMessage(arg)
	var shown value
	for _, operand := range operands {
		shown = append(shown, f.shownBits(f.scalar(operand), operand.Type()))
	}
	if !ok {
		text, shown = f.describeValue(f.scalar(arg))
	}
	f.check(f.ConstBool(false), &ir.Site{Text: text}, shown...)
}

// placeholder returns how a message shows a value of a type as x, if it can.
func placeholder(typ types.Type) string {
	switch {
	case types.NewMethodSet(typ).Len() > 0: // which might print it differently
		return ""
	case hasInfo(typ, types.IsUnsigned):
		return "{ux}"
	case isInteger(typ):
		return "{x}"
	case isFloat(typ):
		return "{fx}"
	case hasInfo(typ, types.IsBoolean):
		return "{bx}"
	}
	return ""
}

// shownBits returns a number or bool in the form that a panic record holds it.
func (t *translator) shownBits(x *ir.Value, typ types.Type) *ir.Value {
	if x.Type.IsFloat() {
		return t.Op(ir.Bitcast, ir.I64, t.Op(ir.FConvert, ir.F64, x))
	}
	return t.widen(t.toMemory(x), typ)
}

// describeValue returns the message for panicking with an interface.
func (f *frame) describeValue(v *ir.Value) (text string, shown value) {
	if v.IsConst() {
		return "panic called with nil argument", nil
	}
	if v.Op != ir.Interface {
		return "panic", nil
	}
	typ := v.Aux.(types.Type)
	if isString(typ) {
		if s, ok := constantString(v.Args); ok {
			return "panic: " + escape(s), nil
		}
	}
	if p := placeholder(typ); p != "" {
		return "panic: " + p, value{f.shownBits(v.Args[0], typ)}
	}
	return "panic with a value of type " + escape(f.typeName(typ)), nil
}

// panicMessage recognises arguments of panic that a kernel could not build, but
// whose message is known: a package-level error, errors.New, and fmt.Sprintf or
// fmt.Errorf of up to two integers. It returns the integers too.
func (f *frame) panicMessage(v ssa.Value) (text string, operands []ssa.Value, ok bool) {
	switch v := v.(type) {
	case *ssa.MakeInterface:
		return f.panicMessage(v.X)
	case *ssa.ChangeInterface:
		return f.panicMessage(v.X)
	case *ssa.UnOp:
		if global, isGlobal := v.X.(*ssa.Global); isGlobal && v.Op == token.MUL && types.IsInterface(v.Type()) {
			return f.errorText(global), nil, true
		}
	case *ssa.Call:
		callee := v.Call.StaticCallee()
		if callee == nil || len(v.Call.Args) == 0 {
			break
		}
		first, isConst := v.Call.Args[0].(*ssa.Const)
		switch name := callee.String(); {
		case isConst && name == "errors.New":
			return "panic: " + escape(constant.StringVal(first.Value)), nil, true
		case isConst && (name == "fmt.Sprintf" || name == "fmt.Errorf"):
			if operands, ok = variadicArguments(v.Call.Args[1]); ok {
				text, ok = formatMessage(constant.StringVal(first.Value), operands)
				return "panic: " + text, operands, ok
			}
		}
	}
	return "", nil, false
}

// formatMessage replaces each %d or %v with the placeholder for an integer.
func formatMessage(format string, operands []ssa.Value) (text string, ok bool) {
	pieces := strings.Split(strings.ReplaceAll(escape(format), "%v", "%d"), "%d")
	if len(operands) > 2 || len(pieces) != len(operands)+1 || strings.Count(format, "%") != len(operands) {
		return "", false
	}
	text = pieces[0]
	for i, operand := range operands {
		p := placeholder(operand.Type())
		if p == "" || !isInteger(operand.Type()) {
			return "", false
		}
		text += strings.Replace(p, "x", "xy"[i:i+1], 1) + pieces[i+1]
	}
	return text, true
}

// errorText returns the message for panicking with a package-level error.
func (f *frame) errorText(global *ssa.Global) string {
	switch global.String() {
	case "math/bits.divideError":
		return siteDivide.Text
	case "math/bits.overflowError":
		return "integer overflow"
	}
	info := f.loaded[global.Pkg.Pkg].TypesInfo
	if call, ok := f.initializer(global).(*ast.CallExpr); ok {
		if callee := typeutil.StaticCallee(info, call); callee != nil && callee.FullName() == "errors.New" {
			if c := info.Types[call.Args[0]].Value; c != nil {
				return "panic: " + escape(constant.StringVal(c))
			}
		}
	}
	return "panic: " + global.Name()
}

// onlyDescribesPanic reports whether v is part of an argument that panicMessage
// recognises, and has no other use. It then need not be computed.
func (f *frame) onlyDescribesPanic(v ssa.Value) bool {
	for user := v; len(*user.Referrers()) == 1; {
		switch use := (*user.Referrers())[0].(type) {
		case *ssa.Panic:
			_, _, ok := f.panicMessage(v)
			return ok
		case *ssa.MakeInterface, *ssa.ChangeInterface:
			user = use.(ssa.Value)
		default:
			return false
		}
	}
	return false
}

// initializer returns the expression that a variable is declared with, or nil.
func (p *Program) initializer(global *ssa.Global) ast.Expr {
	for _, init := range p.loaded[global.Pkg.Pkg].TypesInfo.InitOrder {
		for _, v := range init.Lhs {
			if v == global.Object() {
				return init.Rhs
			}
		}
	}
	return nil
}
