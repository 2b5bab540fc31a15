package alu

import (
	"math/bits"

	"github.com/purecuda/purecuda/internal/ptx"
)

// integer is an integer type, or the type of each half of a pair.
type integer struct {
	width  uint
	signed bool
}

var s32, u32 = integer{32, true}, integer{32, false}

func integerOf(t ptx.Type) (n integer, ok bool) {
	size := t.Size()
	return integer{8 * uint(size), t.IsSigned()}, size > 0 && size <= 8 && !t.IsFloat() && t != ptx.Pred
}

// extend widens x to 64 bits.
func (n integer) extend(x uint64) uint64 {
	unused := (64 - n.width) & 63
	if n.signed {
		return uint64(int64(x<<unused) >> unused)
	}
	return x << unused >> unused
}

// value is x as a number. It is wrong for the upper half of u64.
func (n integer) value(x uint64) int64 { return int64(n.extend(x)) }

func (n integer) less(a, b uint64) bool {
	if n.signed {
		return n.value(a) < n.value(b)
	}
	return n.extend(a) < n.extend(b)
}

func (n integer) highest() uint64 { return lowBits(n.width) >> bit(n.signed) }

func (n integer) lowest() int64 {
	if n.signed {
		return -1 << (n.width - 1)
	}
	return 0
}

// clamp returns the value of the type that is nearest to v.
func (n integer) clamp(v int64) uint64 {
	if v < 0 {
		return uint64(max(v, n.lowest()))
	}
	return min(uint64(v), n.highest())
}

// high returns the upper half of a product.
func (n integer) high(a, b uint64) uint64 {
	a, b = n.extend(a), n.extend(b)
	if n.width < 64 {
		return a * b >> n.width
	}
	hi, _ := bits.Mul64(a, b)
	if n.signed {
		hi -= a>>63*b + b>>63*a
	}
	return hi
}

// carry reports whether a + b + in overflows the width as an unsigned sum.
func (n integer) carry(a, b, in uint64) uint64 {
	if n.width == 64 {
		_, out := bits.Add64(a, b, in&1)
		return out
	}
	mask := lowBits(n.width)
	return (a&mask + b&mask + in&1) >> n.width
}

// pairwise applies a function of 16-bit values to both halves of its sources.
func pairwise(f Func) Func {
	return func(a, b, c, _ uint64) uint64 {
		return f(a, b, c, 0)&0xFFFF | f(a>>16, b>>16, c>>16, 0)<<16
	}
}

// onIntegers makes a decoder for an instruction with one integer type.
func onIntegers(decode func(m *Modifiers, t ptx.Type, n integer) Op) decoder {
	return func(m *Modifiers, _ *ptx.Instruction) Op {
		t := m.Type()
		if n, ok := integerOf(t); ok {
			return decode(m, t, n)
		}
		return Op{}
	}
}

// onIntegersOrPairs is onIntegers for an instruction that also takes .u16x2 and .s16x2.
func onIntegersOrPairs(decode func(m *Modifiers, t ptx.Type, n integer) Op) decoder {
	return func(m *Modifiers, in *ptx.Instruction) Op {
		pair := ptx.Type(m.Take(string(u16x2), string(s16x2)))
		if pair == "" {
			return onIntegers(decode)(m, in)
		}
		op := decode(m, ptx.B32, integer{16, pair == s16x2})
		if op.Eval != nil {
			op.Eval = pairwise(op.Eval)
		}
		return op
	}
}

var integerOps = map[string]decoder{
	"add":   onIntegersOrPairs(addition(false, false)),
	"addc":  onIntegers(addition(false, true)),
	"sub":   onIntegers(addition(true, false)),
	"subc":  onIntegers(addition(true, true)),
	"mul":   onIntegers(multiply),
	"mad":   onIntegers(multiplyAdd(false)),
	"madc":  onIntegers(multiplyAdd(true)),
	"mul24": onIntegers(multiply24(2)),
	"mad24": onIntegers(multiply24(3)),
	"div":   onIntegers(division(false)),
	"rem":   onIntegers(division(true)),
	"min":   onIntegersOrPairs(integerExtreme(false)),
	"max":   onIntegersOrPairs(integerExtreme(true)),
	"dp4a":  dotProduct(4),
	"dp2a":  dotProduct(2),
	"neg": onIntegers(func(_ *Modifiers, t ptx.Type, _ integer) Op {
		return uniform(t, 1, func(a, _, _, _ uint64) uint64 { return -a })
	}),
	"abs": onIntegers(func(_ *Modifiers, t ptx.Type, n integer) Op {
		return uniform(t, 1, func(a, _, _, _ uint64) uint64 { return uint64(max(n.value(a), -n.value(a))) })
	}),
	"sad": onIntegers(func(_ *Modifiers, t ptx.Type, n integer) Op {
		return uniform(t, 3, func(a, b, c, _ uint64) uint64 {
			if n.less(a, b) {
				return c + b - a
			}
			return c + a - b
		})
	}),
}

