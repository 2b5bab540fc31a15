package blas_test

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/blas"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestWrongShapes(t *testing.T) {
	buf := gputest.Make[float32](t, stream(t), 12)
	m := blas.MatrixOf(buf, 3, 4)
	for want, err := range map[string]error{
		"zero value; make one":             blas.Matrix[float32]{}.T().Slice(0, 0, 0, 0).Row(0).Err(),
		"the buffer is nil":                blas.VectorOf(alloc.Buffer[int8]{}).Err(),
		"the slice [0:13]":                 blas.MatrixOf(buf.Slice(0, 13), 1, 13).Err(),
		"a 2×4 matrix does not have":       blas.MatrixOf(buf, 2, 4).Batch(1, 0).At(0).Err(),
		"cannot be -3×-4":                  blas.MatrixOf(buf, -3, -4).Err(),
		"2147483647×2147483647 matrix":     blas.MatrixOf(buf, math.MaxInt32, math.MaxInt32).Err(),
		"5 matrices of 1×2 do not have":    blas.BatchOf(buf, 5, 1, 2).Err(),
		"0 matrices of 3×4 do not have":    blas.BatchOf(buf, 0, 3, 4).Err(),
		"cannot have -1 matrices":          blas.BatchOf(buf, -1, 3, 4).Err(),
		"cannot begin 3 apart":             blas.StridedMatrixOf(buf, 2, 4, 3).Err(),
		"9 apart, do not fit in 12":        blas.StridedMatrixOf(buf, 2, 4, 9).Err(),
		"2147483647 apart, do not fit":     blas.StridedMatrixOf(buf, math.MaxInt32, 1, math.MaxInt32).Err(),
		"[0:4, 0:4] is out of range":       m.Slice(0, 4, 0, 4).Err(),
		"[0:3, 0:4] is out of range":       m.T().Slice(0, 3, 0, 4).Err(),
		"[2:1, 0:1] is out of range":       m.Slice(2, 1, 0, 1).Err(),
		"index 3 is out of range for a m":  m.Row(3).Err(),
		"index -1 is out of range for a m": m.Col(-1).Err(),
		"index 2 is out of range for a b":  blas.BatchOf(buf, 2, 2, 3).At(2).Err(),
		"4 elements apart run past":        m.Slice(1, 2, 0, 4).Batch(3, 4).Err(),
		"apart run past the end":           m.Batch(3, math.MaxInt).Err(),
		"cannot be -4 elements apart":      m.Slice(1, 2, 0, 4).Batch(2, -4).Err(),
	} {
		assert.ErrorIs(t, err, driver.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}

	rows, cols := m.Slice(0, 2, 1, 4).T().Dims()
	assert.Equal(t, []int{3, 2, 3, 4, 2}, []int{rows, cols, m.Col(0).Len(), m.Row(0).Len(), blas.BatchOf(buf, 2, 2, 3).Len()})
	rows, cols = m.Slice(0, 9, 0, 9).Dims()
	assert.Equal(t, []int{0, 0, 0, 0}, []int{rows, cols, m.Row(9).Len(), m.Batch(2, 1).Len()})
}

