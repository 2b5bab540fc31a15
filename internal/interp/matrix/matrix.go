// Package matrix computes the PTX instructions that treat a warp's registers as
// matrices: mma, wmma, ldmatrix, stmatrix and movmatrix, in their dense forms up to sm_90.
//
// The manual leaves open how products are summed, and which thread holds which
// element of a wmma fragment. Both are as on an sm_90 GPU, so results have the same bits.
package matrix

import (
	"fmt"
	"strings"

	"github.com/purecuda/purecuda/internal/interp/alu"
)

const warpSize = 32

// Registers is an operand in braces: a few registers of all the threads of a warp.
type Registers = []*alu.Lanes

// element is the type of a matrix's elements.
type element struct {
	name     string
	bits     int
	exponent int // bits; 0 for an integer
}

var elements = map[string]element{
	"b1": {"b1", 1, 0}, "s4": {"s4", 4, 0}, "u4": {"u4", 4, 0}, "s8": {"s8", 8, 0}, "u8": {"u8", 8, 0}, "s32": {"s32", 32, 0},
	"e4m3": {"e4m3", 8, 4}, "e5m2": {"e5m2", 8, 5}, "f16": {"f16", 16, 5}, "bf16": {"bf16", 16, 8},
	"tf32": {"tf32", 32, 8}, "f32": {"f32", 32, 8}, "f64": {"f64", 64, 11},
}

// takeElement takes the first modifier that is an element type, or returns the zero value.
func takeElement(m *alu.Modifiers) element {
	return elements[m.TakeFunc(func(s string) bool { return elements[s].bits > 0 })]
}

func (e element) registerBits() int { return max(e.bits, 32) }
func (e element) perRegister() int  { return e.registerBits() / e.bits }
func (e element) mask() uint64      { return 1<<e.bits - 1 }

// shape is the size of a product: A is m×k, B is k×n, and C and D are m×n.
type shape struct{ m, n, k int }

// takeShape takes a modifier such as "m16n8k8", or returns the zero value.
func takeShape(m *alu.Modifiers) (s shape) {
	m.TakeFunc(func(modifier string) bool {
		var named shape
		if _, err := fmt.Sscanf(modifier, "m%dn%dk%d", &named.m, &named.n, &named.k); err == nil && named.String() == modifier {
			s = named
		}
		return s != shape{}
	})
	return s
}

func (s shape) String() string { return fmt.Sprintf("m%dn%dk%d", s.m, s.n, s.k) }

// family is the types of A and B that can be multiplied together, and what goes with them.
type family struct {
	factors, accumulators string // lists of element types
	mma, wmma             string // lists of shapes
}

const wmmaShapes = "m16n16k16 m32n8k16 m8n32k16"

var families = []family{
	{"f16", "f16 f32", "m8n8k4 m16n8k8 m16n8k16", wmmaShapes},
	{"bf16", "f32", "m16n8k8 m16n8k16", wmmaShapes},
	{"tf32", "f32", "m16n8k4 m16n8k8", "m16n16k8"},
	{"e4m3 e5m2", "f16 f32", "m16n8k16 m16n8k32", ""},
	{"f64", "f64", "m8n8k4 m16n8k4 m16n8k8 m16n8k16", "m8n8k4"},
	{"s8 u8", "s32", "m8n8k16 m16n8k16 m16n8k32", wmmaShapes},
	{"s4 u4", "s32", "m8n8k32 m16n8k32 m16n8k64", "m8n8k32"},
	{"b1", "s32", "m8n8k128 m16n8k128 m16n8k256", "m8n8k128"},
}

// exists reports whether mma or wmma has the shape for factors and accumulators of these types.
func exists(wmma bool, s shape, factors, accumulators []element) bool {
	has := func(list, word string) bool { return strings.Contains(" "+list+" ", " "+word+" ") }
	for _, f := range families {
		ok := wmma && has(f.wmma, s.String()) || !wmma && has(f.mma, s.String())
		for _, e := range factors {
			ok = ok && has(f.factors, e.name)
		}
		for _, e := range accumulators {
			ok = ok && has(f.accumulators, e.name)
		}
		if ok {
			return true
		}
	}
	return false
}
