// Package float16 converts between float32 and the two 16-bit floating-point
// formats of GPUs: IEEE 754 half precision, and bfloat16.
package float16

import "math"

// FromFloat32 returns the bits of the nearest half-precision number, with ties to
// even. What is too large becomes infinity, and NaN stays NaN.
func FromFloat32(f float32) uint16 {
	bits := math.Float32bits(f)
	sign := uint16(bits >> 16 & 0x8000)
	bits &^= 1 << 31
	exponent := int(bits>>23) - 127
	switch {
	case bits > 0x7f800000:
		return sign | 0x7e00 | uint16(bits>>13&0x3ff)
	case exponent > 15:
		return sign | 0x7c00
	case exponent >= -14:
		// Rounding up carries into the exponent, and from the top into infinity.
		return sign | uint16(roundOff(bits-(127-15)<<23, 13))
	case exponent >= -25:
		return sign | uint16(roundOff(bits&0x7fffff|0x800000, -1-exponent))
	}
	return sign
}

// ToFloat32 returns the value of a half-precision number, exactly.
func ToFloat32(h uint16) float32 {
	sign, rest := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	switch rest >> 10 {
	case 0:
		return math.Float32frombits(sign | math.Float32bits(float32(rest)*0x1p-24))
	case 0x1f:
		return math.Float32frombits(sign | 0x7f800000 | rest<<13)
	}
	return math.Float32frombits(sign | (rest<<13 + (127-15)<<23))
}

// BFloatFromFloat32 returns the bits of the nearest bfloat16, with ties to even.
// NaN stays NaN.
func BFloatFromFloat32(f float32) uint16 {
	bits := math.Float32bits(f)
	if bits&^(1<<31) > 0x7f800000 {
		return uint16(bits>>16) | 0x40
	}
	return uint16(roundOff(bits, 16))
}

// BFloatToFloat32 returns the value of a bfloat16, exactly.
func BFloatToFloat32(b uint16) float32 { return math.Float32frombits(uint32(b) << 16) }

// roundOff drops the low n bits, rounding to nearest with ties to even.
func roundOff(bits uint32, n int) uint32 {
	return (bits + 1<<(n-1) - 1 + bits>>n&1) >> n
}
