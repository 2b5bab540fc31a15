package blas

import (
	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Input is the element types that can be multiplied.
type Input interface {
	float64 | float32 | alloc.Float16 | alloc.BFloat16 | int8
}

// Output is the element types of a product.
type Output interface {
	float64 | float32 | alloc.Float16 | alloc.BFloat16 | int32
}

// Element is the element types of a matrix.
type Element interface{ Input | Output }

func numberOf[T Element]() calls.Number { return calls.NumberOf[T, alloc.Float16, alloc.BFloat16]() }

// Matrix is a buffer, or part of one, seen as rows and columns. It is a plain value,
// valid for as long as its buffer. No side or stride may exceed 2³¹-1.
//
// Wrong arguments give an invalid Matrix, whose Err, and every use, says so. The same
// holds for a [Vector] and a [Batch].
type Matrix[T Element] struct {
	_ [0]*T // keeps matrices of different types from being converted
	v view
}

// MatrixOf returns the whole of buf as a matrix, row after row.
func MatrixOf[T Element](buf alloc.Buffer[T], rows, cols int) Matrix[T] {
	return Matrix[T]{v: dense(core.SpanOf(buf), numberOf[T](), 1, rows, cols)}
}

// StridedMatrixOf returns the matrix at the start of buf whose rows begin stride elements
// apart. buf may be longer than the matrix.
func StridedMatrixOf[T Element](buf alloc.Buffer[T], rows, cols, stride int) Matrix[T] {
	v := view{memory: core.SpanOf(buf), number: numberOf[T](), rows: rows, cols: cols, stride: stride, count: 1}
	v.err = v.checkShape()
	return Matrix[T]{v: v}
}

// Dims returns the number of rows and of columns. An invalid matrix has none.
func (m Matrix[T]) Dims() (rows, cols int) { return m.v.dims() }

// T returns the transpose of m. Nothing is copied.
func (m Matrix[T]) T() Matrix[T] {
	m.v.transposed = !m.v.transposed
	return m
}

// Slice returns the block of rows i0 up to i1 and of columns j0 up to j1. Nothing is copied.
func (m Matrix[T]) Slice(i0, i1, j0, j1 int) Matrix[T] {
	m.v.slice(i0, i1, j0, j1)
	return m
}

// Row returns row i.
func (m Matrix[T]) Row(i int) Vector[T] {
	switch rows, cols := m.v.dims(); {
	case m.v.checkMade() != nil:
	case i < 0 || i >= rows:
		m.v.err = cudaerr.Invalid("index %d is out of range for a matrix side of length %d", i, rows)
	default:
		m.v.slice(i, i+1, 0, cols)
	}
	return Vector[T]{v: m.v}
}

// Col returns column j.
func (m Matrix[T]) Col(j int) Vector[T] { return m.T().Row(j) }

// Batch returns count matrices with the shape of m. The first is m, and each lies stride
// elements after the one before, in the buffer that m was made of. With a stride of 0,
// every product of a batch reads the same matrix.
func (m Matrix[T]) Batch(count, stride int) Batch[T] {
	if m.v.checkMade() == nil {
		m.v.count, m.v.batchStride = count, stride
		m.v.err = m.v.checkShape()
	}
	return Batch[T]{v: m.v}
}

// Err returns why m cannot be used, or nil.
func (m Matrix[T]) Err() error { return cudaerr.Wrap("use matrix", m.v.check()) }

// Vector is a buffer, or a row or a column of a [Matrix].
type Vector[T Element] struct {
	_ [0]*T
	v view // of one row
}

// VectorOf returns the whole of buf as a vector.
func VectorOf[T Element](buf alloc.Buffer[T]) Vector[T] {
	return Vector[T]{v: dense(core.SpanOf(buf), numberOf[T](), 1, 1, buf.Len())}
}

// Len returns the number of elements. An invalid vector has none.
func (x Vector[T]) Len() int {
	_, n := x.v.dims()
	return n
}

// Err returns why x cannot be used, or nil.
func (x Vector[T]) Err() error { return cudaerr.Wrap("use vector", x.v.check()) }

// Batch is matrices of one shape that are evenly spaced in a buffer.
type Batch[T Element] struct {
	_ [0]*T
	v view
}

// BatchOf returns the whole of buf as count matrices, one after another. For other
// arrangements, use [Matrix.Batch].
func BatchOf[T Element](buf alloc.Buffer[T], count, rows, cols int) Batch[T] {
	return Batch[T]{v: dense(core.SpanOf(buf), numberOf[T](), count, rows, cols)}
}

// Len returns the number of matrices. An invalid batch has none.
func (b Batch[T]) Len() int {
	if b.v.checkMade() != nil {
		return 0
	}
	return b.v.count
}

// At returns matrix i.
func (b Batch[T]) At(i int) Matrix[T] {
	switch v := &b.v; {
	case v.checkMade() != nil:
	case i < 0 || i >= v.count:
		v.err = cudaerr.Invalid("index %d is out of range for a batch of %d matrices", i, v.count)
	default:
		v.advance(i * v.batchStride)
		v.count, v.batchStride = 1, 0
	}
	return Matrix[T]{v: b.v}
}

// T returns the transpose of each matrix. Nothing is copied.
func (b Batch[T]) T() Batch[T] {
	b.v.transposed = !b.v.transposed
	return b
}

// Err returns why b cannot be used, or nil.
func (b Batch[T]) Err() error { return cudaerr.Wrap("use batch", b.v.check()) }