func TestRefusedProducts(t *testing.T) {
	dev, sim := gputest.Simulated(t)
	s := gputest.Stream(t, dev)
	in, out, bytes := gputest.Make[float32](t, s, 24), gputest.Make[float32](t, s, 24), gputest.Make[int8](t, s, 32)
	a, c := blas.StridedMatrixOf(in, 2, 3, 3), blas.StridedMatrixOf(out, 2, 2, 2)
	a8, c32 := blas.StridedMatrixOf(bytes, 2, 3, 4), blas.MatrixOf(gputest.Make[int32](t, s, 4), 2, 2)
	wide := gputest.Make[float64](t, s, 4)

	closed, closedStream := gputest.Make[float32](t, s, 6), gputest.Stream(t, dev)
	require.NoError(t, errors.Join(closed.Close(), closedStream.Close()))
	foreign := gputest.Make[float32](t, gputest.Stream(t, cudatest.Simulated(t)), 6)

	for sentinel, cases := range map[error]map[string]error{
		driver.ErrInvalid: {
			"the stream is nil":                       blas.Mul(nil, c, a, a.T()),
			"b: it is the zero value":                 blas.Mul(s, c, a, blas.Matrix[float32]{}),
			"x: index 7":                              blas.MulVec(s, c.Row(0), a, a.Row(7)),
			"the bias: the buffer is nil":             blas.Mul(s, c, a, a.T(), blas.Bias(alloc.Buffer[float32]{})),
			"a: a simulated device cannot be mixed":   blas.Mul(s, c, blas.MatrixOf(foreign, 2, 3), a.T()),
			"a is 2×3 and b is 2×3":                   blas.Mul(s, c, a, a),
			"is 3×3, but c is 2×2":                    blas.Mul(s, c, a.T(), a),
			"a is 2×3, so x needs 3 elements and y 2": blas.MulVec(s, c.Row(0), a, a.Col(0)),
			"c has 2 matrices, a 2 and b 1":           blas.MulBatch(s, c.Batch(2, 4), a.Batch(2, 6), a.T().Batch(1, 0)),
			"the bias has 3 elements":                 blas.Mul(s, c, a, a.T(), blas.Bias(in.Slice(0, 3))),
			"the bias is of float64":                  blas.Mul(s, c, a, a.T(), blas.Bias(wide.Slice(0, 2))),
			"float32 cannot be stored as float64":     blas.Mul(s, blas.MatrixOf(wide, 2, 2), a, a.T()),
			"int8 cannot be stored as float32":        blas.Mul(s, c, a8, a8.T()),
			"c overlaps a":                            blas.Mul(s, c, c, a.Slice(0, 2, 0, 2)),
			"c overlaps b":                            blas.Mul(s, c, a, blas.MatrixOf(out.Slice(3, 9), 3, 2)),
			"y overlaps x":                            blas.MulVec(s, c.Row(0), a.Slice(0, 2, 0, 2), c.Col(1)),
			"c overlaps the bias":                     blas.Mul(s, c, a, a.T(), blas.Bias(out.Slice(2, 4))),
			"c, 0 elements apart, overlap":            blas.MulBatch(s, c.Batch(2, 0), a.Batch(2, 0), a.T().Batch(2, 0)),
			"c, 3 elements apart, overlap":            blas.MulBatch(s, c.Batch(2, 3), a.Batch(2, 0), a.T().Batch(2, 0)),
		},
		driver.ErrClosed: {
			"the stream is closed":    blas.Mul(closedStream, c, a, a.T()),
			"the buffer is closed":    blas.Mul(s, c, a, blas.MatrixOf(closed, 3, 2)),
			"b: the buffer is closed": blas.Mul(s, c.Slice(0, 0, 0, 2), a.Slice(0, 0, 0, 3), blas.MatrixOf(closed, 3, 2)),
			"use matrix":              blas.MatrixOf(closed, 3, 2).Err(),
		},
		errors.ErrUnsupported: {
			"each row of c to be adjacent":     blas.Mul(s, c.T(), a, a.T(), blas.Bias(in.Slice(0, 2))),
			"the elements of y to be adjacent": blas.MulVec(s, c.Col(0), a, a.Row(0), blas.Bias(in.Slice(0, 2))),
			"int8 takes no bias or activation": blas.Mul(s, c32, a8, a8.T(), blas.ReLU()),
			"int8 cannot be scaled":            blas.Mul(s, c32, a8, a8.T(), blas.Scale(2)),
			"only with a factor of 1":          blas.Mul(s, c32, a8, a8.T(), blas.Accumulate(0.5)),
		},
	} {
		for want, err := range cases {
			assert.ErrorIs(t, err, sentinel, want)
			assert.ErrorContains(t, err, want)
		}
	}
	assert.Zero(t, sim.Calls("cublasLtMatmul"))
}

func TestBufferOfAnotherGPU(t *testing.T) {
	dev, sim := gputest.Simulated(t, cudatest.Devices(2))
	other := testutil.Must(sim.Open(1))(t)
	defer other.Close()
	s, theirs := gputest.Stream(t, dev), gputest.Stream(t, other)
	far := testutil.Must(alloc.New[float32](other, alloc.DeviceMemory, 1))(t)
	defer far.Close()
	require.NoError(t, async.Upload(t.Context(), theirs, far, []float32{3}))
	require.NoError(t, theirs.Wait(t.Context()))
	a, out := blas.MatrixOf(far, 1, 1), gputest.Make[float32](t, s, 1)

	assert.ErrorContains(t, blas.Mul(s, blas.MatrixOf(out, 1, 1), a, a), "EnablePeerAccess")
	require.NoError(t, dev.EnablePeerAccess(other))
	require.NoError(t, blas.Mul(s, blas.MatrixOf(out, 1, 1), a, a))
	assert.Equal(t, []float32{9}, gputest.Download(t, s, out))
}
