package kernel

import (
	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/internal/intrinsic"
)

// Float16 is the bits of an IEEE 754 half-precision number. Make one with
// [ToFloat16], and compute with the result of its Float32 method.
type Float16 = alloc.Float16

// BFloat16 is the upper half of a float32's bits. Make one with [ToBFloat16], and
// compute with the result of its Float32 method.
type BFloat16 = alloc.BFloat16

// ToFloat16 returns the nearest Float16, with ties to even. What is too large
// becomes infinity, and NaN becomes some NaN.
func ToFloat16(f float32) Float16 {
	if intrinsic.GPU {
		return intrinsic.Pure[Float16]("cvt.rn.f16.f32 $0, $1;", f)
	}
	return alloc.ToFloat16(f)
}

// ToBFloat16 returns the nearest BFloat16, with ties to even. NaN stays NaN.
func ToBFloat16(f float32) BFloat16 { return alloc.ToBFloat16(f) }

//nolint:unused // the compiler calls it in place of Float16.Float32
func float16ToFloat32(h Float16) float32 { return intrinsic.Pure[float32]("cvt.f32.f16 $0, $1;", h) }
