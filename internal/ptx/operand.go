package ptx

import (
	"math"
	"strings"
)

// Operand is an operand of an instruction or a variable's initializer: a
// [Name], [Int], [Float32], [Float64], [Address], [Element], [Symbol],
// [Vector], [List], [Pair], [Not] or [Negated].
type Operand interface{ operand() }

func (Name) operand()    {}
func (Int) operand()     {}
func (Float32) operand() {}
func (Float64) operand() {}
func (Address) operand() {}
func (Element) operand() {}
func (Symbol) operand()  {}
func (Vector) operand()  {}
func (List) operand()    {}
func (Pair) operand()    {}
func (Not) operand()     {}
func (Negated) operand() {}

// Name names a register, special register, variable, label or function, or is
// the sink "_". It includes any selector, as in "%tid.x", "v.w" or "%r1.b0".
type Name string

// Split separates "%tid.x" into "%tid" and "x".
func (n Name) Split() (name, selector string) {
	name, selector, _ = strings.Cut(string(n), ".")
	return name, selector
}

// Int is an integer constant. An unsigned one keeps its 64 bits. WARP_SZ is read as 32.
type Int int64

// Float32 is the bits of a constant written as 0f3F800000.
type Float32 uint32

// Float64 is the bits of a constant written as 0d3FF0000000000000 or in
// decimal. Where it is used as a narrower type, it is rounded to that.
type Float64 uint64

// NewFloat32 returns the constant f.
func NewFloat32(f float32) Float32 { return Float32(math.Float32bits(f)) }

// NewFloat64 returns the constant f.
func NewFloat64(f float64) Float64 { return Float64(math.Float64bits(f)) }

// Value returns the number that f encodes.
func (f Float32) Value() float32 { return math.Float32frombits(uint32(f)) }

// Value returns the number that f encodes.
func (f Float64) Value() float64 { return math.Float64frombits(uint64(f)) }

// Address is a memory operand: "[base+offset]", or "[offset]" if Base is empty.
type Address struct {
	Base    Name // a register or a variable
	Offset  int64
	Rest    []Operand // what follows a texture or tensor map, as in "[map, {x, y}]"
	Unified bool      // "[base].unified"
}

// Element is an element of an array variable: "array[index+offset]", or
// "array[offset]" if Index is empty. It counts elements, not bytes.
type Element struct {
	Array, Index Name
	Offset       int64
}

// Symbol is the address of a variable or function with something applied to
// it: "name+4", "generic(name)+4" or "0xFF00(name+4)". The last two occur only
// in initializers. A bare name is a [Name].
type Symbol struct {
	Name    Name
	Offset  int64  // in bytes
	Generic bool   // a generic address, not one within the variable's state space
	Mask    uint64 // if not zero, selects one byte of the address, which becomes the lowest
}

// Vector is a list in braces: "{%r1, %r2}", or an array's initializer.
type Vector []Operand

// List is a list in parentheses: the results or the arguments of a call.
type List []Operand

// Pair is two destinations, "a|b", as setp and shfl have.
type Pair struct{ First, Second Operand }

// Not is the complement of a predicate: "!p".
type Not struct{ Name Name }

// Negated is a negated register, "-a", as vmad has.
type Negated struct{ Name Name }
