package frontend

// This file refuses code that takes a Float16 or BFloat16 for a number. To Go they
// are integers, so such code compiles, and then computes with their bits.

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/ssa"
)

// halfName returns "Float16" or "BFloat16" for those types, and "" for any other.
func halfName(t types.Type) string {
	if named, ok := types.Unalias(t).(*types.Named); ok {
		if o := named.Obj(); (o.Name() == "Float16" || o.Name() == "BFloat16") && o.Pkg().Path() == allocPath {
			return o.Name()
		}
	}
	return ""
}

// implementsHalves reports whether the function is purecuda's own, and so means the bits.
func (f *frame) implementsHalves() bool {
	pkg := packageOf(f.fn)
	return pkg != nil && f.isLibrary(pkg) && !f.isStandard(pkg)
}

// checkHalfOperation refuses an operator, min or max on a half. It is not for == and !=.
func (f *frame) checkHalfOperation(op string, operand types.Type) {
	if name := halfName(operand); name != "" && !f.implementsHalves() {
		f.refuse("compute with x.Float32(), and store kernel.To"+name+"(result); for the bits, use uint16(x)",
			"%s on a %s would use its bits as an integer, and not its value", op, name)
	}
}

// checkHalfConversion refuses a conversion between a half and any other kind of float.
func (f *frame) checkHalfConversion(from, to types.Type) {
	source, target := halfName(from), halfName(to)
	var remedy string
	switch {
	case source == target || f.implementsHalves():
		return
	case source != "" && target != "":
		remedy = "use kernel.To" + target + "(x.Float32())"
	case isFloat(from):
		source, remedy = f.typeName(from), "use kernel.To"+target+"(x), which takes a float32"
	case isFloat(to):
		target, remedy = f.typeName(to), "use x.Float32()"
	default:
		return
	}
	f.refuse(remedy, "converting %s to %s would not keep the value, because Go takes a 16-bit float for an integer", source, target)
}

// source returns the function or the initializer that is being translated, as written.
// The node is nil for a function that go/ssa made up.
func (f *frame) source() (*packages.Package, ast.Node) {
	pkg := f.loaded[packageOf(f.fn)]
	if f.fn.Synthetic == packageInitializer {
		for _, initializer := range pkg.TypesInfo.InitOrder {
			if initializer.Lhs[0] == f.initializing.Object() {
				return pkg, initializer.Rhs
			}
		}
	}
	return pkg, f.fn.Syntax()
}

// checkFoldedHalves checks the conversions and comparisons of constants, for which
// go/ssa has no instructions.
func (f *frame) checkFoldedHalves() {
	pkg, source := f.source()
	if source == nil || f.isLibrary(pkg.Types) {
		return
	}
	info, start := pkg.TypesInfo, f.Pos
	for n := range ast.Preorder(source) {
		e, ok := n.(ast.Expr)
		if !ok || info.Types[e].Value == nil {
			continue
		}
		f.moveTo(e.Pos())
		if operand := converted(info, e); operand != nil && halfName(info.TypeOf(operand)) != "" {
			f.checkHalfConversion(info.TypeOf(operand), info.TypeOf(e))
		} else if b, ok := e.(*ast.BinaryExpr); ok && b.Op != token.EQL && b.Op != token.NEQ && hasInfo(info.TypeOf(e), types.IsBoolean) {
			f.checkHalfOperation(b.Op.String(), info.TypeOf(b.X))
		}
	}
	f.Pos = start
}

// checkHalfConstant refuses a constant half that is not zero, unless it is written as
// bits. go/ssa keeps neither a constant's place nor its spelling, so the source is
// searched for its value.
func (f *frame) checkHalfConstant(c *ssa.Const) {
	name := halfName(c.Type())
	if name == "" || c.Value == nil || constant.Sign(c.Value) == 0 || f.implementsHalves() {
		return
	}
	pkg, source := f.source()
	if source == nil {
		return
	}
	if f.halfNumbers[source] == nil {
		f.halfNumbers[source] = f.findHalfNumbers(pkg, source)
	}
	if at, found := f.halfNumbers[source][c.Uint64()]; found {
		f.moveTo(at)
		f.refuse("use kernel.To"+name+"("+c.Value.String()+"); for bits, convert a hexadecimal literal or a uint16, as in kernel."+name+"(0x3c00)",
			"the constant %v would be the bits of a %s, and not its value", c.Value, name)
	}
}

