package collective

import (
	"fmt"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

// Number is the element types that can be reduced. Any type can be sent, broadcast or gathered.
type Number interface {
	int8 | uint8 | int32 | uint32 | int64 | uint64 | alloc.Float16 | alloc.BFloat16 | float32 | float64
}

func numberOf[T Number]() calls.Number { return calls.NumberOf[T, alloc.Float16, alloc.BFloat16]() }

// Reduction says how the ranks' elements are combined. Integers wrap around. The order in which
// floats are combined is not specified, but every rank gets the same result.
type Reduction int

// The reductions.
const (
	Sum Reduction = iota + 1
	Product
	Max
	Min
	Average // the sum divided by the number of ranks; for floating-point types only
)

// String returns the name of the constant.
func (r Reduction) String() string {
	if !r.valid() {
		return fmt.Sprintf("Reduction(%d)", int(r))
	}
	return r.internal().String()
}

func (r Reduction) valid() bool               { return r >= Sum && r <= Average }
func (r Reduction) internal() calls.Reduction { return calls.Reduction(r - Sum) }

// Op is this rank's part in an operation, for [Comm.Run]. It is a plain value that may be run any
// number of times. The ranks must agree on the kind of operation, the lengths, the type, the
// reduction and the root.
type Op struct {
	kind      calls.CollectiveKind
	number    calls.Number // Uint8 where the type does not matter
	reduction Reduction    // Sum where there is none
	dst, src  core.Span
	peer      int
}

// AllReduce sets dst, in every rank, to the reduction of all ranks' src. The two may be the same.
func AllReduce[T Number](dst, src alloc.Buffer[T], r Reduction) Op {
	return Op{calls.AllReduce, numberOf[T](), r, core.SpanOf(dst), core.SpanOf(src), 0}
}

// Reduce is [AllReduce] that sets dst only in the rank root. In the others dst is ignored, and may
// be the zero Buffer.
func Reduce[T Number](dst, src alloc.Buffer[T], r Reduction, root int) Op {
	return Op{calls.Reduce, numberOf[T](), r, core.SpanOf(dst), core.SpanOf(src), root}
}

// ReduceScatter reduces all ranks' src, cuts the result into one equal part for each rank, and sets
// dst to this rank's part. dst may be that very part of src.
func ReduceScatter[T Number](dst, src alloc.Buffer[T], r Reduction) Op {
	return Op{calls.ReduceScatter, numberOf[T](), r, core.SpanOf(dst), core.SpanOf(src), 0}
}

// Broadcast copies buf from the rank root to all the others.
func Broadcast[T any](buf alloc.Buffer[T], root int) Op {
	return Op{calls.Broadcast, calls.Uint8, Sum, core.SpanOf(buf), core.SpanOf(buf), root}
}

// AllGather sets dst, in every rank, to all ranks' src in the order of their numbers. src may be
// this rank's part of dst.
func AllGather[T any](dst, src alloc.Buffer[T]) Op {
	return Op{calls.AllGather, calls.Uint8, Sum, core.SpanOf(dst), core.SpanOf(src), 0}
}

// Send sends src to a rank, which runs a [Receive] of the same size. It may not finish until that
// does, so two ranks that exchange data each give both operations to one call of Run.
func Send[T any](src alloc.Buffer[T], to int) Op {
	return Op{kind: calls.Send, number: calls.Uint8, reduction: Sum, src: core.SpanOf(src), peer: to}
}

// Receive sets dst to what a rank sends. Messages from one rank arrive in the order of sending.
func Receive[T any](dst alloc.Buffer[T], from int) Op {
	return Op{kind: calls.Receive, number: calls.Uint8, reduction: Sum, dst: core.SpanOf(dst), peer: from}
}
