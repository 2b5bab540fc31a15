// Package alu computes the PTX instructions that are functions of their
// operands alone: integer, bit, video and floating-point arithmetic,
// comparisons and conversions.
//
// Results have the bits that an sm_90 GPU gives, also where the manual leaves
// them open. The exception is the approximate instructions, which are computed
// accurately.
//
// A value lies in the low bits of a uint64. The bits above its type are
// ignored in a source and mean nothing in a result, except that a conversion
// to an integer extends its result to 64 bits.
package alu

import (
	"slices"

	"github.com/purecuda/purecuda/internal/ptx"
)

// Func computes a result from up to four sources.
type Func func(a, b, c, d uint64) uint64

// Lanes is one register of all the threads of a warp.
type Lanes = [32]uint64

// Op is a decoded instruction.
type Op struct {
	Result  ptx.Type
	Sources []ptx.Type // of the operands after the destination
	Eval    Func
	// Second computes the q of a destination "p|q", or the carry if CarryOut is set.
	Second Func
	// Warp, if not nil, is a faster way to call Eval for every lane.
	Warp func(d, a, b, c *Lanes)

	CarryIn  bool // the carry flag is Eval's last argument, d
	CarryOut bool
}

// decoder takes the modifiers that it understands. It returns an Op with no
// Eval if they make no sense.
type decoder func(m *Modifiers, in *ptx.Instruction) Op

// Decode returns the operation of in, or false if this package does not have it.
func Decode(in *ptx.Instruction) (Op, bool) {
	for _, family := range []map[string]decoder{integerOps, floatOps, bitOps, comparisonOps, conversionOps, videoOps} {
		if decode := family[in.Opcode]; decode != nil {
			m := NewModifiers(in)
			if op := decode(m, in); op.Eval != nil && m.Done() {
				if warp := warpOps[in.Mnemonic()]; warp != nil {
					op.Warp = warp
				}
				return op, true
			}
		}
	}
	return Op{}, false
}

// uniform returns an operation whose result and n sources all have type t.
func uniform(t ptx.Type, n int, eval Func) Op {
	return Op{Result: t, Sources: slices.Repeat([]ptx.Type{t}, n), Eval: eval}
}

func typed(result ptx.Type, eval Func, sources ...ptx.Type) Op {
	return Op{Result: result, Sources: sources, Eval: eval}
}

// Constant returns the bits of a constant that is used as a t.
func Constant(o ptx.Operand, t ptx.Type) (bits uint64, ok bool) {
	f, isFloat := formatOf(t)
	switch c := o.(type) {
	case ptx.Int:
		switch t {
		case ptx.Pred:
			return bit(c != 0), true
		case ptx.F32, ptx.F64:
			return f.round(float64(c), nearestEven), true
		}
		return uint64(c), true
	case ptx.Float32:
		if isFloat && t != ptx.F32 {
			return f.round(float64(c.Value()), nearestEven), true
		}
		return uint64(c), true
	case ptx.Float64:
		switch {
		case t.Size() == 8:
			return uint64(c), true
		case !isFloat:
			f = binary32
		}
		return f.round(c.Value(), nearestEven), true
	}
	return 0, false
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// lowBits returns a mask of n bits, for n up to 64.
func lowBits(n uint) uint64 { return 1<<n - 1 }