// findHalfNumbers returns, by value, the places of the constants that are not written
// as bits and whose type is a half or a type parameter.
func (p *Program) findHalfNumbers(pkg *packages.Package, source ast.Node) map[uint64]token.Pos {
	info, places := pkg.TypesInfo, map[uint64]token.Pos{}
	ast.Inspect(source, func(n ast.Node) bool {
		e, ok := n.(ast.Expr)
		if !ok {
			return true
		}
		typ, val := info.Types[e].Type, info.Types[e].Value
		if operand := converted(info, e); operand != nil {
			val = info.Types[operand].Value // to Go, T(1) is no constant if T is a type parameter
		}
		if val == nil {
			return true
		}
		if _, generic := types.Unalias(typ).(*types.TypeParam); (generic || halfName(typ) != "") && !p.isBits(pkg, e) {
			if n, exact := constant.Uint64Val(constant.ToInt(val)); exact && !places[n].IsValid() {
				places[n] = e.Pos()
			}
		}
		return false
	})
	return places
}

// converted returns the operand of e if e is a conversion, and otherwise nil.
func converted(info *types.Info, e ast.Expr) ast.Expr {
	if call, ok := ast.Unparen(e).(*ast.CallExpr); ok && info.Types[call.Fun].IsType() {
		return ast.Unparen(call.Args[0])
	}
	return nil
}

// isBits reports whether a constant converts a hexadecimal literal or a constant of an
// integer type, or is the name of such a conversion.
func (p *Program) isBits(pkg *packages.Package, e ast.Expr) bool {
	info := pkg.TypesInfo
	if c := namedConstant(info, e); c != nil {
		declaration := p.declarationOf(c)
		return halfName(c.Type()) != "" && declaration != nil && p.isBits(p.loaded[c.Pkg()], declaration)
	}
	operand := converted(info, e)
	if operand == nil {
		return false
	}
	if literal, ok := operand.(*ast.BasicLit); ok {
		return literal.Kind == token.INT && strings.HasPrefix(strings.ToLower(literal.Value), "0x")
	}
	if halfName(info.TypeOf(operand)) != "" {
		return p.isBits(pkg, operand)
	}
	// info has the type that an untyped operand ends with, so it is checked again alone.
	alone := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
	err := types.CheckExpr(pkg.Fset, pkg.Types, operand.Pos(), operand, alone)
	return err == nil && isInteger(alone.TypeOf(operand)) && !hasInfo(alone.TypeOf(operand), types.IsUntyped)
}

// namedConstant returns the constant that e is the name of, or nil.
func namedConstant(info *types.Info, e ast.Expr) *types.Const {
	e = ast.Unparen(e)
	if qualified, ok := e.(*ast.SelectorExpr); ok {
		e = qualified.Sel
	}
	name, _ := e.(*ast.Ident)
	c, _ := info.Uses[name].(*types.Const)
	return c
}

// declarationOf returns the expression that c is declared with, or nil if it has none.
func (p *Program) declarationOf(c *types.Const) ast.Expr {
	if c.Pkg() == nil { // iota
		return nil
	}
	for _, file := range p.loaded[c.Pkg()].Syntax {
		for n := range ast.Preorder(file) {
			if spec, ok := n.(*ast.ValueSpec); ok && len(spec.Values) == len(spec.Names) {
				if i := slices.IndexFunc(spec.Names, func(name *ast.Ident) bool { return name.Pos() == c.Pos() }); i >= 0 {
					return spec.Values[i]
				}
			}
		}
	}
	return nil
}
