package alu

import (
	"math"

	"github.com/purecuda/purecuda/internal/ptx"
)

// floating is a floating-point type with the modifiers that most instructions share.
type floating struct {
	format
	rounding       rounding
	ftz, sat, relu bool
}

func (f floating) input(x uint64) uint64 {
	if f.ftz {
		return f.flush(x)
	}
	return x
}

func (f floating) read(x uint64) float64 { return f.value(f.input(x)) }

// result rounds v and applies the modifiers.
func (f floating) result(v float64) uint64 {
	x := f.round(v, f.rounding)
	if f.ftz && f.isTiny(v, f.rounding) {
		x &= f.sign()
	}
	switch {
	case f.sat:
		return f.saturate(x)
	case f.relu:
		return f.format.relu(x)
	}
	return x
}

// isTiny reports whether v is below the least normal number once it is rounded
// as if the exponent had no limit.
func (f format) isTiny(v float64, r rounding) bool {
	least := powerOfTwo(1 - f.bias())
	return math.Abs(v) < least && math.Abs(f.value(f.round(2*v, r))) < 2*least
}

const (
	quietBit   = 1 << 51
	invalidNaN = 0xFFF8 << 48
)

// result64 is result for binary64, where a NaN keeps the payload of the first
// of the sources that is one.
func (f floating) result64(v float64, sources ...uint64) uint64 {
	if !math.IsNaN(v) || f.sat {
		return f.result(v)
	}
	for _, x := range sources {
		if f.isNaN(x) {
			return x | quietBit
		}
	}
	return invalidNaN
}

// onFloats makes a decoder for an instruction with one floating-point type.
func onFloats(sources int, decode func(m *Modifiers, f floating) Func) decoder {
	return func(m *Modifiers, _ *ptx.Instruction) Op {
		t := m.Type()
		format, ok := formatOf(t)
		if !ok {
			return Op{}
		}
		eval := decode(m, floating{format, roundings[m.Take("rn", "rz", "rm", "rp")], m.Flag("ftz"), m.Flag("sat"), m.Flag("relu")})
		if eval != nil && isPair(t) {
			eval = pairwise(eval)
		}
		return uniform(t, sources, eval)
	}
}

// arithmetic makes a decoder from a function of numbers. Its result is the true
// one, or one that rounds as the true one does.
func arithmetic(sources int, compute func(f floating, a, b, c float64) float64) decoder {
	return onFloats(sources, func(m *Modifiers, f floating) Func {
		m.Take("approx", "full")
		return f.lift(sources, compute)
	})
}

func (f floating) lift(sources int, compute func(f floating, a, b, c float64) float64) Func {
	switch {
	case f.format == binary64:
		// Sources that an instruction does not have are zero.
		return func(a, b, c, _ uint64) uint64 {
			return f.result64(compute(f, f.read(a), f.read(b), f.read(c)), b, c, a)
		}
	case sources == 1:
		return func(a, _, _, _ uint64) uint64 { return f.result(compute(f, f.read(a), 0, 0)) }
	case sources == 2:
		return func(a, b, _, _ uint64) uint64 { return f.result(compute(f, f.read(a), f.read(b), 0)) }
	}
	return func(a, b, c, _ uint64) uint64 { return f.result(compute(f, f.read(a), f.read(b), f.read(c))) }
}

func approximate(fn func(float64) float64) decoder {
	return arithmetic(1, func(_ floating, a, _, _ float64) float64 { return fn(a) })
}

