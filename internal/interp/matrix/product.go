package matrix

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/purecuda/purecuda/internal/interp/alu"
	"github.com/purecuda/purecuda/internal/ptx"
)

// Product is a decoded mma or wmma.mma.
type Product struct {
	D, A, B, C Fragment
	// Run computes D = A×B + C. D may share registers with the others.
	Run func(d, a, b, c Registers)

	shape
}

// DecodeProduct takes the shape, layouts, types and rounding of an mma or a
// wmma.mma. It returns nil if there is no such instruction.
func DecodeProduct(m *alu.Modifiers, wmma bool) *Product {
	s, layoutA, layoutB := takeShape(m), m.Take("row", "col"), m.Take("row", "col")
	d, a, b, c := takeElement(m), takeElement(m), takeElement(m), takeElement(m)
	if wmma && b.bits == 0 { // half precision names only D and C
		a, b, c = elements["f16"], elements["f16"], a
	}
	if layoutB == "" || !exists(wmma, s, []element{a, b}, []element{c, d}) {
		return nil
	}
	p := &Product{shape: s}
	if a.name == "f16" && s.k == 4 {
		p.D, p.A, p.B, p.C = quadAccumulator(d), quadFactor(a, layoutA == "row"), quadFactor(b, layoutB == "col"), quadAccumulator(c)
		p.useFloatUnits()
		return p
	}
	// For wmma the layouts matter only to loads.
	if !wmma && (layoutA != "row" || layoutB != "col") {
		return nil
	}
	p.D, p.A, p.B, p.C = s.accumulator(d), s.factor(a, false, wmma), s.factor(b, true, wmma), s.accumulator(c)
	switch {
	case a.name == "b1":
		operation := m.Take("and", "xor")
		if operation == "" || !m.Flag("popc") {
			return nil
		}
		p.useBits(operation == "xor")
	case a.exponent == 0:
		p.useIntegers(m.Flag("satfinite"))
	case a.name == "f64":
		p.useDoubles(m.Take("rn", "rz", "rm", "rp"))
	case a.bits == 8:
		p.useHalvesForBytes()
	case wmma && a.name == "tf32":
		p.useTensorCores(4)
	default:
		p.useTensorCores(s.k)
	}
	return p
}

// define sets Run, given how to decode the elements of A and B, and how to
// compute an element of D from a row of A, a column of B and an element of C.
func define[T any](p *Product, decodeA, decodeB func(uint64) T, dot func(a, b []T, c uint64) uint64) {
	p.Run = func(d, a, b, c Registers) {
		rows, columns, sums := gather(&p.A, a, decodeA), gather(&p.B, b, decodeB), gather(&p.C, c, unchanged)
		for i, sum := range sums {
			row := i / p.n
			column := row/p.m*p.n + i%p.n // row/p.m is 0 unless there are several products
			sums[i] = dot(rows[row*p.k:][:p.k], columns[column*p.k:][:p.k], sum)
		}
		p.D.scatter(d, sums)
	}
}

func unchanged(x uint64) uint64 { return x }

// scalar returns the function of an ordinary instruction with so many sources.
func scalar(mnemonic string, sources int) alu.Func {
	operands := []ptx.Operand{ptx.Name("d"), ptx.Name("a"), ptx.Name("b"), ptx.Name("c")}
	op, _ := alu.Decode(ptx.NewInstruction(mnemonic, operands[:1+sources]...))
	return op.Eval
}

// converter returns the function that converts between two floating-point types, rounding to nearest.
func converter(to, from element) func(uint64) uint64 {
	if to == from {
		return unchanged
	}
	mnemonic := "cvt."
	if to.bits < from.bits {
		mnemonic = "cvt.rn."
	}
	convert := scalar(mnemonic+to.name+"."+from.name, 1)
	return func(x uint64) uint64 { return convert(x, 0, 0, 0) & to.mask() }
}

// useBits counts bits, which it takes a register at a time.
func (p *Product) useBits(xor bool) {
	p.k /= 32
	p.A, p.B = p.factor(elements["s32"], false, false), p.factor(elements["s32"], true, false)
	define(p, unchanged, unchanged, func(a, b []uint64, sum uint64) uint64 {
		for i := range a {
			word := a[i] & b[i]
			if xor {
				word = a[i] ^ b[i]
			}
			sum += uint64(bits.OnesCount64(word))
		}
		return sum
	})
}

func (e element) integer(x uint64) int64 {
	if e.name[0] == 's' {
		return int64(x) << (64 - e.bits) >> (64 - e.bits)
	}
	return int64(x)
}

func (p *Product) useIntegers(saturate bool) {
	define(p, p.A.integer, p.B.integer, func(a, b []int64, c uint64) uint64 {
		sum := p.C.integer(c)
		for i := range a {
			sum += a[i] * b[i]
		}
		if saturate {
			sum = min(max(sum, math.MinInt32), math.MaxInt32)
		}
		return uint64(sum)
	})
}

// useDoubles adds one product after another, and rounds each time.
func (p *Product) useDoubles(rounding string) {
	fma := scalar("fma."+cmp.Or(rounding, "rn")+".f64", 3)
	define(p, unchanged, unchanged, func(a, b []uint64, sum uint64) uint64 {
		for i := range a {
			sum = fma(a[i], b[i], sum, 0)
		}
		return sum
	})
}

// useFloatUnits computes the half-precision mma.m8n8k4, which tensor cores since
// sm_80 lack. It is done in single precision, in an order that depends on D's type.
func (p *Product) useFloatUnits() {
	single := elements["f32"]
	widen, widenC, narrow := converter(single, p.A.element), converter(single, p.C.element), converter(p.D.element, single)
	mul, fma, add := scalar("mul.f32", 2), scalar("fma.rn.f32", 3), scalar("add.f32", 2)
	if p.D.element == single {
		define(p, widen, widen, func(a, b []uint64, c uint64) (sum uint64) {
			for i := range a {
				sum = fma(a[i], b[i], sum, 0)
			}
			return add(sum, widenC(c), 0, 0)
		})
		return
	}
	define(p, widen, widen, func(a, b []uint64, c uint64) uint64 {
		sum := widenC(c)
		for i := 0; i < len(a); i += 2 {
			sum = add(sum, fma(a[i+1], b[i+1], mul(a[i], b[i], 0, 0), 0), 0, 0)
		}
		return narrow(sum)
	})
}
