// Package mathtest holds the float32 functions of package kernel to the errors that
// their documentation states. It is apart from kerneltest because its PTX is large.
package mathtest

import (
	"math"

	"github.com/purecuda/purecuda/kernel"
)

//go:generate go tool cudagen

// functionNames numbers the functions for evaluate.
var functionNames = []string{
	"Abs", "Copysign", "Floor", "Ceil", "Trunc", "Round", "RoundToEven", "FMA", "Sqrt", "Rsqrt",
	"Exp", "Exp2", "Log", "Log2", "Log10", "Sin", "Cos", "Tanh", "Erf", "Pow",
	"Expm1", "Log1p", "Cbrt", "Hypot", "Tan", "Asin", "Acos", "Atan", "Atan2", "Sinh",
	"Cosh", "FastExp2", "FastExp", "FastLog2", "FastLog", "FastSin", "FastCos", "FastSqrt", "FastRsqrt", "FastDiv",
}

// claim is what a function's documentation promises for some arguments.
type claim struct {
	truth          float64
	ulps, absolute float64 // the error is within either
	excused        bool    // nothing is promised
}

// evaluate returns a function's result, and what is claimed for it.
func evaluate(function int, x, y float32) (float32, claim) {
	a, b := float64(x), float64(y)
	within := func(ulps, truth float64) claim { return claim{truth: truth, ulps: ulps} }
	subnormal := func(v float64) bool { return v != 0 && math.Abs(v) < 0x1.0001p-126 }
	flushing := func(ulps, truth float64) claim {
		return claim{truth: truth, ulps: ulps, excused: subnormal(a) || subnormal(truth)}
	}
	nearOne := func(absolute float64, c claim) claim {
		if a >= 0.5 && a <= 2 {
			c.absolute = absolute
		}
		return c
	}
	angle := func(truth float64) claim {
		return claim{truth: truth, absolute: 0x1p-20, excused: math.Abs(a) > math.Pi}
	}

	switch function {
	case 0:
		return kernel.Abs(x), within(0, math.Abs(a))
	case 1:
		return kernel.Copysign(x, y), claim{truth: math.Copysign(a, b), excused: kernel.IsNaN(y)}
	case 2:
		return kernel.Floor(x), within(0, math.Floor(a))
	case 3:
		return kernel.Ceil(x), within(0, math.Ceil(a))
	case 4:
		return kernel.Trunc(x), within(0, math.Trunc(a))
	case 5:
		return kernel.Round(x), within(0, math.Round(a))
	case 6:
		return kernel.RoundToEven(x), within(0, math.RoundToEven(a))
	case 7:
		return kernel.FMA(x, y, -1), within(0.5, math.FMA(a, b, -1))
	case 8:
		return kernel.Sqrt(x), within(0.5, math.Sqrt(a))
	case 9:
		return kernel.Rsqrt(x), within(2, 1/math.Sqrt(a))
	case 10:
		return kernel.Exp(x), within(3, math.Exp(a))
	case 11:
		return kernel.Exp2(x), within(3, math.Exp2(a))
	case 12:
		return kernel.Log(x), within(1, math.Log(a))
	case 13:
		return kernel.Log2(x), within(2, math.Log2(a))
	case 14:
		return kernel.Log10(x), within(3, math.Log10(a))
	case 15:
		return kernel.Sin(x), within(2, math.Sin(a))
	case 16:
		return kernel.Cos(x), within(2, math.Cos(a))
	case 17:
		return kernel.Tanh(x), within(2, math.Tanh(a))
	case 18:
		return kernel.Erf(x), within(2, math.Erf(a))
	case 19:
		return kernel.Pow(x, y), within(1, math.Pow(a, b))
	case 20:
		return kernel.Expm1(x), within(1, math.Expm1(a))
	case 21:
		return kernel.Log1p(x), within(1, math.Log1p(a))
	case 22:
		return kernel.Cbrt(x), within(1, math.Cbrt(a))
	case 23:
		return kernel.Hypot(x, y), within(1, math.Hypot(a, b))
	case 24:
		return kernel.Tan(x), within(1, math.Tan(a))
	case 25:
		return kernel.Asin(x), within(1, math.Asin(a))
	case 26:
		return kernel.Acos(x), within(1, math.Acos(a))
	case 27:
		return kernel.Atan(x), within(1, math.Atan(a))
	case 28:
		return kernel.Atan2(x, y), within(1, math.Atan2(a, b))
	case 29:
		return kernel.Sinh(x), within(1, math.Sinh(a))
	case 30:
		return kernel.Cosh(x), within(1, math.Cosh(a))
	case 31:
		return kernel.FastExp2(x), flushing(3, math.Exp2(a))
	case 32:
		return kernel.FastExp(x), flushing(3+1.25*math.Abs(a), math.Exp(a))
	case 33:
		return kernel.FastLog2(x), nearOne(0x1p-22, flushing(3, math.Log2(a)))
	case 34:
		return kernel.FastLog(x), nearOne(0x1p-21, flushing(4, math.Log(a)))
	case 35:
		return kernel.FastSin(x), angle(math.Sin(a))
	case 36:
		return kernel.FastCos(x), angle(math.Cos(a))
	case 37:
		return kernel.FastSqrt(x), flushing(2, math.Sqrt(a))
	case 38:
		return kernel.FastRsqrt(x), flushing(2, 1/math.Sqrt(a))
	}
	c := flushing(2.5, a/b)
	c.excused = c.excused || !(math.Abs(b) >= 0x1p-126 && math.Abs(b) <= 0x1p126)
	return kernel.FastDiv(x, y), c
}

