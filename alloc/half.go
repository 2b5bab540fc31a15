package alloc

import (
	"math"
	"strconv"
)

// Float16 is the bits of an IEEE 754 half-precision number, CUDA's __half.
// Make one with [ToFloat16]: a Go conversion would take its operand as bits.
type Float16 uint16

// BFloat16 is the upper half of a float32's bits, CUDA's __nv_bfloat16. Make
// one with [ToBFloat16]: a Go conversion would take its operand as bits.
type BFloat16 uint16

// ToFloat16 returns the nearest Float16, with ties to even. What is too large
// becomes infinity, and NaN stays NaN.
func ToFloat16(f float32) Float16 {
	bits := math.Float32bits(f)
	sign := Float16(bits >> 16 & 0x8000)
	bits &^= 1 << 31
	exponent := int(bits>>23) - 127
	switch {
	case bits > 0x7f800000:
		return sign | 0x7e00 | Float16(bits>>13&0x3ff)
	case exponent > 15:
		return sign | 0x7c00
	case exponent >= -14:
		// Rounding up carries into the exponent, and from the top into infinity.
		return sign | Float16(roundOff(bits-(127-15)<<23, 13))
	case exponent >= -25:
		return sign | Float16(roundOff(bits&0x7fffff|0x800000, -1-exponent))
	}
	return sign
}

// ToBFloat16 returns the nearest BFloat16, with ties to even. NaN stays NaN.
func ToBFloat16(f float32) BFloat16 {
	bits := math.Float32bits(f)
	if bits&^(1<<31) > 0x7f800000 {
		return BFloat16(bits>>16) | 0x40
	}
	return BFloat16(roundOff(bits, 16))
}

// roundOff drops the low n bits, to nearest with ties to even.
func roundOff(bits uint32, n int) uint32 {
	return (bits + 1<<(n-1) - 1 + bits>>n&1) >> n
}

// Float32 returns the value, exactly.
func (h Float16) Float32() float32 {
	sign, rest := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	switch rest >> 10 {
	case 0:
		return math.Float32frombits(sign | math.Float32bits(float32(rest)*0x1p-24))
	case 0x1f:
		return math.Float32frombits(sign | 0x7f800000 | rest<<13)
	}
	return math.Float32frombits(sign | (rest<<13 + (127-15)<<23))
}

// Float32 returns the value, exactly.
func (h BFloat16) Float32() float32 { return math.Float32frombits(uint32(h) << 16) }

func (h Float16) String() string { return strconv.FormatFloat(float64(h.Float32()), 'g', -1, 32) }

func (h BFloat16) String() string { return strconv.FormatFloat(float64(h.Float32()), 'g', -1, 32) }
