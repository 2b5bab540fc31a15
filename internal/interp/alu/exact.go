package alu

import (
	"math"
	"math/big"
)

// This file has the correctly rounded operations, on values held as float64.
//
// Formats narrower than binary64 are computed in float64 and rounded again,
// which is safe for a product, quotient or square root, and for a sum that is
// first rounded to odd. Directed rounding of binary64 starts from the nearest
// result and finds, in exact arithmetic, on which side of it the truth lies.

// fusedSum returns a×b + c, ready to be rounded to f.
func (f format) fusedSum(a, b, c float64, r rounding) float64 {
	if f == binary64 {
		v := math.FMA(a, b, c)
		if r == nearestEven || !allFinite(a, b, c) {
			return v
		}
		side := compareSum(a, b, c, v)
		if v == 0 && side == 0 {
			return zeroSum(math.Signbit(a) != math.Signbit(b), math.Signbit(c), r)
		}
		return direct(v, side, r)
	}
	product := float64(a * b) // exact
	sum := product + c
	if sum == 0 {
		return zeroSum(math.Signbit(product), math.Signbit(c), r)
	}
	return roundToOdd(sum, product, c)
}

// roundToOdd takes the float64 sum of a and b. If that is inexact it returns the
// neighbour of the true sum whose last bit is set, which rounds as the true sum does.
func roundToOdd(sum, a, b float64) float64 {
	fromB := sum - a
	lost := (a - (sum - fromB)) + (b - fromB)
	x := math.Float64bits(sum)
	switch {
	case x&1 != 0 || lost == 0 || math.IsNaN(lost):
		return sum
	case (lost > 0) == (sum > 0):
		return math.Float64frombits(x + 1)
	}
	return math.Float64frombits(x - 1)
}

// zeroSum returns the zero that two terms with these signs add up to.
func zeroSum(negativeA, negativeB bool, r rounding) float64 {
	if negativeA && negativeB || negativeA != negativeB && r == downward {
		return math.Copysign(0, -1)
	}
	return 0
}

func (f format) product(a, b float64, r rounding) float64 {
	v := float64(a * b)
	if f != binary64 || r == nearestEven || !allFinite(a, b, 0) {
		return v
	}
	return direct(v, compareSum(a, b, 0, v), r)
}

func (f format) quotient(a, b float64, r rounding) float64 {
	v := a / b
	switch {
	case f != binary64 || r == nearestEven || !allFinite(a, b, 0) || b == 0:
		return v
	case math.IsInf(v, 0):
		return direct(v, -int(math.Copysign(1, v)), r)
	}
	return direct(v, -compareSum(v, b, 0, a)*int(math.Copysign(1, b)), r)
}

func (f format) squareRoot(a float64, r rounding) float64 {
	v := math.Sqrt(a)
	if f != binary64 || r == nearestEven || !allFinite(v, 0, 0) {
		return v
	}
	return direct(v, -compareSum(v, v, 0, a), r)
}

func allFinite(a, b, c float64) bool {
	return math.Abs(a) <= math.MaxFloat64 && math.Abs(b) <= math.MaxFloat64 && math.Abs(c) <= math.MaxFloat64
}

// compareSum returns the sign of a×b + c - v, for finite a, b and c.
func compareSum(a, b, c, v float64) int {
	const precision = 3300 // spans the greatest product and the least float64, and the reverse
	exact := new(big.Float).SetPrec(precision)
	exact.Mul(big.NewFloat(a), big.NewFloat(b))
	return exact.Add(exact, big.NewFloat(c)).Cmp(big.NewFloat(v))
}

// direct turns the nearest result into that of a directed rounding. The true
// result is above it if side is positive, and below it if side is negative.
func direct(nearest float64, side int, r rounding) float64 {
	switch {
	case side > 0 && (r == upward || r == towardZero && nearest < 0):
		return math.Nextafter(nearest, math.Inf(1))
	case side < 0 && (r == downward || r == towardZero && nearest > 0):
		return math.Nextafter(nearest, math.Inf(-1))
	}
	return nearest
}
