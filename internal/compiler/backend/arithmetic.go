package backend

// This file selects the instructions for arithmetic.

import (
	"fmt"
	"math/bits"

	"github.com/purecuda/purecuda/internal/compiler/ir"
	"github.com/purecuda/purecuda/internal/ptx"
)

// mnemonics holds the operations that are one instruction, with the same operands.
// In these, [1] is the width of the result and [2] that of the first argument.
// Floats name their rounding, which stops the assembler from fusing them.
var mnemonics = map[ir.Op]string{
	ir.Add: "add.s%[1]d", ir.Sub: "sub.s%[1]d", ir.Mul: "mul.lo.s%[1]d", ir.MulHiU: "mul.hi.u%[1]d",
	ir.MulWideS: "mul.wide.s%[2]d", ir.MulWideU: "mul.wide.u%[2]d",
	ir.DivS: "div.s%[1]d", ir.DivU: "div.u%[1]d", ir.RemS: "rem.s%[1]d", ir.RemU: "rem.u%[1]d",
	ir.And: "and.b%[1]d", ir.Or: "or.b%[1]d", ir.Xor: "xor.b%[1]d",
	ir.Shl: "shl.b%[1]d", ir.ShrS: "shr.s%[1]d", ir.ShrU: "shr.u%[1]d",
	ir.MinS: "min.s%[1]d", ir.MinU: "min.u%[1]d", ir.MaxS: "max.s%[1]d", ir.MaxU: "max.u%[1]d",
	ir.Eq: "setp.eq.s%[2]d", ir.Ne: "setp.ne.s%[2]d", ir.LtS: "setp.lt.s%[2]d", ir.LeS: "setp.le.s%[2]d",
	ir.LtU: "setp.lt.u%[2]d", ir.LeU: "setp.le.u%[2]d",
	ir.ExtS: "cvt.s64.s%[2]d", ir.ExtU: "cvt.u64.u%[2]d", ir.Trunc: "cvt.u32.u%[2]d",
	ir.Ext8: "cvt.s%[1]d.s8", ir.Ext16: "cvt.s%[1]d.s16",
	ir.OnesCount: "popc.b%[2]d", ir.LeadingZeros: "clz.b%[2]d", ir.Reverse: "brev.b%[1]d",

	ir.FAdd: "add.rn.f%[1]d", ir.FSub: "sub.rn.f%[1]d", ir.FMul: "mul.rn.f%[1]d", ir.FDiv: "div.rn.f%[1]d",
	ir.FMA: "fma.rn.f%[1]d", ir.FNeg: "neg.f%[1]d", ir.FAbs: "abs.f%[1]d", ir.FSqrt: "sqrt.rn.f%[1]d",
	ir.FFloor: "cvt.rmi.f%[1]d.f%[1]d", ir.FCeil: "cvt.rpi.f%[1]d.f%[1]d",
	ir.FTrunc: "cvt.rzi.f%[1]d.f%[1]d", ir.FRoundEven: "cvt.rni.f%[1]d.f%[1]d",
	ir.FEq: "setp.eq.f%[2]d", ir.FLt: "setp.lt.f%[2]d", ir.FLe: "setp.le.f%[2]d",
	ir.SToF: "cvt.rn.f%[1]d.s%[2]d", ir.UToF: "cvt.rn.f%[1]d.u%[2]d",
	ir.FToS: "cvt.rzi.s%[1]d.f%[2]d", ir.FToU: "cvt.rzi.u%[1]d.f%[2]d", ir.Bitcast: "mov.b%[1]d",
}

var predicateMnemonics = map[ir.Op]string{ir.And: "and.pred", ir.Or: "or.pred", ir.Xor: "xor.pred", ir.Not: "not.pred"}

