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
	result, ok := Evaluate(op, t, args...)
	if !ok || t.IsFloat() && op != Bitcast && op != Select && math.IsNaN((&Value{Type: t, Int: result}).Float()) {
		return nil
	}
	return f.Const(t, result)
}

// Evaluate returns the bits of the result of an arithmetic operation, given the
// Type and Int of its arguments. It fails where the result is unspecified.
func Evaluate(op Op, t Type, args ...*Value) (result int64, ok bool) {
	x, y := args[0], args[len(args)-1]
	switch {
	case op == Select && x.Int != 0:
		result, ok = args[1].Int, true
	case op == Select || op == Bitcast || op == PtrBits:
		result, ok = y.Int, true
	case op.IsCompare():
		result, ok = oneIf(compareConsts(op, x, y)), true
	case op < FAdd:
		result, ok = foldInt(op, x, y)
	default:
		result, ok = foldFloat(op, t, args)
	}
	if t.Bits() == 32 {
		result = int64(int32(result))
	}
	return result, ok
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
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
func foldFloat(op Op, t Type, args []*Value) (result int64, ok bool) {
	x, y := args[0].Float(), args[len(args)-1].Float()
	var r float64
	switch op {
	case FEq:
		return oneIf(x == y), true
	case FLt:
		return oneIf(x < y), true
	case FLe:
		return oneIf(x <= y), true
	case FToS:
		return int64(x), math.Abs(x) < math.Ldexp(1, t.Bits()-1)
	case FToU:
		return int64(uint64(x)), x > -1 && x < math.Ldexp(1, t.Bits())
	case SToF:
		if r = float64(args[0].Int); t == F32 {
			r = float64(float32(args[0].Int))
		}
	case UToF:
		if r = float64(args[0].Uint()); t == F32 {
			r = float64(float32(args[0].Uint()))
		}
	case FAdd:
		r = x + y
	case FSub:
		r = x - y
	case FMul:
		r = x * y
	case FDiv:
		r = x / y
	case FMin:
		r = min(x, y)
	case FMax:
		r = max(x, y)
	case FMA:
		if r = math.FMA(x, args[1].Float(), y); t == F32 {
			return 0, false // which would round twice
		}
	default:
		unary := unaryFloatOps[op]
		if unary == nil {
			return 0, false
		}
		r = unary(x)
	}
	return floatBits(t, r), true
}

var unaryFloatOps = map[Op]func(float64) float64{
	FNeg: func(x float64) float64 { return -x }, FConvert: func(x float64) float64 { return x },
	FAbs: math.Abs, FSqrt: math.Sqrt, FFloor: math.Floor, FCeil: math.Ceil, FTrunc: math.Trunc, FRoundEven: math.RoundToEven,
}

// floatBits rounds x to a type. It gives the same NaN on every machine.
func floatBits(t Type, x float64) int64 {
	switch {
	case t == F32 && math.IsNaN(x):
		return 0x7fc00000
	case t == F32:
		return int64(math.Float32bits(float32(x)))
	case math.IsNaN(x):
		x = math.NaN()
	}
	return int64(math.Float64bits(x))
}

// Read returns the number at an offset in v, and the variable that it is an offset
// in if it is a pointer. It fails for what is not in v, and for a part of a pointer.
func (v *Variable) Read(at, size int64) (number int64, target *Variable, ok bool) {
	if at < 0 || at > v.Size-size {
		return 0, nil, false
	}
	var word [8]byte
	copy(word[:size], v.Data[at:])
	target = v.Pointers[at&^7]
	return int64(binary.LittleEndian.Uint64(word[:])), target, target == nil || size == 8
}

// foldLoad reads a table at a constant offset.
func (b *Builder) foldLoad(v *Value) *Value {
	base, offset := v.Args[0].SplitOffset()
	if base.Op != Symbol || base.Aux.(*Variable).Space != Global || v.Guard() != nil {
		return nil
	}
	switch number, target, ok := base.Aux.(*Variable).Read(offset, v.Aux.(Access).Size); {
	case !ok:
	case target == nil:
		return b.Const(v.Type, number)
	case v.Type == Ptr:
		return b.WithConst(PtrAdd, b.Leaf(Symbol, Ptr, target), number)
	}
	return nil
}
