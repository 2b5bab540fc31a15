package interp_test

import (
	"math"
	"math/rand/v2"
	"strings"
)

// floatShape is the layout of a floating-point type, written apart from package alu's.
type floatShape struct{ exponent, fraction int }

var floatShapes = map[string]floatShape{"f16": {5, 10}, "bf16": {8, 7}, "f32": {8, 23}, "f64": {11, 52}}

func (f floatShape) bias() int        { return 1<<(f.exponent-1) - 1 }
func (f floatShape) sign() uint64     { return 1 << (f.exponent + f.fraction) }
func (f floatShape) infinity() uint64 { return f.sign() - 1<<f.fraction }

func (f floatShape) value(x uint64) float64 {
	sign, magnitude := 1.0, x&(f.sign()-1)
	if x&f.sign() != 0 {
		sign = -1
	}
	exponent, fraction := int(magnitude>>f.fraction), magnitude&(1<<f.fraction-1)
	switch {
	case magnitude > f.infinity():
		return math.NaN()
	case magnitude == f.infinity():
		return math.Inf(int(sign))
	case exponent > 0:
		fraction |= 1 << f.fraction
	}
	return sign * math.Ldexp(float64(fraction), max(exponent, 1)-f.bias()-f.fraction)
}

// typeBits returns how many bits of a register a type of the families uses.
func typeBits(t string) int {
	switch {
	case t == "pred" || t == "rare":
		return 1
	case strings.HasSuffix(t, "64"):
		return 64
	case strings.HasSuffix(t, "16") || strings.HasSuffix(t, "8"):
		return 16
	}
	return 32
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// randomOperand returns an input of type t that is often at an edge, or close to
// the earlier inputs of the same instruction.
func randomOperand(r *rand.Rand, t string, earlier []uint64) uint64 {
	switch t {
	case "pred":
		return r.Uint64N(2)
	case "rare": // so that a whole warp or block can agree
		return uint64(1 - min(r.IntN(100), 1))
	case "lane":
		return r.Uint64N(32)
	case "offset":
		return uint64(r.Int64N(41) - 20)
	case "byte":
		return r.Uint64N(pick[uint64](r, 34, 66, 256))
	case "angle":
		return uint64(math.Float32bits(float32(r.Int64N(1<<24)-1<<23) * (math.Pi / (1 << 23)) / float32(int(1)<<r.IntN(20))))
	}
	if half, isPair := strings.CutSuffix(t, "x2"); isPair {
		var upper []uint64
		for _, x := range earlier {
			upper = append(upper, x>>16)
		}
		return randomOperand(r, half, earlier)&0xFFFF | randomOperand(r, half, upper)<<16
	}
	if f, isFloat := floatShapes[t]; isFloat {
		return r.Uint64()&f.sign() | f.randomMagnitude(r, earlier)&(f.sign()-1)
	}
	return randomInteger(r, typeBits(t), earlier)
}

func randomInteger(r *rand.Rand, width int, earlier []uint64) uint64 {
	near := r.Uint64N(3) - 1
	switch r.IntN(10) {
	case 0:
		return pick[uint64](r, 0, 1<<(width-1)) + near
	case 1:
		return r.Uint64N(70)
	case 2:
		return pick[uint64](r, 1, math.MaxUint64)<<r.IntN(width) + near
	case 3:
		return uint64(int64(r.Uint64()) >> r.IntN(64))
	case 4: // bytes at their edges
		var x uint64
		for range 8 {
			x = x<<8 | pick[uint64](r, 0, 1, 0x7F, 0x80, 0xFF)
		}
		return x
	case 5: // a tie when it is converted to a float
		return (1<<pick(r, 8, 11, 24, 53)|r.Uint64N(4))<<r.IntN(8) + near
	case 6:
		if len(earlier) > 0 {
			return pick(r, earlier...) + near
		}
	}
	return r.Uint64()
}

func (f floatShape) randomMagnitude(r *rand.Rand, earlier []uint64) uint64 {
	one, normal, near := uint64(f.bias())<<f.fraction, uint64(1)<<f.fraction, r.Uint64N(3)-1
	fraction := r.Uint64N(normal)
	if r.IntN(2) == 0 { // few bits, or nearly: exact results and ties
		fraction = fraction&(math.MaxUint64<<r.IntN(f.fraction+1)) + near*r.Uint64N(2)
	}
	scaled := func(exponent int) uint64 {
		return uint64(min(max(exponent+f.bias(), 0), 2*f.bias()))<<f.fraction + fraction
	}
	switch kind := r.IntN(14); {
	case kind == 0:
		return pick(r, 0, 0, 1, f.infinity(), f.infinity()|normal/2, f.infinity()|fraction, f.sign()-1, f.sign()-9)
	case kind == 1:
		return pick(r, normal, one, one-normal, f.infinity()-1) + near
	case kind == 2:
		return fraction >> r.IntN(f.fraction)
	case kind == 3: // at the ends of the range of an integer or of a narrower float
		return scaled(pick(r, -150, -134, -127, -25, -17, -15, -10, -7, 7, 8, 15, 16, 31, 32, 63, 64, 127) + r.IntN(3) - 1)
	case kind == 4:
		return r.Uint64()
	case kind == 5 && len(earlier) > 0:
		return pick(r, earlier...) + near
	case kind == 6 && len(earlier) == 1: // makes a product near the least normal number
		return normal + one - earlier[0]&(f.sign()-1) + near
	case kind <= 8 && len(earlier) == 2 && f.fraction >= 23: // cancels a product
		product := f.value(earlier[0]) * f.value(earlier[1])
		if f.fraction == 23 && !math.IsNaN(product) {
			return uint64(math.Float32bits(float32(product))) + near
		} else if !math.IsNaN(product) {
			return math.Float64bits(product) + near
		}
	case kind == 9:
		return scaled(r.IntN(4*f.fraction) - 2*f.fraction)
	}
	return scaled(r.IntN(12) - 4)
}
