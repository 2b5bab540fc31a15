package tile

import (
	"math"
	"reflect"
	"slices"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/plain"
)

const (
	maxRank = 5
	// maxExtent keeps sums of origins and sides from overflowing.
	maxExtent = math.MaxInt / 4
)

// Tensor is a buffer, or a window on one, seen as an array of 1 to 5 dimensions.
// It is a plain value, valid for as long as its buffer.
//
// Wrong arguments give an invalid Tensor, whose Err, and every use, says so.
type Tensor[T any] struct {
	_ [0]*T // keeps tensors of different types from being converted
	w window
}

// window is a Tensor without its type.
type window struct {
	memory core.Span
	width  int // of an element, in bytes
	rank   int
	dims   [maxRank]dim // innermost first
	corner int          // in bytes from the start of memory; outside it, if the window sticks out
	nan    bool
	err    error
}

// dim is one dimension of a window.
type dim struct {
	n      int
	stride int // in bytes
	extent     // the part of [0, n) that has data
}

type extent struct{ first, length int }

// within returns the part of e in [low, low+n), counted from low.
func (e extent) within(low, n int) extent {
	from, to := max(e.first, low), min(e.first+e.length, low+n)
	if from >= to {
		return extent{}
	}
	return extent{from - low, to - from}
}

func invalid[T any](format string, args ...any) Tensor[T] {
	return Tensor[T]{w: window{err: cudaerr.Invalid(format, args...)}}
}

// Of returns the whole of buf with a shape, outermost dimension first. The last
// is contiguous. For rows with a pitch, give the pitch and then take a Box.
func Of[T any](buf alloc.Buffer[T], shape ...int) Tensor[T] {
	w := window{memory: core.SpanOf(buf), width: plain.Width[T](), rank: len(shape)}
	if w.err = w.memory.Err(); w.err != nil {
		return Tensor[T]{w: w}
	}
	if w.rank < 1 || w.rank > maxRank {
		return invalid[T]("a shape has 1 to %d dimensions, not %d", maxRank, w.rank)
	}
	size, overflow := w.width, false
	for i, n := range slices.Backward(shape) {
		if n < 0 || n > maxExtent {
			return invalid[T]("the shape %v has a side that is negative or too large", slices.Clone(shape))
		}
		w.dims[w.rank-1-i] = dim{n, size, extent{0, n}}
		overflow = n > 0 && (overflow || size > math.MaxInt/n)
		size *= n
	}
	if overflow || size != buf.Size() {
		return invalid[T]("the shape %v does not have the buffer's %d elements", slices.Clone(shape), buf.Len())
	}
	return Tensor[T]{w: w}
}

// Box returns the window of a given shape whose first element is at origin.
//
// The window may stick out of t on any side, but can then only be the source
// of a [Copy], which reads the missing elements as zero.
func (t Tensor[T]) Box(origin, shape []int) Tensor[T] {
	w := &t.w
	if w.checkConstructed() != nil {
		return t
	}
	if len(origin) != w.rank || len(shape) != w.rank {
		return invalid[T]("a box of a tensor of shape %v needs %d numbers for its origin and for its shape, not %d and %d",
			w.shape(), w.rank, len(origin), len(shape))
	}
	for i, n := range shape {
		at, d := origin[i], &w.dims[w.rank-1-i]
		if n < 0 || n > maxExtent || at < -maxExtent || at > maxExtent {
			return invalid[T]("the box of shape %v at %v has a negative side, or a number that is too large",
				slices.Clone(shape), slices.Clone(origin))
		}
		// This can overflow, but the wrapped sum is still right for every element that
		// exists.
		w.corner += at * d.stride
		d.n, d.extent = n, d.within(at, n)
	}
	return t
}

// PadNaN returns t with NaN in place of zero for what lies outside it, in a
// [Copy] and through a [TensorMap]. T is a floating-point type, the halves included.
// Which NaN is not specified.
func (t Tensor[T]) PadNaN() Tensor[T] {
	if t.w.checkConstructed() != nil {
		return t
	}
	if !numberOf[T]().float {
		return invalid[T]("the type %v has no NaN to pad with", reflect.TypeFor[T]())
	}
	t.w.nan = true
	return t
}

// Shape returns the sides, outermost first. An invalid tensor has none.
func (t Tensor[T]) Shape() []int { return t.w.shape() }

// Err returns why t cannot be used, or nil.
func (t Tensor[T]) Err() error { return cudaerr.Wrap("use tensor", t.w.check()) }

var errZeroTensor = cudaerr.Invalid("the tensor is the zero value; make one with Of")

func (w *window) checkConstructed() error {
	if w.err == nil && w.rank == 0 {
		return errZeroTensor
	}
	return w.err
}

func (w *window) check() error {
	if err := w.checkConstructed(); err != nil {
		return err
	}
	return w.memory.Check()
}

// checkInside is check, and also fails if the window sticks out.
func (w *window) checkInside() error {
	if err := w.check(); err != nil || w.empty() {
		return err
	}
	for i, d := range w.dims[:w.rank] {
		if d.length != d.n {
			return cudaerr.Invalid("the box of shape %v sticks out of its tensor in dimension %d, which only the source of a Copy may",
				w.shape(), w.rank-1-i)
		}
	}
	return nil
}

func (w *window) empty() bool {
	return slices.ContainsFunc(w.dims[:w.rank], func(d dim) bool { return d.n == 0 })
}

func (w *window) shape() []int {
	if w.checkConstructed() != nil {
		return nil
	}
	shape := make([]int, w.rank)
	for i := range shape {
		shape[i] = w.dims[w.rank-1-i].n
	}
	return shape
}