// addition decodes add, sub, addc and subc. After a subtraction the GPU's flag
// is the carry of a + ^b + 1, which is the opposite of a borrow.
func addition(subtract, carryIn bool) func(*Modifiers, ptx.Type, integer) Op {
	invert := -bit(subtract)
	in := func(flag uint64) uint64 {
		if carryIn {
			return flag & 1
		}
		return bit(subtract)
	}
	return func(m *Modifiers, t ptx.Type, n integer) Op {
		if t == ptx.S32 && !carryIn && m.Flag("sat") {
			sign := int64(invert | 1)
			return uniform(t, 2, func(a, b, _, _ uint64) uint64 { return n.clamp(n.value(a) + sign*n.value(b)) })
		}
		op := uniform(t, 2, func(a, b, _, flag uint64) uint64 { return a + (b ^ invert) + in(flag) })
		if op.CarryIn, op.CarryOut = carryIn, m.Flag("cc"); op.CarryOut {
			op.Second = func(a, b, _, flag uint64) uint64 { return n.carry(a, b^invert, in(flag)) }
		}
		return op
	}
}

var doubled = map[ptx.Type]ptx.Type{ptx.U16: ptx.U32, ptx.S16: ptx.S32, ptx.U32: ptx.U64, ptx.S32: ptx.S64}

func multiply(m *Modifiers, t ptx.Type, n integer) Op {
	switch m.Take("lo", "hi", "wide") {
	case "lo":
		return uniform(t, 2, func(a, b, _, _ uint64) uint64 { return a * b })
	case "hi":
		return uniform(t, 2, func(a, b, _, _ uint64) uint64 { return n.high(a, b) })
	case "wide":
		if wide, ok := doubled[t]; ok {
			return typed(wide, func(a, b, _, _ uint64) uint64 { return n.extend(a) * n.extend(b) }, t, t)
		}
	}
	return Op{}
}

func multiplyAdd(carryIn bool) func(*Modifiers, ptx.Type, integer) Op {
	return func(m *Modifiers, t ptx.Type, n integer) Op {
		mul := multiply(m, t, n)
		product, useFlag := mul.Eval, bit(carryIn)
		if product == nil {
			return Op{}
		}
		if mul.Result == ptx.S32 && m.Flag("sat") {
			return uniform(t, 3, func(a, b, c, _ uint64) uint64 { return n.clamp(n.value(product(a, b, 0, 0)) + n.value(c)) })
		}
		op := typed(mul.Result, func(a, b, c, flag uint64) uint64 { return product(a, b, 0, 0) + c + flag&useFlag }, t, t, mul.Result)
		if op.CarryIn, op.CarryOut = carryIn, m.Flag("cc"); op.CarryOut {
			op.Second = func(a, b, c, flag uint64) uint64 { return n.carry(product(a, b, 0, 0), c, flag&useFlag) }
		}
		return op
	}
}

// multiply24 decodes mul24, which has two sources, and mad24, which has three.
func multiply24(sources int) func(*Modifiers, ptx.Type, integer) Op {
	return func(m *Modifiers, t ptx.Type, n integer) Op {
		half, saturate := m.Take("lo", "hi"), m.Flag("sat")
		if half == "" {
			return Op{}
		}
		narrow, shift := integer{24, n.signed}, 16*bit(half == "hi")
		return uniform(t, sources, func(a, b, c, _ uint64) uint64 {
			product := narrow.extend(a) * narrow.extend(b) >> shift
			switch {
			case sources == 2:
				return product
			case saturate:
				return n.clamp(n.value(product) + n.value(c))
			}
			return product + c
		})
	}
}

func division(remainder bool) func(*Modifiers, ptx.Type, integer) Op {
	return func(_ *Modifiers, t ptx.Type, n integer) Op {
		return uniform(t, 2, func(a, b, _, _ uint64) uint64 {
			switch a, b = n.extend(a), n.extend(b); {
			case b == 0: // the manual leaves it open
				return ^uint64(0)
			case n.signed && remainder:
				return uint64(int64(a) % int64(b))
			case n.signed:
				return uint64(int64(a) / int64(b))
			case remainder:
				return a % b
			}
			return a / b
		})
	}
}

func integerExtreme(greatest bool) func(*Modifiers, ptx.Type, integer) Op {
	return func(m *Modifiers, t ptx.Type, n integer) Op {
		relu := m.Flag("relu")
		return uniform(t, 2, func(a, b, _, _ uint64) uint64 {
			if n.less(a, b) == greatest {
				a = b
			}
			if relu && n.less(a, 0) {
				return 0
			}
			return a
		})
	}
}

// dotProduct decodes dp4a and dp2a, which multiply the terms of a by bytes of b.
func dotProduct(terms uint) decoder {
	return func(m *Modifiers, _ *ptx.Instruction) Op {
		ta, tb := m.Type(), m.Type()
		left, right := integer{32 / terms, ta.IsSigned()}, integer{8, tb.IsSigned()}
		var skip uint64
		if terms == 2 {
			skip = 16 * bit(m.Take("lo", "hi") == "hi")
		}
		return typed(ptx.B32, func(a, b, c, _ uint64) uint64 {
			for i := range terms {
				c += left.extend(a>>(i*left.width)) * right.extend(b>>skip>>(8*i))
			}
			return c
		}, ta, tb, ptx.B32)
	}
}
