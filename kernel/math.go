package kernel

// This file has the accurate float32 functions. Special cases are those of package
// math. An error in ulps is the distance from the true result, in units of the
// last place of a float32, and holds for every argument on the GPU and the CPU.

import (
	"math"

	"github.com/purecuda/purecuda/internal/intrinsic"
)

const signBit = 1 << 31

// Inf returns positive infinity if sign >= 0, and negative infinity if not.
func Inf(sign int) float32 {
	if sign >= 0 {
		return math.Float32frombits(0x7f800000)
	}
	return math.Float32frombits(0xff800000)
}

// NaN returns a float32 that is not a number.
func NaN() float32 { return math.Float32frombits(0x7fc00000) }

// IsNaN reports whether x is not a number.
func IsNaN(x float32) bool { return x != x }

// Abs returns the absolute value of x.
func Abs(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("abs.f32 $0, $1;", x)
	}
	return math.Float32frombits(math.Float32bits(x) &^ signBit)
}

// Copysign returns x with the sign of sign.
func Copysign(x, sign float32) float32 {
	return math.Float32frombits(math.Float32bits(x)&^signBit | math.Float32bits(sign)&signBit)
}

// Floor returns the greatest integer that is at most x.
func Floor(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("cvt.rmi.f32.f32 $0, $1;", x)
	}
	return float32(math.Floor(float64(x)))
}

// Ceil returns the least integer that is at least x.
func Ceil(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("cvt.rpi.f32.f32 $0, $1;", x)
	}
	return float32(math.Ceil(float64(x)))
}

// Trunc returns the integer part of x.
func Trunc(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("cvt.rzi.f32.f32 $0, $1;", x)
	}
	return float32(math.Trunc(float64(x)))
}

// Round returns the nearest integer, with ties away from zero.
func Round(x float32) float32 {
	whole := Trunc(x)
	if Abs(x-whole) >= 0.5 {
		return whole + Copysign(1, x)
	}
	return whole
}

// RoundToEven returns the nearest integer, with ties to even.
func RoundToEven(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("cvt.rni.f32.f32 $0, $1;", x)
	}
	return float32(math.RoundToEven(float64(x)))
}

// FMA returns x*y + z, rounded once.
func FMA(x, y, z float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("fma.rn.f32 $0, $1, $2, $3;", x, y, z)
	}
	// The product is exact. If the sum is not, its last bit is made odd, so that
	// rounding it again to float32 gives what rounding once would.
	product, addend := float64(float64(x)*float64(y)), float64(z)
	sum := product + addend
	part := sum - product
	lost := (product - (sum - part)) + (addend - part)
	if math.Abs(lost) > 0 && math.Float64bits(sum)&1 == 0 {
		sum = math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
	}
	return float32(sum)
}

// Sqrt returns the square root of x, correctly rounded.
func Sqrt(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("sqrt.rn.f32 $0, $1;", x)
	}
	return float32(math.Sqrt(float64(x)))
}

// Rsqrt returns 1/Sqrt(x), within 2 ulps.
func Rsqrt(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("rsqrt.approx.f32 $0, $1;", x)
	}
	return float32(1 / math.Sqrt(float64(x)))
}

// Exp returns e**x, within 3 ulps.
func Exp(x float32) float32 {
	if intrinsic.GPU {
		return exp32(x)
	}
	return float32(math.Exp(float64(x)))
}

// Exp2 returns 2**x, within 3 ulps.
func Exp2(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("ex2.approx.f32 $0, $1;", x)
	}
	return float32(math.Exp2(float64(x)))
}

// Log returns the natural logarithm of x, within 1 ulp.
func Log(x float32) float32 {
	if intrinsic.GPU {
		return log32(x)
	}
	return float32(math.Log(float64(x)))
}

// Log2 returns the binary logarithm of x, within 2 ulps.
func Log2(x float32) float32 {
	if intrinsic.GPU {
		return binaryLog32(x)
	}
	return float32(math.Log2(float64(x)))
}

// Log10 returns the decimal logarithm of x, within 3 ulps.
func Log10(x float32) float32 { return Log(x) * math.Log10E }

// Sin returns the sine of x radians, within 2 ulps.
func Sin(x float32) float32 {
	if intrinsic.GPU && Abs(x) <= maxQuickAngle {
		return sin32(x, 0)
	}
	return float32(math.Sin(float64(x)))
}

// Cos returns the cosine of x radians, within 2 ulps.
func Cos(x float32) float32 {
	if intrinsic.GPU && Abs(x) <= maxQuickAngle {
		return sin32(x, 1)
	}
	return float32(math.Cos(float64(x)))
}

// Tanh returns the hyperbolic tangent of x, within 2 ulps.
func Tanh(x float32) float32 {
	if intrinsic.GPU {
		return tanh32(x)
	}
	return float32(math.Tanh(float64(x)))
}

// Erf returns the error function of x, within 2 ulps.
func Erf(x float32) float32 {
	if intrinsic.GPU {
		return erf32(x)
	}
	return float32(math.Erf(float64(x)))
}

// The rest compute in float64, which most GPUs outside data centres do slowly.

// Pow returns x**y, within 1 ulp. It computes in float64.
func Pow(x, y float32) float32 {
	switch {
	case y == 0 || x == 1 || x == -1 && Abs(y) > math.MaxFloat32:
		return 1
	case x < 0 && x >= -math.MaxFloat32 && y != Trunc(y):
		return NaN()
	}
	power := float32(math.Exp(float64(y) * math.Log(float64(Abs(x)))))
	if odd := Abs(y-2*Trunc(y/2)) == 1; odd {
		return Copysign(power, x)
	}
	return power
}

// Expm1 returns e**x - 1, within 1 ulp. It computes in float64.
func Expm1(x float32) float32 { return float32(math.Expm1(float64(x))) }

// Log1p returns the natural logarithm of 1 + x, within 1 ulp. It computes in float64.
func Log1p(x float32) float32 { return float32(math.Log1p(float64(x))) }

// Cbrt returns the cube root of x, within 1 ulp. It computes in float64.
func Cbrt(x float32) float32 { return float32(math.Cbrt(float64(x))) }

// Hypot returns Sqrt(x*x + y*y) without overflow, within 1 ulp. It computes in float64.
func Hypot(x, y float32) float32 { return float32(math.Hypot(float64(x), float64(y))) }

// Tan returns the tangent of x radians, within 1 ulp. It computes in float64.
func Tan(x float32) float32 { return float32(math.Tan(float64(x))) }

// Asin returns the arcsine of x in radians, within 1 ulp. It computes in float64.
func Asin(x float32) float32 { return float32(math.Asin(float64(x))) }

// Acos returns the arccosine of x in radians, within 1 ulp. It computes in float64.
func Acos(x float32) float32 { return float32(math.Acos(float64(x))) }

// Atan returns the arctangent of x in radians, within 1 ulp. It computes in float64.
func Atan(x float32) float32 { return float32(math.Atan(float64(x))) }

// Atan2 returns the angle of the point (x, y), within 1 ulp. It computes in float64.
func Atan2(y, x float32) float32 { return float32(math.Atan2(float64(y), float64(x))) }

// Sinh returns the hyperbolic sine of x, within 1 ulp. It computes in float64.
func Sinh(x float32) float32 { return float32(math.Sinh(float64(x))) }

// Cosh returns the hyperbolic cosine of x, within 1 ulp. It computes in float64.
func Cosh(x float32) float32 { return float32(math.Cosh(float64(x))) }
