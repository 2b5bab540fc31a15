// Package tensormap holds what a kernel written in Go is told about a tensor map,
// whose own 128 bytes are opaque. The kernel checks each copy against it, where
// the hardware would fault or write past a slice.
package tensormap

// Shape describes a tensor map in one word, which is a kernel parameter of its own.
// Compiled kernels depend on the layout, so a change needs a new cudagen format.
type Shape uint64

// The reductions, in the order of kernel.ReduceOp.
const (
	Add = iota
	Min
	Max
	Inc
	Dec
	And
	Or
	Xor
)

// The driver's CUtensorMapDataType.
const (
	Uint8    = 0
	Uint16   = 1
	Uint32   = 2
	Int32    = 3
	Uint64   = 4
	Int64    = 5
	Float16  = 6
	Float32  = 7
	Float64  = 8
	BFloat16 = 9
)

// New describes a map whose box has the given number of elements. swizzle is its
// span in bytes, or 0. rowSize is the bytes in a row of the tensor.
func New(dataType uint32, rank, boxLen, swizzle, rowSize int) Shape {
	s := Shape(boxLen) | Shape(rank)<<32 | Shape(swizzle)<<40 | Shape(reductions(dataType))<<48 | Shape(dataType)<<56
	if rowSize%16 != 0 {
		s |= ragged
	}
	return s
}

const ragged Shape = 1 << 31

// reductions returns a bit for each reduction that the copy engine has for a type.
func reductions(dataType uint32) uint8 {
	const ordered, bitwise = 1<<Min | 1<<Max, 1<<And | 1<<Or | 1<<Xor
	switch dataType {
	case Uint32:
		return 1<<Add | ordered | bitwise | 1<<Inc | 1<<Dec
	case Int32, Uint64:
		return 1<<Add | ordered | bitwise
	case Int64:
		return ordered
	case Float16, BFloat16:
		return 1<<Add | ordered
	case Float32:
		return 1 << Add
	}
	return 0
}

// BoxLen returns the number of elements in a box.
func (s Shape) BoxLen() int { return int(s & (ragged - 1)) }

// Ragged reports whether the tensor's rows end within a piece of 16 bytes. The copy
// engine stores whole pieces, and so would write past such a row.
func (s Shape) Ragged() bool { return s&ragged != 0 }

// Rank returns the number of dimensions, which is 0 for no map at all.
func (s Shape) Rank() int { return int(uint8(s >> 32)) }

// Swizzle returns the span of the swizzle in bytes, or 0.
func (s Shape) Swizzle() int { return int(uint8(s >> 40)) }

// CanReduce reports whether the copy engine has a reduction for the map's type.
func (s Shape) CanReduce(op int) bool { return uint8(s>>48)>>uint(op)&1 != 0 }

// DataType returns the type of the elements.
func (s Shape) DataType() uint32 { return uint32(s >> 56) }
