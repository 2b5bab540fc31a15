package kernel

// This file has the functions that are one or two instructions on a GPU. On the
// CPU they are the accurate ones, whose results lie within the same bounds.

import (
	"math"

	"github.com/purecuda/purecuda/internal/intrinsic"
)

// FastExp2 returns 2**x, within 3 ulps. A subnormal result may become zero.
func FastExp2(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("ex2.approx.ftz.f32 $0, $1;", x)
	}
	return Exp2(x)
}

// FastExp returns e**x, within 3 + 1.25*|x| ulps. A subnormal result may become zero.
func FastExp(x float32) float32 {
	if intrinsic.GPU {
		return FastExp2(x * math.Log2E)
	}
	return Exp(x)
}

// FastLog2 returns the binary logarithm of x, within 2**-22 for x from 0.5 to 2 and
// within 3 ulps elsewhere. A subnormal x may count as zero.
func FastLog2(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("lg2.approx.ftz.f32 $0, $1;", x)
	}
	return Log2(x)
}

// FastLog returns the natural logarithm of x, within 2**-21 for x from 0.5 to 2 and
// within 4 ulps elsewhere. A subnormal x may count as zero.
func FastLog(x float32) float32 {
	if intrinsic.GPU {
		return FastLog2(x) * math.Ln2
	}
	return Log(x)
}

// FastSin returns the sine of x, within 2**-20 for x from -π to π. Further out, the
// error grows with x.
func FastSin(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("sin.approx.ftz.f32 $0, $1;", x)
	}
	return Sin(x)
}

// FastCos is [FastSin] for the cosine.
func FastCos(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("cos.approx.ftz.f32 $0, $1;", x)
	}
	return Cos(x)
}

// FastSqrt returns the square root of x, within 2 ulps. A subnormal x may count as zero.
func FastSqrt(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("sqrt.approx.ftz.f32 $0, $1;", x)
	}
	return Sqrt(x)
}

// FastRsqrt returns 1/Sqrt(x), within 2 ulps. A subnormal x may count as zero.
func FastRsqrt(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("rsqrt.approx.ftz.f32 $0, $1;", x)
	}
	return Rsqrt(x)
}

// FastDiv returns x/y, within 2.5 ulps for |y| from 2**-126 to 2**126. A subnormal x
// or result may become zero.
func FastDiv(x, y float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("div.approx.ftz.f32 $0, $1, $2;", x, y)
	}
	return x / y
}

func fastReciprocal(x float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("rcp.approx.ftz.f32 $0, $1;", x)
	}
	return 1 / x
}
