package alu

import (
	"math"
	"strings"
)

// This file has the most frequent instructions again, as loops over a warp with
// no call for each lane. The race detector would slow them tenfold, and no two
// goroutines share a register.

var warpOps = func() map[string]func(d, a, b, c *Lanes) {
	ops := map[string]func(d, a, b, c *Lanes){}
	for mnemonics, op := range map[string]func(d, a, b, c *Lanes){
		"mov.b16 mov.u16 mov.s16 mov.b32 mov.u32 mov.s32 mov.f32 mov.b64 mov.u64 mov.s64 mov.f64 mov.pred": warpMove,
		"add.s16 add.u16 add.s32 add.u32 add.s64 add.u64":                                                  warpAdd,
		"sub.s16 sub.u16 sub.s32 sub.u32 sub.s64 sub.u64":                                                  warpSubtract,
		"mul.lo.s32 mul.lo.u32 mul.lo.s64 mul.lo.u64":                                                      warpMultiply,
		"mad.lo.s32 mad.lo.u32 mad.lo.s64 mad.lo.u64":                                                      warpMultiplyAdd,
		"mul.wide.s32":                     warpMultiplyWideS32,
		"mul.wide.u32":                     warpMultiplyWideU32,
		"and.b16 and.b32 and.b64 and.pred": warpAnd,
		"or.b16 or.b32 or.b64 or.pred":     warpOr,
		"xor.b16 xor.b32 xor.b64 xor.pred": warpXor,
		"shl.b16 shl.b32 shl.b64":          warpShiftLeft,
		"shr.u32 shr.b32":                  warpShiftRightU32,
		"selp.b16 selp.b32 selp.u32 selp.s32 selp.f32 selp.b64 selp.u64 selp.s64 selp.f64": warpSelect,
		"cvt.u64.u32 cvt.u32.u64": warpExtendU32,
		"cvt.s64.s32":             warpExtendS32,
		"add.f32 add.rn.f32":      warpAddF32,
		"sub.f32 sub.rn.f32":      warpSubtractF32,
		"mul.f32 mul.rn.f32":      warpMultiplyF32,
		"fma.rn.f32":              warpFusedF32,
	} {
		for mnemonic := range strings.FieldsSeq(mnemonics) {
			ops[mnemonic] = op
		}
	}
	return ops
}()

func float32Of(x uint64) float32 { return math.Float32frombits(uint32(x)) }

func bits32(v float32) uint64 {
	if v != v { // NaN
		return math.MaxInt32
	}
	return uint64(math.Float32bits(v))
}

//go:norace
func warpMove(d, a, _, _ *Lanes) {
	for i := range d {
		d[i] = a[i]
	}
}

//go:norace
func warpAdd(d, a, b, _ *Lanes) {
	for i := range d {
		d[i] = a[i] + b[i]
	}
}

//go:norace
func warpSubtract(d, a, b, _ *Lanes) {
	for i := range d {
		d[i] = a[i] - b[i]
	}
}

//go:norace
func warpMultiply(d, a, b, _ *Lanes) {
	for i := range d {
		d[i] = a[i] * b[i]
	}
}

//go:norace
func warpMultiplyAdd(d, a, b, c *Lanes) {
	for i := range d {
		d[i] = a[i]*b[i] + c[i]
	}
}

//go:norace
func warpMultiplyWideS32(d, a, b, _ *Lanes) {
	for i := range d {
		d[i] = uint64(int32(a[i])) * uint64(int32(b[i]))
	}
}

//go:norace
func warpMultiplyWideU32(d, a, b, _ *Lanes) {
	for i := range d {
		d[i] = uint64(uint32(a[i])) * uint64(uint32(b[i]))
	}
}

//go:norace
func warpAnd(d, a, b, _ *Lanes) {
	for i := range d {
		d[i] = a[i] & b[i]
	}
}

//go:norace
func warpOr(d, a, b, _ *Lanes) {
	for i := range d {
		d[i] = a[i] | b[i]
	}
}

//go:norace
func warpXor(d, a, b, _ *Lanes) {
	for i := range d {
		d[i] = a[i] ^ b[i]
	}
}

//go:norace
func warpShiftLeft(d, a, b, _ *Lanes) {
	for i := range d {
		d[i] = a[i] << uint32(b[i])
	}
}

//go:norace
func warpShiftRightU32(d, a, b, _ *Lanes) {
	for i := range d {
		d[i] = uint64(uint32(a[i]) >> uint32(b[i]))
	}
}

//go:norace
func warpSelect(d, a, b, c *Lanes) {
	for i := range d {
		d[i] = b[i] ^ (a[i]^b[i])&-(c[i]&1)
	}
}

//go:norace
func warpExtendU32(d, a, _, _ *Lanes) {
	for i := range d {
		d[i] = uint64(uint32(a[i]))
	}
}

//go:norace
func warpExtendS32(d, a, _, _ *Lanes) {
	for i := range d {
		d[i] = uint64(int32(a[i]))
	}
}

//go:norace
func warpAddF32(d, a, b, _ *Lanes) {
	for i := range d {
		d[i] = bits32(float32Of(a[i]) + float32Of(b[i]))
	}
}

//go:norace
func warpSubtractF32(d, a, b, _ *Lanes) {
	for i := range d {
		d[i] = bits32(float32Of(a[i]) - float32Of(b[i]))
	}
}

//go:norace
func warpMultiplyF32(d, a, b, _ *Lanes) {
	for i := range d {
		d[i] = bits32(float32Of(a[i]) * float32Of(b[i]))
	}
}

//go:norace
func warpFusedF32(d, a, b, c *Lanes) {
	for i := range d {
		product, addend := float64(float32Of(a[i]))*float64(float32Of(b[i])), float64(float32Of(c[i]))
		sum := product + addend
		// Rounding twice can go wrong only if the first leaves a tie, which ends in 28 zeros.
		if math.Float64bits(sum)<<(64-28) == 0 {
			sum = roundToOdd(sum, product, addend)
		}
		d[i] = bits32(float32(sum))
	}
}
