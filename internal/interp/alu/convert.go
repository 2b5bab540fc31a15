package alu

import (
	"math"
	"math/bits"

	"github.com/purecuda/purecuda/internal/ptx"
)

var conversionOps = map[string]decoder{"cvt": convert}

func convert(m *Modifiers, _ *ptx.Instruction) Op {
	if m.Flag("pack") {
		return packIntegers(m)
	}
	to, from := m.Type(), m.Type()
	toInteger, isToInteger := integerOf(to)
	fromInteger, isFromInteger := integerOf(from)
	toFormat, isToFloat := formatOf(to)
	fromFormat, isFromFloat := formatOf(from)
	switch {
	case isToInteger && isFromInteger:
		return typed(to, integerToInteger(m, toInteger, fromInteger), from)
	case isToInteger && isFromFloat:
		return typed(to, floatToInteger(m, toInteger, fromFormat), from)
	case isToFloat && isFromInteger:
		return typed(to, integerToFloat(m, toFormat, fromInteger), from)
	case isToFloat && isFromFloat && !isPair(to):
		return typed(to, floatToFloat(m, toFormat, fromFormat), from)
	case to == tf32 && from == ptx.F32:
		return typed(ptx.B32, toTensorFloat(m), from)
	}
	return convertPair(m, to, from)
}

func integerToInteger(m *Modifiers, to, from integer) Func {
	if !m.Flag("sat") {
		return func(a, _, _, _ uint64) uint64 { return to.extend(from.extend(a)) }
	}
	return func(a, _, _, _ uint64) uint64 {
		if from.signed {
			return to.clamp(from.value(a))
		}
		return min(from.extend(a), to.highest())
	}
}

var integerRoundings = map[string]func(float64) float64{"rni": math.RoundToEven, "rzi": math.Trunc, "rmi": math.Floor, "rpi": math.Ceil}

func takeIntegerRounding(m *Modifiers) func(float64) float64 {
	return integerRoundings[m.Take("rni", "rzi", "rmi", "rpi")]
}

func floatToInteger(m *Modifiers, to integer, from format) Func {
	round, f := takeIntegerRounding(m), floating{format: from, ftz: m.Flag("ftz") && from == binary32}
	m.Flag("sat") // the result is clamped in any case
	if round == nil {
		return nil
	}
	var fromNaN uint64
	if from == binary64 || to.width == 64 {
		fromNaN = to.extend(1 << (to.width - 1))
	}
	lowest, tooHigh := float64(to.lowest()), powerOfTwo(bits.Len64(to.highest()))
	return func(a, _, _, _ uint64) uint64 {
		switch v := round(f.read(a)); {
		case math.IsNaN(v):
			return fromNaN
		case v >= tooHigh:
			return to.highest()
		case v < 0:
			return uint64(int64(max(v, lowest)))
		default:
			return uint64(v)
		}
	}
}

func integerToFloat(m *Modifiers, to format, from integer) Func {
	r, saturate := roundings[m.Take("rn", "rz", "rm", "rp")], m.Flag("sat")
	m.Flag("ftz") // no integer is subnormal
	return func(a, _, _, _ uint64) uint64 {
		negative, magnitude := from.less(a, 0), from.extend(a)
		if negative {
			magnitude = -magnitude
		}
		zeros := bits.LeadingZeros64(magnitude)
		x := to.roundScaled(negative, magnitude<<zeros, 63-zeros, r)
		if saturate {
			return to.saturate(x)
		}
		return x
	}
}

func floatToFloat(m *Modifiers, to, from format) Func {
	toWhole, ftz, finite := takeIntegerRounding(m), m.Flag("ftz"), m.Flag("satfinite")
	in := floating{format: from, ftz: ftz && from == binary32 && to != binary16}
	out := floating{to, roundings[m.Take("rn", "rz", "rm", "rp")], ftz && to == binary32, m.Flag("sat"), m.Flag("relu")}
	return func(a, _, _, _ uint64) uint64 {
		v := in.read(a)
		switch {
		case math.IsNaN(v) && !out.sat:
			return convertNaN(out, in, a, toWhole != nil)
		case toWhole != nil:
			v = toWhole(v)
		}
		if finite {
			limit := to.value(to.largest())
			v = max(min(v, limit), -limit)
		}
		return out.result(v)
	}
}

