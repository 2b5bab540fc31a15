package alloc

import (
	"strconv"

	"github.com/purecuda/purecuda/internal/float16"
)

// Float16 is the bits of an IEEE 754 half-precision number, CUDA's __half.
// Make one with [ToFloat16]: a Go conversion would take its operand as bits.
type Float16 uint16

// BFloat16 is the upper half of a float32's bits, CUDA's __nv_bfloat16. Make
// one with [ToBFloat16]: a Go conversion would take its operand as bits.
type BFloat16 uint16

// ToFloat16 returns the nearest Float16, with ties to even. What is too large
// becomes infinity, and NaN stays NaN.
func ToFloat16(f float32) Float16 { return Float16(float16.FromFloat32(f)) }

// ToBFloat16 returns the nearest BFloat16, with ties to even. NaN stays NaN.
func ToBFloat16(f float32) BFloat16 { return BFloat16(float16.BFloatFromFloat32(f)) }

// Float32 returns the value, exactly.
func (h Float16) Float32() float32 { return float16.ToFloat32(uint16(h)) }

// Float32 returns the value, exactly.
func (h BFloat16) Float32() float32 { return float16.BFloatToFloat32(uint16(h)) }

func (h Float16) String() string { return strconv.FormatFloat(float64(h.Float32()), 'g', -1, 32) }

func (h BFloat16) String() string { return strconv.FormatFloat(float64(h.Float32()), 'g', -1, 32) }
