package frontend

// This file turns a package-level variable that is never written into a table in
// the GPU's memory.

import (
	"encoding/binary"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/ssa"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

const (
	passAsParameter = "pass it to the kernel as a parameter"
	maxTableBytes   = 4 << 20
)

func (t *translator) table(global *ssa.Global) *ir.Variable {
	if table := t.tables[global]; table != nil {
		return table
	}
	typ := elementOf(global.Type())
	switch typ.Underlying().(type) {
	case *types.Map:
		t.refuseMap()
	case *types.Chan:
		t.refuseChannel()
	case *types.Signature, *types.Interface:
		t.refuse("call a function by its name", "a kernel cannot make a dynamic call through the package-level variable %s", global.Name())
	}
	t.refuseIfWritten(global)
	table := t.newTable(global.Name(), typ)
	if expr := t.initializer(global); expr != nil {
		(&tableWriter{t, global, t.loaded[global.Pkg.Pkg].TypesInfo}).write(table, 0, typ, expr)
	}
	t.tables[global] = table
	return table
}

func (t *translator) newTable(name string, typ types.Type) *ir.Variable {
	size := sizes.Sizeof(typ)
	if size < 0 || size > maxTableBytes {
		t.refuse(passAsParameter, "the package-level variable %s takes more than %d MiB", name, maxTableBytes>>20)
	}
	return &ir.Variable{Name: name, Space: ir.Global, Size: size, Align: 16, Data: make([]byte, size), Pointers: map[int64]*ir.Variable{}}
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

// A tableWriter evaluates the initializer of one variable.
type tableWriter struct {
	*translator
	global *ssa.Global
	info   *types.Info
}

// write puts the value of expr, of a type, at an offset in a table.
func (w *tableWriter) write(table *ir.Variable, at int64, typ types.Type, expr ast.Expr) {
	expr = ast.Unparen(expr)
	tv := w.info.Types[expr]
	if address, ok := expr.(*ast.UnaryExpr); ok && address.Op == token.AND {
		if literal, ok := ast.Unparen(address.X).(*ast.CompositeLit); ok {
			expr = literal
		}
	}
	literal, isLiteral := expr.(*ast.CompositeLit)
	switch {
	case tv.IsNil():
	case types.IsInterface(typ):
		w.refuseInitializer()
	case tv.Value != nil:
		w.put(table, at, typ, w.constant(typ, tv.Value))
	case isLiteral:
		w.writeLiteral(table, at, typ, literal)
	default:
		w.put(table, at, typ, w.evaluate(typ, expr))
	}
}

func (w *tableWriter) refuseInitializer() {
	w.refuse("write its value as a literal, or "+passAsParameter,
		"the value of the package-level variable %s cannot be worked out when the kernel is compiled", w.global.Name())
}

func (w *tableWriter) evaluate(types.Type, ast.Expr) value {
	w.refuseInitializer()
	return nil
}

// put writes constants and the addresses of tables.
func (w *tableWriter) put(table *ir.Variable, at int64, typ types.Type, v value) {
	for i, s := range w.layout(typ) {
		if v[i].Op == ir.Symbol {
			table.Pointers[at+s.offset] = v[i].Aux.(*ir.Variable)
			continue
		}
		copy(table.Data[at+s.offset:][:s.size], binary.LittleEndian.AppendUint64(nil, uint64(v[i].Int)))
	}
}

func (w *tableWriter) writeLiteral(table *ir.Variable, at int64, typ types.Type, literal *ast.CompositeLit) {
	switch u := typ.Underlying().(type) {
	case *types.Array:
		w.eachElement(literal, func(i int64, expr ast.Expr) {
			w.write(table, at+i*sizes.Sizeof(u.Elem()), u.Elem(), expr)
		})
	case *types.Slice:
		var n int64
		w.eachElement(literal, func(i int64, _ ast.Expr) { n = max(n, i+1) })
		w.put(table, at, typ, value{w.separate(types.NewArray(u.Elem(), n), literal), w.int(n), w.int(n)})
	case *types.Pointer:
		w.put(table, at, typ, value{w.separate(u.Elem(), literal)})
	case *types.Struct:
		offsets := fieldOffsets(u)
		for i, expr := range literal.Elts {
			if pair, keyed := expr.(*ast.KeyValueExpr); keyed {
				for i = 0; u.Field(i).Name() != pair.Key.(*ast.Ident).Name; {
					i++
				}
				expr = pair.Value
			}
			w.write(table, at+offsets[i], u.Field(i).Type(), expr)
		}
	default:
		w.refuseMap()
	}
}

// separate returns the address of a new table that holds a literal.
func (w *tableWriter) separate(typ types.Type, literal *ast.CompositeLit) *ir.Value {
	table := w.newTable(w.global.Name(), typ)
	w.writeLiteral(table, 0, typ, literal)
	return w.Leaf(ir.Symbol, ir.Ptr, table)
}

func (w *tableWriter) eachElement(literal *ast.CompositeLit, visit func(i int64, expr ast.Expr)) {
	var i int64
	for _, expr := range literal.Elts {
		if pair, keyed := expr.(*ast.KeyValueExpr); keyed {
			i, _ = constant.Int64Val(constant.ToInt(w.info.Types[pair.Key].Value))
			expr = pair.Value
		}
		visit(i, expr)
		i++
	}
}