// convertNaN returns what a conversion makes of a NaN.
func convertNaN(to, from floating, x uint64, rounds bool) uint64 {
	switch {
	case to.format == from.format && to.width() > 16 && !rounds && !to.ftz:
		return x
	case from.format == bfloat16 && to.format == binary32 && !to.ftz:
		return x << 16
	case from.format != binary64 && to.format != binary64:
		return to.nan()
	case from.ftz:
		x = from.nan()
	}
	payload := x << (64 - from.fraction) >> (64 - to.fraction)
	return bit(x&from.sign() != 0)*to.sign() | (to.largest() + 1) | 1<<(to.fraction-1) | payload
}

func toTensorFloat(m *Modifiers) Func {
	unused := binary32.fraction - tensor32.fraction
	if !m.Flag("rna") {
		narrow := floatToFloat(m, tensor32, binary32)
		return func(a, _, _, _ uint64) uint64 { return narrow(a, 0, 0, 0) << unused }
	}
	// The GPU does this with integer instructions, which leave a NaN most of its bits.
	finite := m.Flag("satfinite")
	return func(a, _, _, _ uint64) uint64 {
		if binary32.magnitude(a) <= binary32.largest() {
			a += 1 << (unused - 1)
		}
		x := a >> unused
		if finite && tensor32.magnitude(x) > tensor32.largest() {
			x--
		}
		return x << unused
	}
}

var pairFormats = map[ptx.Type]format{ptx.F16x2: binary16, ptx.BF16x2: bfloat16, e4m3x2: e4m3, e5m2x2: e5m2}

// convertPair decodes a conversion to a pair, from another pair or from two f32.
func convertPair(m *Modifiers, to, from ptx.Type) Op {
	out, ok := pairFormats[to]
	if !ok {
		return Op{}
	}
	join := func(high, low uint64) uint64 { return high<<out.width() | low&lowBits(out.width()) }
	result := map[uint]ptx.Type{8: ptx.B16, 16: ptx.B32}[out.width()]
	if from == ptx.F32 {
		one := floatToFloat(m, out, binary32)
		return typed(result, func(a, b, _, _ uint64) uint64 { return join(one(a, 0, 0, 0), one(b, 0, 0, 0)) }, from, from)
	}
	in, ok := pairFormats[from]
	if !ok {
		return Op{}
	}
	one, source := floatToFloat(m, out, in), map[uint]ptx.Type{8: ptx.B16, 16: ptx.B32}[in.width()]
	return typed(result, func(a, _, _, _ uint64) uint64 { return join(one(a>>in.width(), 0, 0, 0), one(a, 0, 0, 0)) }, source)
}

var packedIntegers = map[string]integer{
	"u2": {2, false}, "s2": {2, true}, "u4": {4, false}, "s4": {4, true},
	"u8": {8, false}, "s8": {8, true}, "u16": {16, false}, "s16": {16, true},
}

// packIntegers decodes cvt.pack, which puts two clamped values below the bits of a third.
func packIntegers(m *Modifiers) Op {
	n, ok := packedIntegers[m.TakeFunc(func(s string) bool { return packedIntegers[s].width > 0 })]
	if !ok || !m.Flag("sat") || !m.Flag("s32") {
		return Op{}
	}
	op := typed(ptx.B32, func(a, b, c, _ uint64) uint64 {
		mask := lowBits(n.width)
		return (c<<n.width|n.clamp(s32.value(a))&mask)<<n.width | n.clamp(s32.value(b))&mask
	}, ptx.S32, ptx.S32)
	if m.Flag("b32") {
		op.Sources = append(op.Sources, ptx.B32)
	}
	return op
}
