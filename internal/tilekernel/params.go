package tilekernel

import "math/bits"

// The structs here have the layout of the structs of the same names in the cuda folder, and
// arrays in them run innermost first. Generating the PTX checks every offset.

// Divisor lets a kernel divide numbers below 2^31 by a multiplication.
type Divisor struct{ Value, Magic, Shift uint32 }

// NewDivisor prepares to divide by d, from 1 to 2^31.
func NewDivisor(d uint32) Divisor {
	shift := bits.Len32(d - 1)
	return Divisor{d, uint32((1<<shift-uint64(d))<<32/uint64(d) + 1), uint32(shift)}
}

// Split returns n's quotient and remainder, as a kernel computes them.
func (d Divisor) Split(n uint32) (quotient, remainder uint32) {
	high, _ := bits.Mul32(n, d.Magic)
	quotient = (high + n) >> d.Shift
	return quotient, n - quotient*d.Value
}

// Order numbers the points of a box, the innermost coordinate fastest.
type Order struct {
	Count      uint32
	Cols, Rows Divisor
}

// NewOrder numbers a box of at most [MaxCount] points.
func NewOrder(cols, rows, planes int) Order {
	return Order{uint32(cols * rows * planes), NewDivisor(uint32(cols)), NewDivisor(uint32(rows))}
}

// At returns the point with the number i.
func (o Order) At(i uint32) (p [3]uint32) {
	i, p[0] = o.Cols.Split(i)
	p[2], p[1] = o.Rows.Split(i)
	return p
}

// The most units or elements that one launch takes: in all, so that a kernel
// can number them in 31 bits, and along one side, so that a bulk copy's
// coordinates fit too.
const (
	MaxCount = 1 << 30
	MaxSide  = 1 << 26
)

// Operation is what a reduction computes.
type Operation uint32

// The operations.
const (
	Add Operation = iota
	Min
	Max
)

// Type is the element type of a reduction.
type Type uint32

// The types.
const (
	I8 Type = iota
	U8
	I16
	U16
	F16
	BF16
	I32
	U32
	F32
	I64
	U64
	F64
)

// Arithmetic is what a reduction does with each pair of elements.
type Arithmetic struct {
	Operation Operation
	Type      Type
}

// Box is a copy or a reduction, in units of the kernel's width.
type Box struct {
	DstStep, SrcStep [3]int64 // in bytes
	SrcStart         int64    // from the source pointer to the box's corner, which may lie outside the tensor
	Units            Order
	First, Length    [3]uint32 // the part of the box that the source has
	Padding          uint32    // each word of the rest
	Arithmetic       Arithmetic
}

// Matrices is a transpose.
type Matrices struct {
	DstRow, DstPlane, SrcRow, SrcPlane int64  // in bytes
	Rows, Cols                         uint32 // of the source
	Tiles                              Order  // down the source first; for TransposeNarrow, threads instead of tiles
	_                                  uint32
}

// Tiles is any task on the bulk path. A transpose uses only Order.
type Tiles struct {
	Order      Order
	Side       [3]uint32 // of a tile, in the maps' elements
	Origin     [3]int32  // of the box, in the source
	Bytes      uint32    // of a tile
	Arithmetic Arithmetic
}
