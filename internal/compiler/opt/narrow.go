package opt

// Narrowing: a GPU's registers have 32 bits, so 64-bit arithmetic takes two to four
// times the work. This does in 32 bits whatever range analysis shows to fit, and
// extends the result. Extensions that feed other narrowed operations fold away.
//
// It is the last pass that needs assumptions, so it also drops those.

import (
	"math"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

func narrow(f *ir.Func) bool {
	splitCriticalEdges(f)
	a := analyzeRanges(f, f.Dominators())
	f.Rewrite(a.narrowValue)
	for _, block := range f.Blocks {
		values := block.Values
		block.Values = nil
		for _, phi := range block.Phis {
			if ext, ok := extensionFor(a.ranges[phi.ID]); ok && phi.Type == ir.I64 {
				low := f.NewPhi(block, ir.I32, phi.Pos, phi.Args...)
				phi.ReplaceWith(f.At(block, phi.Pos).Op(ext, ir.I64, low))
			}
		}
		block.Values = append(block.Values, values...)
	}
	for _, block := range f.Blocks {
		for _, phi := range block.Phis {
			for i, arg := range phi.Args {
				if arg.Type != phi.Type {
					phi.Args[i] = low(f.At(block.Preds[i], phi.Pos), arg)
				}
			}
		}
	}
	f.Resolve()
	f.Remove(func(v *ir.Value) bool { return v.Op == ir.Assume })
	return true
}

// extensionFor returns the operation that recovers numbers in r from their low halves.
func extensionFor(r interval) (ir.Op, bool) {
	if r.within(uint32Range) {
		return ir.ExtU, true
	}
	return ir.ExtS, r.within(int32Range)
}

// low returns the low half of an I64, and anything else as it is.
func low(b *ir.Builder, v *ir.Value) *ir.Value {
	if v.Type != ir.I64 {
		return v
	}
	return b.Op(ir.Trunc, ir.I32, v)
}

// unsignedForm is the operation that gives the same result when no operand is negative.
var unsignedForm = map[ir.Op]ir.Op{
	ir.LtS: ir.LtU, ir.LeS: ir.LeU, ir.MinS: ir.MinU, ir.MaxS: ir.MaxU, ir.DivS: ir.DivU, ir.RemS: ir.RemU, ir.ShrS: ir.ShrU,
}

func (a *rangeAnalysis) narrowValue(b *ir.Builder, v *ir.Value) *ir.Value {
	if !v.Op.IsArithmetic() || v.Args[len(v.Args)-1].Type != ir.I64 && v.Args[0].Type != ir.I64 {
		return nil
	}
	operands := noValues
	for _, arg := range v.Args {
		if r := a.at(arg, a.point[v.ID]); arg.Type == ir.I64 && r.empty() {
			return nil
		} else if arg.Type == ir.I64 {
			operands = operands.union(r)
		}
	}
	inHalves := func(op ir.Op, t ir.Type) *ir.Value {
		args := make([]*ir.Value, len(v.Args))
		for i, arg := range v.Args {
			args[i] = low(b, arg)
		}
		return b.Op(op, t, args...)
	}
	signed, unsigned := operands.within(int32Range), operands.within(uint32Range)
	op := v.Op
	if other, ok := unsignedForm[op]; ok && unsigned && !signed {
		op = other
	}

	switch v.Op {
	case ir.Mul:
		if unsigned {
			return inHalves(ir.MulWideU, ir.I64)
		}
		if signed {
			return inHalves(ir.MulWideS, ir.I64)
		}
		fallthrough
	case ir.Add, ir.Sub, ir.And, ir.Or, ir.Xor, ir.Shl, ir.Select: // the low half depends only on the low halves
		if ext, ok := extensionFor(a.ranges[v.ID]); ok {
			return b.Op(ext, ir.I64, inHalves(op, ir.I32))
		}
	case ir.Eq, ir.Ne, ir.LtS, ir.LeS, ir.LtU, ir.LeU: // extending a sign keeps the unsigned order too
		if signed || unsigned {
			return inHalves(op, ir.Bool)
		}
	case ir.MinS, ir.MaxS, ir.DivS, ir.RemS, ir.ShrS, ir.MinU, ir.MaxU, ir.DivU, ir.RemU, ir.ShrU:
		if unsigned {
			return b.Op(ir.ExtU, ir.I64, inHalves(op, ir.I32))
		}
		if _, isSigned := unsignedForm[op]; isSigned && signed && operands.lo > math.MinInt32 {
			return b.Op(ir.ExtS, ir.I64, inHalves(op, ir.I32))
		}
	case ir.SToF, ir.UToF:
		if unsigned {
			return inHalves(ir.UToF, v.Type)
		}
		if signed && op == ir.SToF {
			return inHalves(op, v.Type)
		}
	}
	return nil
}
