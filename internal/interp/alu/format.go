package alu

import (
	"math"

	"github.com/purecuda/purecuda/internal/ptx"
)

// format is a binary floating-point format. A float64 holds every value of every format.
type format struct {
	exponent, fraction uint // bits
	noInfinity         bool // the highest exponent holds numbers and a single NaN
}

var (
	binary64 = format{exponent: 11, fraction: 52}
	binary32 = format{exponent: 8, fraction: 23}
	binary16 = format{exponent: 5, fraction: 10}
	bfloat16 = format{exponent: 8, fraction: 7}
	tensor32 = format{exponent: 8, fraction: 10}
	e5m2     = format{exponent: 5, fraction: 2}
	e4m3     = format{exponent: 4, fraction: 3, noInfinity: true}
)

// formatOf returns the format of a type, or of each half of a pair.
func formatOf(t ptx.Type) (format, bool) {
	switch t {
	case ptx.F64:
		return binary64, true
	case ptx.F32:
		return binary32, true
	case ptx.F16, ptx.F16x2:
		return binary16, true
	case ptx.BF16, ptx.BF16x2:
		return bfloat16, true
	}
	return format{}, false
}

func isPair(t ptx.Type) bool { return t == ptx.F16x2 || t == ptx.BF16x2 }

func (f format) width() uint  { return 1 + f.exponent + f.fraction }
func (f format) sign() uint64 { return 1 << (f.exponent + f.fraction) }
func (f format) bias() int    { return 1<<(f.exponent-1) - 1 }
func (f format) one() uint64  { return uint64(f.bias()) << f.fraction }

// nan is the NaN that the GPU gives in every format but binary64.
func (f format) nan() uint64 { return f.sign() - 1 }

// largest is the greatest finite value. The next encoding is infinity, if there is one.
func (f format) largest() uint64 {
	if f.noInfinity {
		return f.nan() - 1
	}
	return lowBits(f.exponent)<<f.fraction - 1
}

func (f format) magnitude(x uint64) uint64 { return x & (f.sign() - 1) }

func (f format) isNaN(x uint64) bool { return f.magnitude(x) > f.largest()+bit(!f.noInfinity) }

// flush replaces a subnormal number by a zero of its sign.
func (f format) flush(x uint64) uint64 {
	if f.magnitude(x)>>f.fraction == 0 {
		return x & f.sign()
	}
	return x
}

// saturate clamps x to [0, 1], and makes NaN zero.
func (f format) saturate(x uint64) uint64 {
	if f.isNaN(x) || x&f.sign() != 0 {
		return 0
	}
	return min(f.magnitude(x), f.one())
}

// relu makes negative numbers zero.
func (f format) relu(x uint64) uint64 {
	if !f.isNaN(x) && x&f.sign() != 0 {
		return 0
	}
	return x
}

func (f format) value(x uint64) float64 {
	switch f {
	case binary32:
		return float64(math.Float32frombits(uint32(x)))
	case binary64:
		return math.Float64frombits(x)
	}
	var v float64
	switch m := f.magnitude(x); {
	case f.isNaN(x):
		return math.NaN()
	case m > f.largest():
		v = math.Inf(1)
	case m>>f.fraction == 0:
		v = float64(m) * powerOfTwo(1-f.bias()-int(f.fraction))
	default:
		v = math.Float64frombits(m<<(52-f.fraction) + uint64(1023-f.bias())<<52)
	}
	if x&f.sign() != 0 {
		return -v
	}
	return v
}

func powerOfTwo(n int) float64 { return math.Float64frombits(uint64(1023+n) << 52) }

// rounding is a rounding mode.
type rounding uint8

const (
	nearestEven rounding = iota
	towardZero
	downward
	upward
)

var roundings = map[string]rounding{"rn": nearestEven, "rz": towardZero, "rm": downward, "rp": upward}

// roundsAway reports whether a number is rounded away from zero, given the bits
// that it keeps and, at the top of a word, those that it loses.
func (r rounding) roundsAway(negative bool, kept, lost uint64) bool {
	const half = 1 << 63
	switch r {
	case nearestEven:
		return lost > half || lost == half && kept&1 != 0
	case downward:
		return lost != 0 && negative
	case upward:
		return lost != 0 && !negative
	}
	return false
}

// round returns v in the format.
func (f format) round(v float64, r rounding) uint64 {
	x := math.Float64bits(v)
	switch {
	case f == binary64:
		return x
	case math.IsNaN(v):
		return f.nan()
	case f == binary32 && r == nearestEven && math.Abs(v) <= math.MaxFloat32:
		return uint64(math.Float32bits(float32(v)))
	case math.IsInf(v, 0):
		return x>>63*f.sign() | (f.largest() + 1)
	}
	fraction, exponent := math.Frexp(math.Abs(v))
	return f.roundScaled(x>>63 != 0, uint64(int64(fraction*(1<<53)))<<11, exponent-1, r)
}

// roundScaled rounds significand/2^63 × 2^exponent. The significand is zero or has its top bit set.
func (f format) roundScaled(negative bool, significand uint64, exponent int, r rounding) uint64 {
	sign := bit(negative) * f.sign()
	if significand == 0 {
		return sign
	}
	biased, drop := exponent+f.bias(), 63-f.fraction
	if biased < 1 {
		biased, drop = 1, drop+uint(1-biased)
	}
	kept, lost := significand>>drop, uint64(1)
	if drop <= 64 {
		lost = significand << (64 - drop)
	}
	// The leading bit of kept adds the one that is taken from the exponent.
	m := uint64(biased-1)<<f.fraction + kept + bit(r.roundsAway(negative, kept, lost))
	if m > f.largest() {
		m = f.largest() + bit(r.roundsAway(negative, 0, math.MaxUint64))
	}
	return sign | m
}
