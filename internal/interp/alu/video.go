package alu

import (
	"cmp"

	"github.com/purecuda/purecuda/internal/ptx"
)

// An sm_90 GPU has no scalar video instructions. The sequences that its compiler
// puts in their place depart from the manual when a result overflows, and this
// file follows the GPU.

// videoFunc is the arithmetic of a video instruction, on extended values.
type videoFunc func(a, b int64) int64

var videoOps = func() map[string]decoder {
	plain := func(f videoFunc) func(*Modifiers) videoFunc { return func(*Modifiers) videoFunc { return f } }
	ops := map[string]decoder{
		"vmad": videoMultiplyAdd,
		"vshl": scalarVideo(videoShift(func(a int64, n uint) int64 { return a << n })),
		"vshr": scalarVideo(videoShift(func(a int64, n uint) int64 { return a >> n })),
	}
	for name, decode := range map[string]func(*Modifiers) videoFunc{
		"vadd":     plain(func(a, b int64) int64 { return a + b }),
		"vsub":     plain(func(a, b int64) int64 { return a - b }),
		"vabsdiff": plain(func(a, b int64) int64 { return max(a-b, b-a) }),
		"vmin":     plain(func(a, b int64) int64 { return min(a, b) }),
		"vmax":     plain(func(a, b int64) int64 { return max(a, b) }),
		"vavrg":    plain(func(a, b int64) int64 { return (a + b + int64(bit(a+b >= 0))) >> 1 }),
		"vset":     videoCompare,
	} {
		ops[name], ops[name+"2"], ops[name+"4"] = scalarVideo(decode), packedVideo(2, decode), packedVideo(4, decode)
	}
	return ops
}()

func videoShift(shift func(int64, uint) int64) func(*Modifiers) videoFunc {
	return func(m *Modifiers) videoFunc {
		count := bitCount(m)
		if count == nil {
			return nil
		}
		return func(a, b int64) int64 { return shift(a, count(uint64(b))) }
	}
}

func videoCompare(m *Modifiers) videoFunc {
	r := takeRelation(m)
	return func(a, b int64) int64 { return int64(r.holds(a < b, a == b, a > b)) }
}

// videoSigns takes the types of the result and of two sources. A comparison names only the sources'.
func videoSigns(m *Modifiers) (d, a, b bool) {
	first, second, third := m.Type(), m.Type(), m.Type()
	if third == "" {
		return first.IsSigned(), first.IsSigned(), second.IsSigned()
	}
	return first.IsSigned(), second.IsSigned(), third.IsSigned()
}

// selectorOf returns the selector of an instruction's operand, such as the "b1"
// of "%r1.b1", and whether the operand is negated.
func selectorOf(in *ptx.Instruction, operand int) (selector string, negated bool) {
	if operand >= len(in.Operands) {
		return "", false
	}
	name, _ := in.Operands[operand].(ptx.Name)
	if n, ok := in.Operands[operand].(ptx.Negated); ok {
		name, negated = n.Name, true
	}
	if _, selector = name.Split(); len(selector) < 2 { // none, or an element of a vector
		selector = ""
	}
	return selector, negated
}

// part is the byte, half or whole of a register that a scalar video instruction selects.
type part struct {
	integer
	shift uint
}

func partOf(in *ptx.Instruction, operand int, signed bool) part {
	selector, _ := selectorOf(in, operand)
	if selector == "" {
		return part{integer{32, signed}, 0}
	}
	width := uint(8) << bit(selector[0] == 'h')
	return part{integer{width, signed}, width * uint(selector[1]&3)}
}

func (p part) read(x uint64) int64 { return p.value(x >> p.shift) }

func (p part) merge(v, into uint64) uint64 {
	field := lowBits(p.width) << p.shift
	return into&^field | v<<p.shift&field
}