// share returns a result's error as a share of what is allowed. More than 1 is wrong.
func (c claim) share(result float32) float64 {
	const wrong = 1e9
	got, truth := float64(result), c.truth
	switch {
	case c.excused || math.IsNaN(got) && math.IsNaN(truth):
		return 0
	case math.IsNaN(got) || math.IsNaN(truth):
		return wrong
	case got == 0 && truth == 0 && math.Signbit(got) != math.Signbit(truth) && c.absolute == 0:
		return wrong
	}
	// Infinity counts as the float32 after the largest.
	got, truth = min(max(got, -0x1p128), 0x1p128), min(max(truth, -0x1p128), 0x1p128)
	if got == truth {
		return 0
	}
	ulp := max(math.Float64frombits(math.Float64bits(truth)&(0x7ff<<52)), 0x1p-126) * 0x1p-23
	return min(math.Abs(got-truth)/max(c.ulps*ulp, c.absolute), wrong)
}

// secondArgument gives each first argument a second one. Half are of moderate size.
func secondArgument(bits uint32) float32 {
	scrambled := bits * 2654435761
	if bits&1 == 0 {
		return float32(int32(scrambled)) * 0x1p-28
	}
	return math.Float32frombits(scrambled)
}

// maths evaluates a function for each pair of arguments, into results. Then it
// judges it by itself for the first sweep bit patterns, and keeps the largest share
// of the allowed error in the upper half of worst, above the argument's bits.
//
//cuda:kernel block=128
func maths(t kernel.Thread, results []float32, arguments [][2]float32, function, sweep int, worst *uint64) {
	var mine uint64
	for i := range t.Range(len(arguments) + sweep) {
		bits := uint32(i - len(arguments))
		x, y := math.Float32frombits(bits), secondArgument(bits)
		if i < len(arguments) {
			x, y = arguments[i][0], arguments[i][1]
		}
		result, c := evaluate(function, x, y)
		if i < len(results) {
			results[i] = result
		} else {
			mine = max(mine, uint64(math.Float32bits(float32(c.share(result))))<<32|uint64(bits))
		}
	}
	if mine != 0 {
		kernel.AtomicMax(worst, mine)
	}
}