var floatOps = map[string]decoder{
	"add":   arithmetic(2, func(f floating, a, b, _ float64) float64 { return f.fusedSum(a, 1, b, f.rounding) }),
	"sub":   arithmetic(2, func(f floating, a, b, _ float64) float64 { return f.fusedSum(a, 1, -b, f.rounding) }),
	"mul":   arithmetic(2, func(f floating, a, b, _ float64) float64 { return f.product(a, b, f.rounding) }),
	"fma":   onFloats(3, fusedMultiplyAdd),
	"mad":   onFloats(3, fusedMultiplyAdd),
	"div":   onFloats(2, divide),
	"sqrt":  arithmetic(1, func(f floating, a, _, _ float64) float64 { return f.squareRoot(a, f.rounding) }),
	"rcp":   onFloats(1, reciprocal(func(f floating, a, _, _ float64) float64 { return f.quotient(1, a, f.rounding) })),
	"rsqrt": onFloats(1, reciprocal(func(_ floating, a, _, _ float64) float64 { return 1 / math.Sqrt(a) })),
	"sin":   approximate(math.Sin),
	"cos":   approximate(math.Cos),
	"lg2":   approximate(math.Log2),
	"ex2":   approximate(math.Exp2),
	"tanh":  approximate(math.Tanh),
	"abs":   onFloats(1, changeSign(format.magnitude)),
	"neg":   onFloats(1, changeSign(func(f format, x uint64) uint64 { return x ^ f.sign() })),
	"min":   onFloats(2, floatExtreme(false)),
	"max":   onFloats(2, floatExtreme(true)),
	"copysign": onFloats(2, func(_ *Modifiers, f floating) Func {
		return func(a, b, _, _ uint64) uint64 { return a&f.sign() | f.magnitude(b) }
	}),
}

// OutOfBoundsNaN is, in every 16 bits, what a bulk tensor copy pads with when asked for NaN.
const OutOfBoundsNaN = 0x7FF7

func fusedMultiplyAdd(m *Modifiers, f floating) Func {
	eval := f.lift(3, func(f floating, a, b, c float64) float64 { return f.fusedSum(a, b, c, f.rounding) })
	if !m.Flag("oob") {
		return eval
	}
	return func(a, b, c, _ uint64) uint64 {
		if f.magnitude(a) == OutOfBoundsNaN || f.magnitude(b) == OutOfBoundsNaN {
			return 0
		}
		return eval(a, b, c, 0)
	}
}

func divide(m *Modifiers, f floating) Func {
	fast := m.Take("approx", "full") == "approx"
	return f.lift(2, func(f floating, a, b, _ float64) float64 {
		if fast && math.Abs(b) > 0x1p126 { // it multiplies by a reciprocal, which is flushed
			return a * math.Copysign(0, b)
		}
		return f.quotient(a, b, f.rounding)
	})
}

// reciprocal decodes rcp and rsqrt, whose .approx.ftz.f64 forms read and write only the upper 32 bits.
func reciprocal(compute func(f floating, a, b, c float64) float64) func(*Modifiers, floating) Func {
	return func(m *Modifiers, f floating) Func {
		eval := f.lift(1, compute)
		if !m.Flag("approx") || !f.ftz || f.format != binary64 {
			return eval
		}
		const lower = 1<<32 - 1
		return func(a, _, _, _ uint64) uint64 {
			x := eval(a&^lower, 0, 0, 0)
			if f.isNaN(x) {
				x = f.nan()
			}
			return x &^ lower
		}
	}
}

func changeSign(change func(format, uint64) uint64) func(*Modifiers, floating) Func {
	return func(_ *Modifiers, f floating) Func {
		return func(a, _, _, _ uint64) uint64 {
			switch {
			case !f.isNaN(a):
				return change(f.format, f.input(a))
			case f.format == binary64:
				return a | quietBit
			}
			return f.nan()
		}
	}
}

func floatExtreme(greatest bool) func(*Modifiers, floating) Func {
	return func(m *Modifiers, f floating) Func {
		keepNaN, xorSign := m.Flag("NaN"), m.Flag("xorsign") && m.Flag("abs")
		return func(a, b, _, _ uint64) uint64 {
			a, b = f.input(a), f.input(b)
			var sign uint64
			if xorSign {
				sign, a, b = (a^b)&f.sign(), f.magnitude(a), f.magnitude(b)
			}
			switch nanA, nanB := f.isNaN(a), f.isNaN(b); {
			case nanA && nanB && f.format == binary64:
				return b | quietBit
			case nanA && nanB, keepNaN && (nanA || nanB):
				return f.nan()
			case nanA, !nanB && (f.rank(a) < f.rank(b)) == greatest:
				return sign | b
			}
			return sign | a
		}
	}
}

// rank orders numbers, with -0 below +0.
func (f format) rank(x uint64) int64 {
	if x&f.sign() != 0 {
		return ^int64(f.magnitude(x))
	}
	return int64(f.magnitude(x))
}