func scalarVideo(decode func(*Modifiers) videoFunc) decoder {
	return func(m *Modifiers, in *ptx.Instruction) Op {
		signedD, signedA, signedB := videoSigns(m)
		pd, pa, pb := partOf(in, 0, signedD), partOf(in, 1, signedA), partOf(in, 2, signedB)
		compute, saturate, second := decode(m), videoSaturation(m, in.Opcode, pd.integer), m.Take("add", "min", "max")
		if compute == nil {
			return Op{}
		}
		// Whether min and max see only 32 bits of the result, with their sign extended.
		truncates := in.Opcode == "vadd" || in.Opcode == "vsub" || in.Has("sat") && (in.Opcode == "vshl" || in.Opcode == "vshr")
		return uniform(ptx.B32, min(max(len(in.Operands)-1, 2), 3), func(a, b, c, _ uint64) uint64 {
			v := saturate(compute(pa.read(a), pb.read(b)))
			switch {
			case second == "add":
				return v + c
			case second == "" && pd.width == 16:
				return pd.merge(v>>pd.shift, c) // the upper half comes from the result's upper half
			case second == "":
				return pd.merge(v, c)
			case truncates:
				v = s32.extend(v)
			}
			if c = pd.extend(c); (integer{64, signedD}).less(v, c) == (second == "max") {
				return c
			}
			return v
		})
	}
}

// videoSaturation takes .sat, and returns what it makes of a result of type to.
func videoSaturation(m *Modifiers, opcode string, to integer) func(int64) uint64 {
	if !m.Flag("sat") {
		return func(v int64) uint64 { return uint64(v) }
	}
	return func(v int64) uint64 {
		switch {
		case opcode == "vshr":
			return integer{32, to.signed}.clamp(v)
		case opcode == "vshl":
			return integer{32, to.signed}.clamp(integer{34, true}.value(uint64(v)))
		case to.width < 32:
			return min(uint64(v), to.highest())
		case !to.signed:
			return uint64(max(v, 0))
		}
		return to.clamp(v)
	}
}

func videoMultiplyAdd(m *Modifiers, in *ptx.Instruction) Op {
	_, signedA, signedB := videoSigns(m)
	pa, pb := partOf(in, 1, signedA), partOf(in, 2, signedB)
	_, negateA := selectorOf(in, 1)
	_, negateB := selectorOf(in, 2)
	_, negateC := selectorOf(in, 3)
	result := integer{32, signedA || signedB || negateA != negateB || negateC}
	plusOne, saturate := int64(bit(m.Flag("po"))), m.Flag("sat")
	scale := map[string]uint{"shr7": 7, "shr15": 15}[m.Take("shr7", "shr15")]
	return uniform(ptx.B32, 3, func(a, b, c, _ uint64) uint64 {
		// Whatever their types, the GPU takes 32-bit sources as signed.
		product, addend := int64(int32(pa.read(a)))*int64(int32(pb.read(b))), s32.value(c)
		if negateA != negateB {
			product = -product
		} else if negateC {
			addend = -addend
		}
		v := product + addend + plusOne
		if result.signed {
			v >>= scale
		} else {
			v = int64(uint64(v) >> scale)
		}
		if saturate {
			return result.clamp(v)
		}
		return uint64(v)
	})
}

// packedVideo decodes an instruction that works on 2 halves or 4 bytes at once.
func packedVideo(lanes uint, decode func(*Modifiers) videoFunc) decoder {
	width := 32 / lanes
	defaults := map[uint][3]string{2: {"h10", "h10", "h32"}, 4: {"b3210", "b3210", "b7654"}}[lanes]
	return func(m *Modifiers, in *ptx.Instruction) Op {
		signedD, signedA, signedB := videoSigns(m)
		compute, saturate, accumulate := decode(m), m.Flag("sat"), m.Flag("add")
		var digits [3]string
		for i := range digits {
			selector, _ := selectorOf(in, i)
			digits[i] = cmp.Or(selector, defaults[i])[1:]
		}
		if uint(len(digits[1])) != lanes || uint(len(digits[2])) != lanes {
			return Op{}
		}
		source := func(digits string, lane uint, signed bool) part {
			return part{integer{width, signed}, width * uint(digits[lanes-1-lane]&7)}
		}
		var active [][3]part // the destination and sources of each lane that the mask names
		for _, digit := range digits[0] {
			lane := uint(digit) % lanes
			active = append(active, [3]part{
				{integer{width, signedD}, width * lane}, source(digits[1], lane, signedA), source(digits[2], lane, signedB),
			})
		}
		return uniform(ptx.B32, 3, func(a, b, c, _ uint64) uint64 {
			both := b<<32 | u32.extend(a)
			for _, p := range active {
				v := uint64(compute(p[1].read(both), p[2].read(both)))
				if saturate {
					v = p[0].clamp(int64(v))
				}
				if accumulate {
					c += v
				} else {
					c = p[0].merge(v, c)
				}
			}
			return c
		})
	}
}
