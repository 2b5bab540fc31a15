package kernel

// This file has the algorithms that a GPU uses for the commonest functions, in
// float32 alone. The polynomials are weighted least-squares fits at Chebyshev
// nodes, with each coefficient rounded to float32 before the next was fitted.

import (
	"math"

	"github.com/purecuda/purecuda/internal/intrinsic"
)

// Adding rounder to a small number rounds it to an integer, which is then in the
// low bits of the sum.
const rounder = 3 << 22

// exp32 computes 2**n * 2**f, where n is an integer near x*log2(e).
func exp32(x float32) float32 {
	const (
		high = float32(math.Log2E)
		low  = float32(math.Log2E - float64(high))
		bias = rounder + 127
	)
	// n stays a normal exponent. Beyond that, f grows and takes the result to 0 or infinity.
	biased := FMA(clamp(x, -87.3, 88), high, bias)
	f := FMA(x, low, FMA(x, high, bias-biased))
	return FastExp2(f) * math.Float32frombits(math.Float32bits(biased)<<23)
}

// clamp returns anything for NaN, which makes it cheaper than min and max.
func clamp(x, least, most float32) float32 {
	if intrinsic.GPU {
		return intrinsic.Pure[float32]("max.f32 $0, $1, $2; min.f32 $0, $0, $3;", x, least, most)
	}
	return min(max(x, least), most)
}

func log32(x float32) float32 {
	exponent, logMantissa := splitLog(x)
	return logSpecialCases(x, FMA(exponent, math.Ln2, logMantissa))
}

func binaryLog32(x float32) float32 {
	exponent, logMantissa := splitLog(x)
	return logSpecialCases(x, FMA(logMantissa, math.Log2E, exponent))
}

// splitLog returns e and log(m), where x = m * 2**e and m is between 2/3 and 4/3.
func splitLog(x float32) (exponent, logMantissa float32) {
	const twoThirds = 0x3f2aaaab
	if x < 0x1p-126 {
		x, exponent = x*0x1p23, -23
	}
	e := int32(math.Float32bits(x)-twoThirds) >> 23
	f := math.Float32frombits(math.Float32bits(x)-uint32(e)<<23) - 1
	p := FMA(-0.128600299, f, 0.14011097)
	p = FMA(p, f, -0.121921763)
	p = FMA(p, f, 0.13999708)
	p = FMA(p, f, -0.166798532)
	p = FMA(p, f, 0.200108513)
	p = FMA(p, f, -0.249998137)
	p = FMA(p, f, 0.333332062)
	p = FMA(p, f, -0.5)
	return exponent + float32(e), FMA(p*f, f, f)
}

func logSpecialCases(x, result float32) float32 {
	switch {
	case x > 0 && x <= math.MaxFloat32:
		return result
	case x == 0:
		return Inf(-1)
	case x < 0:
		return NaN()
	}
	return x
}

// maxQuickAngle is how far three float32s of π/2 reduce an angle well enough.
const maxQuickAngle = 32768

// sin32 returns the sine of x plus some quarter turns.
func sin32(x float32, quarters uint32) float32 {
	const (
		first  = 0x1.921fb6p0 // π/2 is the sum of the three
		second = -0x1.777a5cp-25
		third  = math.Pi/2 - first - second
	)
	biased := FMA(x, 2/math.Pi, rounder)
	n := biased - rounder
	r := FMA(n, -third, FMA(n, -second, FMA(n, -first, x)))
	s := r * r
	quarters += math.Float32bits(biased)

	var y float32
	switch {
	case quarters&1 != 0:
		y = FMA(FMA(FMA(FMA(2.44286457e-05, s, -0.00138872908), s, 0.0416666456), s, -0.5), s, 1)
	case x == 0:
		y = x // keeps the sign of zero
	default:
		y = FMA(FMA(FMA(-0.000195060231, s, 0.0083320979), s, -0.166666538), s*r, r)
	}
	return math.Float32frombits(math.Float32bits(y) ^ quarters&2<<30)
}

func tanh32(x float32) float32 {
	a := Abs(x)
	if a >= 0.75 {
		return Copysign(FMA(fastReciprocal(FastExp2(a*(2*math.Log2E))+1), -2, 1), x)
	}
	s := x * x
	p := FMA(0.00174355134, s, -0.00766860321)
	p = FMA(p, s, 0.0214593504)
	p = FMA(p, s, -0.0538948998)
	p = FMA(p, s, 0.133327231)
	p = FMA(p, s, -0.333333164)
	return Copysign(FMA(p*s, a, a), x)
}

func erf32(x float32) float32 {
	a := Abs(x)
	if a >= 1 {
		// The polynomial is log2(1 - erf(a)). From 4 on, the result rounds to 1.
		u := clamp(a, 1, 4) - 1
		p := FMA(0.00026227592, u, -0.00261107623)
		p = FMA(p, u, 0.0142327854)
		p = FMA(p, u, -0.0598470308)
		p = FMA(p, u, -1.21637082)
		p = FMA(p, u, -3.80722332)
		p = FMA(p, u, -2.66841674)
		return Copysign(1-FastExp2(p), x)
	}
	s := x * x
	p := FMA(7.91990169e-05, s, -0.000803065428)
	p = FMA(p, s, 0.0051907259)
	p = FMA(p, s, -0.0268551242)
	p = FMA(p, s, 0.112836182)
	p = FMA(p, s, -0.376126289)
	p = FMA(p, s, 0.128379166)
	return FMA(p, x, x)
}
