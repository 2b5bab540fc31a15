package blas

import (
	"math"

	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// maxSide is the most rows, columns or matrices, and the longest stride, that cuBLAS takes.
const maxSide = math.MaxInt32

// A view is a Batch without its type. A Matrix is a batch of one, and a Vector a matrix
// of one row.
type view struct {
	memory core.Span // from the first element to the end of the buffer

	// These describe what is stored, whether or not the view is its transpose.
	rows, cols, count   int
	stride, batchStride int // in elements

	number     calls.Number
	transposed bool
	err        error
}

// dense returns a view of the whole of memory, with no gaps.
func dense(memory core.Span, number calls.Number, count, rows, cols int) view {
	v := view{memory: memory, number: number, rows: rows, cols: cols, stride: cols, count: count}
	if v.err = v.checkSides(); v.err != nil {
		return v
	}
	// Neither product overflows: the sides have 31 bits, and the second is compared by dividing.
	each, length := int64(rows)*int64(cols), int64(memory.Size()/number.Size())
	switch {
	case count == 1 && each != length:
		v.err = cudaerr.Invalid("a %d×%d matrix does not have the buffer's %d elements", rows, cols, length)
	case count == 0 && length != 0, count > 1 && (length%int64(count) != 0 || length/int64(count) != each):
		v.err = cudaerr.Invalid("%d matrices of %d×%d do not have the buffer's %d elements", count, rows, cols, length)
	case count > 1:
		v.batchStride = int(each)
	}
	return v
}

// checkSides fails if the memory is invalid, or a number is out of range.
func (v *view) checkSides() error {
	if err := v.memory.Err(); err != nil {
		return err
	}
	switch {
	case min(v.rows, v.cols) < 0 || max(v.rows, v.cols) > maxSide:
		return cudaerr.Invalid("a matrix cannot be %d×%d: a side is from 0 to %d", v.rows, v.cols, maxSide)
	case v.stride < v.cols || v.stride > maxSide:
		return cudaerr.Invalid("rows of %d elements cannot begin %d apart: a stride is from a row's length to %d", v.cols, v.stride, maxSide)
	case v.count < 0 || v.count > maxSide:
		return cudaerr.Invalid("a batch cannot have %d matrices: the count is from 0 to %d", v.count, maxSide)
	case v.batchStride < 0:
		return cudaerr.Invalid("the matrices of a batch cannot be %d elements apart", v.batchStride)
	}
	return nil
}

// checkShape is checkSides, and also fails unless every element lies in the memory.
func (v *view) checkShape() error {
	if err := v.checkSides(); err != nil || v.empty() {
		return err
	}
	length := v.memory.Size() / v.number.Size()
	spare := int64(length) - (int64(v.rows-1)*int64(v.stride) + int64(v.cols))
	switch {
	case spare < 0:
		return cudaerr.Invalid("%d rows of %d elements, %d apart, do not fit in %d elements", v.rows, v.cols, v.stride, length)
	case v.count > 1 && int64(v.batchStride) > spare/int64(v.count-1):
		return cudaerr.Invalid("%d matrices that are %d elements apart run past the end of their buffer", v.count, v.batchStride)
	}
	return nil
}

// checkMade fails if v is the zero value, or was made with wrong arguments.
func (v *view) checkMade() error {
	if v.err == nil && v.memory.Object() == nil {
		return errZeroView
	}
	return v.err
}

var errZeroView = cudaerr.Invalid("it is the zero value; make one with MatrixOf, VectorOf or BatchOf")

// check is checkMade, and also fails if the buffer has been closed.
func (v *view) check() error {
	if err := v.checkMade(); err != nil {
		return err
	}
	return v.memory.Check()
}

func (v *view) empty() bool { return v.rows == 0 || v.cols == 0 || v.count == 0 }

// dims returns the sides as the user sees them.
func (v *view) dims() (rows, cols int) {
	switch {
	case v.err != nil:
		return 0, 0
	case v.transposed:
		return v.cols, v.rows
	}
	return v.rows, v.cols
}

func (v *view) slice(i0, i1, j0, j1 int) {
	if v.checkMade() != nil {
		return
	}
	if rows, cols := v.dims(); i0 < 0 || i1 < i0 || i1 > rows || j0 < 0 || j1 < j0 || j1 > cols {
		v.err = cudaerr.Invalid("the block [%d:%d, %d:%d] is out of range for a %d×%d matrix", i0, i1, j0, j1, rows, cols)
		return
	}
	if v.transposed {
		i0, i1, j0, j1 = j0, j1, i0, i1
	}
	v.rows, v.cols = i1-i0, j1-j0
	v.advance(i0*v.stride + j0)
}

// advance moves the first element. An empty view stays where it is, because its new
// place might be past the end of the buffer.
func (v *view) advance(elements int) {
	if !v.empty() {
		offset := elements * v.number.Size()
		v.memory = v.memory.Sub(offset, v.memory.Size()-offset)
	}
}

// untranspose describes a single row or column the other way round, if its elements allow that.
func (v *view) untranspose() {
	switch {
	case !v.transposed:
	case v.rows == 1:
		v.rows, v.cols, v.stride, v.transposed = v.cols, 1, 1, false
	case v.cols == 1 && v.stride == 1:
		v.rows, v.cols, v.stride, v.transposed = 1, v.rows, v.rows, false
	}
}

// layout describes v for a plan.
func (v *view) layout() calls.Layout {
	l := calls.Layout{Stride: v.stride, Transposed: v.transposed}
	if v.count > 1 {
		l.BatchStride = v.batchStride
	}
	l.Align = alignment(uint64(v.memory.Addr()) | uint64(l.BatchStride*v.number.Size()))
	return l
}

// alignment returns a power of two that divides bits. It tells apart only the alignments
// that matter to cuBLAS's choice of kernel, so that the blocks of a matrix share plans.
func alignment(bits uint64) int32 {
	if bits%256 == 0 {
		return 256
	}
	bits |= 16
	return int32(bits & -bits)
}
