package frontend

// This file translates constants, operators and conversions.

import (
	"go/constant"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/ssa"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

// constant returns c as a value of a type. A nil c is the zero value.
func (t *translator) constant(typ types.Type, c constant.Value) value {
	if c == nil {
		return t.zero(typ)
	}
	if isString(typ) {
		return t.stringValue(constant.StringVal(c))
	}
	switch s := t.layout(typ)[0]; s.typ {
	case ir.Bool:
		return value{t.ConstBool(constant.BoolVal(c))}
	case ir.F32:
		x, _ := constant.Float32Val(constant.ToFloat(c))
		return value{t.ConstFloat(ir.F32, float64(x))}
	case ir.F64:
		x, _ := constant.Float64Val(constant.ToFloat(c))
		return value{t.ConstFloat(ir.F64, x)}
	default:
		n, exact := constant.Int64Val(constant.ToInt(c))
		if !exact {
			u, _ := constant.Uint64Val(constant.ToInt(c))
			n = int64(u)
		}
		return value{t.wrap(s, t.Const(s.typ, n))}
	}
}

// wrap cuts the result of arithmetic on an 8-bit or 16-bit integer back to size.
func (t *translator) wrap(s scalar, x *ir.Value) *ir.Value {
	switch {
	case s.typ != ir.I32 || s.size == 4:
		return x
	case !s.signed:
		return t.WithConst(ir.And, x, 1<<(8*s.size)-1)
	case s.size == 1:
		return t.Op(ir.Ext8, ir.I32, x)
	}
	return t.Op(ir.Ext16, ir.I32, x)
}

// pick returns the operation that suits the sign of s.
func (s scalar) pick(signed, unsigned ir.Op) ir.Op {
	if s.signed {
		return signed
	}
	return unsigned
}

// widen converts an integer of a type to 64 bits.
func (t *translator) widen(x *ir.Value, typ types.Type) *ir.Value {
	if x.Type == ir.I64 {
		return x
	}
	return t.Op(basicScalar(typ).pick(ir.ExtS, ir.ExtU), ir.I64, x)
}

func (f *frame) unary(in *ssa.UnOp) value {
	if in.Op == token.ARROW {
		f.refuseChannel()
	}
	f.checkHalfOperation(in.Op.String(), in.Type())
	x, s := f.scalar(in.X), basicScalar(in.Type())
	switch {
	case in.Op == token.NOT:
		return value{f.Not(x)}
	case in.Op == token.XOR:
		return value{f.wrap(s, f.WithConst(ir.Xor, x, -1))}
	case s.typ.IsFloat():
		return value{f.Op(ir.FNeg, s.typ, x)}
	}
	return value{f.wrap(s, f.Binary(ir.Sub, f.Const(s.typ, 0), x))}
}

func (f *frame) binary(in *ssa.BinOp) value {
	typ := in.X.Type()
	if in.Op != token.EQL && in.Op != token.NEQ {
		f.checkHalfOperation(in.Op.String(), typ)
	}
	xs, ys := f.get(in.X), f.get(in.Y)
	switch {
	case isString(typ):
		return f.stringOperator(in.Op, xs, ys)
	case in.Op == token.EQL:
		return value{f.equal(typ, xs, ys)}
	case in.Op == token.NEQ:
		return value{f.Not(f.equal(typ, xs, ys))}
	}
	x, y, s := xs[0], ys[0], basicScalar(typ)
	less, lessOrEqual := s.pick(ir.LtS, ir.LtU), s.pick(ir.LeS, ir.LeU)
	if s.typ.IsFloat() {
		less, lessOrEqual = ir.FLt, ir.FLe
	}
	switch {
	case in.Op == token.LSS:
		return value{f.Compare(less, x, y)}
	case in.Op == token.LEQ:
		return value{f.Compare(lessOrEqual, x, y)}
	case in.Op == token.GTR:
		return value{f.Compare(less, y, x)}
	case in.Op == token.GEQ:
		return value{f.Compare(lessOrEqual, y, x)}
	case s.typ.IsFloat():
		return value{f.floatOperator(in, x, y)}
	case in.Op == token.SHL:
		return value{f.wrap(s, f.Binary(ir.Shl, x, f.shiftCount(y, in.Y.Type())))}
	case in.Op == token.SHR:
		return value{f.Binary(s.pick(ir.ShrS, ir.ShrU), x, f.shiftCount(y, in.Y.Type()))}
	case in.Op == token.QUO || in.Op == token.REM:
		return value{f.divide(in.Op, s, x, y)}
	case in.Op == token.AND_NOT:
		return value{f.Binary(ir.And, x, f.WithConst(ir.Xor, y, -1))}
	}
	return value{f.wrap(s, f.Binary(integerOps[in.Op], x, y))}
}

var (
	integerOps = map[token.Token]ir.Op{
		token.ADD: ir.Add, token.SUB: ir.Sub, token.MUL: ir.Mul, token.AND: ir.And, token.OR: ir.Or, token.XOR: ir.Xor,
	}
	floatOps = map[token.Token]ir.Op{token.ADD: ir.FAdd, token.SUB: ir.FSub, token.MUL: ir.FMul, token.QUO: ir.FDiv}
)

func (f *frame) floatOperator(in *ssa.BinOp, x, y *ir.Value) *ir.Value {
	if (in.Op == token.ADD || in.Op == token.SUB) && f.initializing == nil { // a table holds what it would on amd64
		signed := func(v *ir.Value) *ir.Value {
			if in.Op == token.SUB {
				return f.Op(ir.FNeg, v.Type, v)
			}
			return v
		}
		if p, ok := in.Y.(*ssa.BinOp); ok && p.Op == token.MUL && f.fusable[p.Pos()] {
			return f.Op(ir.FMA, x.Type, signed(f.scalar(p.X)), f.scalar(p.Y), x)
		}
		if p, ok := in.X.(*ssa.BinOp); ok && p.Op == token.MUL && f.fusable[p.Pos()] {
			return f.Op(ir.FMA, x.Type, f.scalar(p.X), f.scalar(p.Y), signed(y))
		}
	}
	return f.Binary(floatOps[in.Op], x, y)
}

// shiftCount checks the count of a shift, and makes it an I32.
func (t *translator) shiftCount(count *ir.Value, typ types.Type) *ir.Value {
	if basicScalar(typ).signed {
		t.check(t.Compare(ir.LeS, t.Const(count.Type, 0), count), siteShift)
	}
	if count.Type == ir.I32 {
		return count
	}
	return t.Op(ir.Trunc, ir.I32, t.WithConst(ir.MinU, count, 64))
}

func (t *translator) divide(op token.Token, s scalar, x, y *ir.Value) *ir.Value {
	zero := t.Const(s.typ, 0)
	t.check(t.Compare(ir.Ne, y, zero), siteDivide)
	result, byMinusOne := t.Binary(s.pick(ir.RemS, ir.RemU), x, y), zero
	if op == token.QUO {
		result, byMinusOne = t.Binary(s.pick(ir.DivS, ir.DivU), x, y), t.Binary(ir.Sub, zero, x)
	}
	if s.signed && s.size >= 4 { // Go defines the quotient that overflows, and PTX does not
		result = t.Select(t.Compare(ir.Eq, y, t.Const(s.typ, -1)), byMinusOne, result)
	}
	return t.wrap(s, result)
}

// equal compares two values of a type as == does.
func (t *translator) equal(typ types.Type, x, y value) *ir.Value {
	all := t.ConstBool(true)
	switch u := typ.Underlying().(type) {
	case *types.Struct:
		for i := range u.NumFields() {
			if field := u.Field(i); field.Name() != "_" {
				all = t.Binary(ir.And, all, t.equal(field.Type(), part(x, i, u.Field), part(y, i, u.Field)))
			}
		}
		return all
	case *types.Array:
		for n := countScalars(u.Elem()); len(x) > 0; x, y = x[n:], y[n:] {
			all = t.Binary(ir.And, all, t.equal(u.Elem(), x[:n], y[:n]))
		}
		return all
	}
	switch a, b := x[0], y[0]; {
	case isString(typ):
		return t.stringOperator(token.EQL, x, y)[0]
	case a.Type == ir.Opaque && !a.IsConst() && !b.IsConst():
		t.refuse("compare the values that they hold", "a kernel can compare an interface only with nil")
	case a.Type == ir.Bool:
		return t.Not(t.Binary(ir.Xor, a, b))
	case a.Type.IsFloat():
		return t.Compare(ir.FEq, a, b)
	}
	return t.Compare(ir.Eq, x[0], y[0]) // a slice is compared only with nil
}

func (t *translator) convert(v value, from, to types.Type) value {
	if isPointer(from) && isPointer(to) {
		return v
	}
	if isPointer(from) || isPointer(to) {
		t.refuse("use a slice, or unsafe.Add", "a kernel cannot convert between pointers and uintptr")
	}
	if !hasInfo(from, types.IsNumeric) || !hasInfo(to, types.IsNumeric) {
		t.refuse("use an array of bytes", "converting %s to %s needs the heap, which a kernel does not have",
			t.typeName(from), t.typeName(to))
	}
	x, source, target := v[0], t.layout(from)[0], t.layout(to)[0]
	switch {
	case isFloat(from) && isFloat(to):
		x = t.Op(ir.FConvert, target.typ, x)
	case isFloat(to):
		x = t.Op(source.pick(ir.SToF, ir.UToF), target.typ, x)
	case isFloat(from):
		x = t.Op(target.pick(ir.FToS, ir.FToU), target.typ, x)
	case target.typ == ir.I64:
		x = t.widen(x, from)
	case source.typ == ir.I64:
		x = t.Op(ir.Trunc, ir.I32, x)
	}
	return value{t.wrap(target, x)}
}