func (w *writer) writeArithmetic(v *ir.Value) {
	result, x, y := w.register(v), v.Args[0], v.Args[len(v.Args)-1]
	operands := []ptx.Operand{result}
	for _, a := range v.Args {
		operands = append(operands, w.operand(a))
	}
	switch {
	case v.Op == ir.Select:
		w.emit("selp"+moveType(v.Type), result, operands[2], operands[3], operands[1])
	case x.Type == ir.Bool:
		w.emit(predicateMnemonics[v.Op], operands...)
	case v.Op == ir.Mul && y.IsConst() && bits.OnesCount64(y.Uint()) == 1:
		w.emit("shl"+typed("b", v.Type), result, operands[1], ptx.Int(bits.TrailingZeros64(y.Uint())))
	case ir.DivS <= v.Op && v.Op <= ir.RemU && v.Type == ir.I64 && !y.IsConst():
		w.writeLongDivision(v)
	case v.Op == ir.FMin || v.Op == ir.FMax:
		w.writeFloatExtreme(v)
	case v.Op == ir.FConvert && v.Type == ir.F32:
		w.emit("cvt.rn.f32.f64", operands...)
	case v.Op == ir.FConvert:
		w.emit("cvt.f64.f32", operands...)
	case v.Op == ir.InSpace:
		w.emit("isspacep."+ir.Space(v.Int).Name(), operands...)
	case v.Op == ir.ToSpace || v.Op == ir.ToGeneric:
		w.writeSpaceConversion(v)
	case mnemonics[v.Op] != "":
		w.emit(fmt.Sprintf(mnemonics[v.Op], v.Type.Bits(), x.Type.Bits()), operands...)
	default:
		panic(fmt.Sprintf("no instruction for %v", v.Op))
	}
}

// writeLongDivision divides in 32 bits if both operands turn out to fit, which
// is several times as fast.
func (w *writer) writeLongDivision(v *ir.Value) {
	result, x, y := w.register(v), w.register(v.Args[0]), w.register(v.Args[1])
	both, long, a, b := w.temp(ir.I64), w.temp(ir.Bool), w.temp(ir.I32), w.temp(ir.I32)
	slow, done := w.newLabel("long"), w.newLabel("divided")
	short := "rem.u32"
	if v.Op == ir.DivS || v.Op == ir.DivU {
		short = "div.u32"
	}
	w.emit("or.b64", both, x, y)
	w.emit("setp.gt.u64", long, both, ptx.Int(1<<32-1))
	w.branchIf(long, true, slow)
	w.emit("cvt.u32.u64", a, x)
	w.emit("cvt.u32.u64", b, y)
	w.emit(short, a, a, b)
	w.emit("cvt.u64.u32", result, a)
	w.emit("bra", done)
	w.place(slow)
	w.emit(fmt.Sprintf(mnemonics[v.Op], 64), result, x, y)
	w.place(done)
}

// writeFloatExtreme writes Go's min or max, which unlike PTX's gives NaN if
// either operand is NaN.
func (w *writer) writeFloatExtreme(v *ir.Value) {
	result, x, y := w.register(v), w.operand(v.Args[0]), w.operand(v.Args[1])
	opcode, suffix := "min", typed("f", v.Type)
	if v.Op == ir.FMax {
		opcode = "max"
	}
	if v.Type == ir.F32 && w.capability >= 80 {
		w.emit(opcode+".NaN.f32", result, x, y)
		return
	}
	var nan ptx.Operand = ptx.Float64(0x7ff8000000000001)
	if v.Type == ir.F32 {
		nan = ptx.Float32(0x7fffffff)
	}
	unordered := w.temp(ir.Bool)
	w.emit(opcode+suffix, result, x, y)
	w.emit("setp.nan"+suffix, unordered, x, y)
	w.emit("selp"+suffix, result, nan, result, unordered)
}

func (w *writer) writeSpaceConversion(v *ir.Value) {
	result, x, space := w.register(v), w.register(v.Args[0]), ir.Space(v.Int)
	switch wide := w.temp(ir.I64); {
	case v.Op == ir.ToGeneric && space == ir.Shared:
		w.emit("cvt.u64.u32", wide, x)
		w.emit("cvta.shared.u64", result, wide)
	case v.Op == ir.ToGeneric:
		w.emit("cvta."+space.Name()+".u64", result, x)
	case space == ir.Shared:
		w.emit("cvta.to.shared.u64", wide, x)
		w.emit("cvt.u32.u64", result, wide)
	default:
		w.emit("cvta.to."+space.Name()+".u64", result, x)
	}
}
