package ir

// This file computes operations whose arguments are all constants.

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Fold returns the result of an arithmetic operation on constants. It returns nil
// if an argument is not constant, or if machines might disagree on the result.
func (f *Func) Fold(op Op, t Type, args ...*Value) *Value {
	if !op.IsArithmetic() {
		return nil
	}
	for _, a := range args {
		if !a.IsConst() {
			return nil
		}
	}
	x, y := args[0], args[len(args)-1]
	switch {
	case op == Select && x.Int != 0:
		return args[1]
	case op == Select:
		return y
	case op == Bitcast || op == PtrBits:
		return f.Const(t, x.Int)
	case op.IsCompare():
		return f.ConstBool(compareConsts(op, x, y))
	case op < FAdd:
		if r, ok := foldInt(op, x, y); ok {
			return f.Const(t, r)
		}
		return nil
	}
	return f.foldFloat(op, t, x, y)
}

func compareConsts(op Op, x, y *Value) bool {
	switch op {
	case Eq:
		return x.Int == y.Int
	case Ne:
		return x.Int != y.Int
	case LtS:
		return x.Int < y.Int
	case LeS:
		return x.Int <= y.Int
	case LtU:
		return x.Uint() < y.Uint()
	}
	return x.Uint() <= y.Uint()
}

func foldInt(op Op, xv, yv *Value) (result int64, ok bool) {
	x, y, ux, uy := xv.Int, yv.Int, xv.Uint(), yv.Uint()
	unused := 64 - xv.Type.Bits()
	if y == 0 && DivS <= op && op <= RemU {
		return 0, false
	}
	switch op {
	case Add:
		return x + y, true
	case Sub:
		return x - y, true
	case Mul, MulWideS:
		return x * y, true
	case MulWideU:
		return int64(ux * uy), true
	case MulHiU:
		hi, _ := bits.Mul64(ux<<unused, uy)
		return int64(hi), true
	case DivS:
		return x / y, true
	case DivU:
		return int64(ux / uy), true
	case RemS:
		return x % y, true
	case RemU:
		return int64(ux % uy), true
	case And:
		return x & y, true
	case Or:
		return x | y, true
	case Xor:
		return x ^ y, true
	case Shl:
		return x << uy, true
	case ShrS:
		return x >> uy, true
	case ShrU:
		return int64(ux >> uy), true
	case MinS:
		return min(x, y), true
	case MinU:
		return int64(min(ux, uy)), true
	case MaxS:
		return max(x, y), true
	case MaxU:
		return int64(max(ux, uy)), true
	case Not:
		return x ^ 1, true
	case ExtS, Trunc:
		return x, true
	case ExtU:
		return int64(ux), true
	case Ext8:
		return int64(int8(x)), true
	case Ext16:
		return int64(int16(x)), true
	case OnesCount:
		return int64(bits.OnesCount64(ux)), true
	case LeadingZeros:
		return int64(bits.LeadingZeros64(ux) - unused), true
	case Reverse:
		return int64(bits.Reverse64(ux) >> unused), true
	}
	return 0, false
}

// foldFloat works in float64. For these operations, rounding that to float32
// gives the same as rounding once.
func (f *Func) foldFloat(op Op, t Type, xv, yv *Value) *Value {
	x, y := xv.Float(), yv.Float()
	r := math.NaN()
	switch op {
	case FEq:
		return f.ConstBool(x == y)
	case FLt:
		return f.ConstBool(x < y)
	case FLe:
		return f.ConstBool(x <= y)
	case FToS, FToU:
		if x > -1 && x < 1<<31 || op == FToS && math.Abs(x) < 1<<31 {
			return f.Const(t, int64(x))
		}
	case SToF, UToF:
		if n := xv.Int; (n >= 0 || op == SToF) && -1<<53 <= n && n <= 1<<53 {
			r = float64(n)
		}
	case FAdd:
		r = x + y
	case FSub:
		r = x - y
	case FMul:
		r = x * y
	case FDiv:
		r = x / y
	case FNeg:
		r = -x
	case FAbs:
		r = math.Abs(x)
	case FSqrt:
		r = math.Sqrt(x)
	case FMin:
		r = min(x, y)
	case FMax:
		r = max(x, y)
	case FConvert:
		r = x
	}
	if math.IsNaN(r) {
		return nil
	}
	return f.ConstFloat(t, r)
}

// foldLoad reads a table at a constant offset.
func (f *Func) foldLoad(v *Value) *Value {
	base, offset := v.Args[0].SplitOffset()
	if base.Op != Symbol || v.Guard() != nil {
		return nil
	}
	table, size := base.Aux.(*Variable), v.Aux.(Access).Size
	if table.Space != Global || offset < 0 || offset > table.Size-size || v.Type == Opaque {
		return nil
	}
	if target := table.Pointers[offset&^7]; target != nil {
		if v.Type != Ptr {
			return nil
		}
		return f.Leaf(Symbol, Ptr, target)
	}
	var word [8]byte
	copy(word[:size], table.Data[offset:])
	return f.Const(v.Type, int64(binary.LittleEndian.Uint64(word[:])))
}
