package matrix

import "math"

// This file has the floating-point sums of sm_90's tensor cores, which are not IEEE 754's.
//
// A tensor core adds C and up to 16 exact products in one step. It aligns them
// to the greatest exponent among them, and cuts each off keptBits below that. A
// product's exponent is the sum of its factors', even if its significand is 2 or
// more. The sum is then cut off to single precision, or rounded to half precision.
// Overflow gives infinity in both, and a zero is always positive.

const (
	keptBits      = 25
	leastExponent = -133 // that terms are aligned to

	// The exponents given to zero, which takes no part in alignment, and to infinity and NaN, which overrule all else.
	zeroExponent, notFiniteExponent = -1 << 12, 1 << 14
)

// number is a value with the exponent that its encoding has.
type number struct {
	value    float64
	exponent int
}

func powerOfTwo(n int) float64 { return math.Float64frombits(uint64(1023+n) << 52) }

// number decodes a value of a format that has infinities.
func (e element) number(x uint64) number {
	if e.name == "tf32" {
		x &^= 1<<13 - 1
	}
	fractionBits, top := e.bits-1-e.exponent, 1<<e.exponent-1
	fraction, biased := int64(x&(1<<fractionBits-1)), int(x>>fractionBits&uint64(top))
	n := number{exponent: max(biased, 1) - top/2}
	switch {
	case biased == top && fraction != 0:
		return number{math.NaN(), notFiniteExponent}
	case biased == top:
		n = number{math.Inf(1), notFiniteExponent}
	case biased == 0 && fraction == 0:
		n.exponent = zeroExponent
	default:
		n.value = float64(int64(min(biased, 1))<<fractionBits|fraction) * powerOfTwo(n.exponent-fractionBits)
	}
	if x>>(e.bits-1)&1 != 0 {
		n.value = -n.value
	}
	return n
}

// alignedSum returns c plus the products of a and b, before it is rounded.
//
//go:norace
func alignedSum(a, b []number, c number) float64 {
	exponent := max(c.exponent, leastExponent)
	for i := range a {
		exponent = max(exponent, a[i].exponent+b[i].exponent)
	}
	if exponent >= notFiniteExponent+zeroExponent {
		for i := range a {
			c.value += a[i].value * b[i].value
		}
		return c.value
	}
	scale := powerOfTwo(keptBits - exponent)
	sum := int64(c.value * scale)
	for i := range a {
		sum += int64(a[i].value * b[i].value * scale)
	}
	return float64(sum) / scale
}

// tensorCore returns a dot product with an accumulator of type e, which adds so many products in each step.
func tensorCore(e element, step int) func(a, b []number, c uint64) uint64 {
	round, overflow, magnitude := scalar("cvt.rz.f32.f64", 1), powerOfTwo(128), e.mask()>>1
	if e.bits == 16 {
		round = scalar("cvt.rn.f16.f64", 1)
	}
	return func(a, b []number, c uint64) uint64 {
		for ; len(a) > 0; a, b = a[step:], b[step:] {
			sum := alignedSum(a[:step], b[:step], e.number(c))
			if math.Abs(sum) >= overflow {
				sum *= math.Inf(1)
			}
			switch c = round(math.Float64bits(sum), 0, 0, 0); {
			case math.IsNaN(sum):
				c = magnitude
			case c&magnitude == 0:
				c = 0
			}
		}
		return c
	}
}

// useTensorCores sums in single precision, unless both C and D have half precision.
func (p *Product) useTensorCores(step int) {
	sum := p.C.element
	if p.D.bits > sum.bits {
		sum = p.D.element
	}
	widen, dot, narrow := converter(sum, p.C.element), tensorCore(sum, step), converter(p.D.element, sum)
	define(p, p.A.number, p.B.number, func(a, b []number, c uint64) uint64 { return narrow(dot(a, b, widen(c))) })
}

// useHalvesForBytes multiplies 8-bit floats, which mma on sm_90 first converts to
// half precision. One step sums the lower half of every register, a second the
// upper half, and an ordinary addition then brings in C.
func (p *Product) useHalvesForBytes() {
	decoder := func(f *Fragment) func(uint64) number {
		for i, at := range f.places {
			f.places[i].column = at.column%4/2*uint16(p.k/2) + at.column/4*2 + at.column%2
		}
		widen, half := scalar("cvt.rn.f16x2."+f.name+"x2", 1), elements["f16"]
		return func(x uint64) number { return half.number(widen(x, 0, 0, 0)) }
	}
	dot, add, convert := tensorCore(p.D.element, p.k/2), scalar("add."+p.D.name, 2), converter(p.D.element, p.C.element)
	define(p, decoder(&p.A), decoder(&p.B), func(a, b []number, c uint64) uint64 { return add(dot(a, b, 0), convert(c), 0, 0) })
}
