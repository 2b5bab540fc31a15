package tiletwin

import (
	"github.com/purecuda/purecuda/internal/float16"
	"github.com/purecuda/purecuda/internal/plain"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// combine does dst = op(dst, src) on memory that is aligned for its elements.
func combine(a tk.Arithmetic, dst, src []byte) { combiners[a.Type](a.Operation, dst, src) }

var combiners = [...]func(op tk.Operation, dst, src []byte){
	tk.I8: each[int8], tk.U8: each[uint8], tk.I16: each[int16], tk.U16: each[uint16],
	tk.I32: each[int32], tk.U32: each[uint32], tk.I64: each[int64], tk.U64: each[uint64],
	tk.F16:  half{float16.ToFloat32, float16.FromFloat32}.each,
	tk.BF16: half{float16.BFloatToFloat32, float16.BFloatFromFloat32}.each,
	tk.F32:  each[float32], tk.F64: each[float64],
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
	to := plain.Elements[T](dst)
	for i, v := range plain.Elements[T](src) {
		to[i] = apply(op, to[i], v)
	}
}

// half is a 16-bit floating-point format. A float32 has more than twice its
// precision, so rounding a sum first to float32 does not change the result.
type half struct {
	value   func(uint16) float32
	nearest func(float32) uint16
}

func (h half) each(op tk.Operation, dst, src []byte) {
	to := plain.Elements[uint16](dst)
	for i, v := range plain.Elements[uint16](src) {
		to[i] = h.nearest(apply(op, h.value(to[i]), h.value(v)))
	}
}
