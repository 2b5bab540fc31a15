package tiletwin

import (
	"math"

	"github.com/purecuda/purecuda/internal/core"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// combine does dst = op(dst, src) on memory that is aligned for its elements.
func combine(a tk.Arithmetic, dst, src []byte) { combiners[a.Type](a.Operation, dst, src) }

var combiners = [...]func(op tk.Operation, dst, src []byte){
	tk.I8: each[int8], tk.U8: each[uint8], tk.I16: each[int16], tk.U16: each[uint16],
	tk.I32: each[int32], tk.U32: each[uint32], tk.I64: each[int64], tk.U64: each[uint64],
	tk.F16: half{10, 15}.each, tk.BF16: half{7, 127}.each, tk.F32: each[float32], tk.F64: each[float64],
}

type number interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64 | float32 | float64
}

func apply[T number](op tk.Operation, a, b T) T {
	switch op {
	case tk.Min:
		return min(a, b)
	case tk.Max:
		return max(a, b)
	}
	return a + b
}

func each[T number](op tk.Operation, dst, src []byte) {
	to := core.Elements[T](dst)
	for i, v := range core.Elements[T](src) {
		to[i] = apply(op, to[i], v)
	}
}

// half is a 16-bit floating-point format. Package alloc has conversions too, but
// its own tests import this package.
type half struct{ fraction, bias int }

const sign = 0x8000

func (h half) each(op tk.Operation, dst, src []byte) {
	to := core.Elements[uint16](dst)
	for i, v := range core.Elements[uint16](src) {
		to[i] = h.nearest(apply(op, h.value(to[i]), h.value(v)))
	}
}

func (h half) infinity() int { return (2*h.bias + 1) << h.fraction }

func (h half) value(bits uint16) float64 {
	rest, v := int(bits&^sign), math.Inf(1)
	if rest > h.infinity() {
		return math.NaN()
	}
	if rest < h.infinity() {
		exponent := max(rest>>h.fraction, 1)
		v = math.Ldexp(float64(rest-(exponent-1)<<h.fraction), exponent-h.bias-h.fraction)
	}
	if bits&sign != 0 {
		return -v
	}
	return v
}

func (h half) nearest(v float64) uint16 {
	if math.IsNaN(v) {
		return sign - 1
	}
	bits := h.infinity()
	if !math.IsInf(v, 0) {
		exponent := max(math.Ilogb(v), 1-h.bias) + h.bias
		digits := math.RoundToEven(math.Ldexp(math.Abs(v), h.fraction+h.bias-exponent))
		bits = min(bits, (exponent-1)<<h.fraction+int(digits))
	}
	if math.Signbit(v) {
		bits |= sign
	}
	return uint16(bits)
}
