package blas_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/blas"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestInsideACapture(t *testing.T) {
	for _, k := range []int{0, 24, 4096} { // the last needs a workspace
		t.Run(fmt.Sprint(k), func(t *testing.T) {
			const n = 8
			dev := device(t)
			s := gputest.Stream(t, dev)
			a, b, out := ones(t, s, n, k), ones(t, s, k, n), gputest.Make[float32](t, s, n*n)
			bias := gputest.Upload(t, s, slices.Repeat([]float32{1}, n))

			// Nothing has been multiplied yet, so cuBLAS starts and plans inside the capture too.
			graph, err := dev.Capture(func(s *driver.Stream) error {
				return blas.Mul(s, blas.MatrixOf(out, n, n), a, b, blas.Accumulate(1), blas.Bias(bias))
			})
			require.NoError(t, err)
			defer graph.Close()
			require.NoError(t, bias.Close())
			assert.Equal(t, []float32{0}, slices.Compact(gputest.Download(t, s, out)), "capturing runs nothing")

			for range 3 {
				require.NoError(t, s.LaunchGraph(graph))
			}
			assert.Equal(t, []float32{float32(3 * (k + 1))}, slices.Compact(gputest.Download(t, s, out)))
		})
	}
}

func TestCaptureByOtherCodeIsRefused(t *testing.T) {
	dev := device(t)
	s := gputest.Stream(t, dev)
	a, c := ones(t, s, 1, 1), ones(t, s, 1, 1)
	table, ctx := gputest.Calls(dev)
	require.NoError(t, table.StreamBeginCapture(ctx, s.Raw()))
	assert.ErrorIs(t, blas.Mul(s, c, a, a), driver.ErrCapturing)
	require.NoError(t, table.GraphDestroy(ctx, testutil.Must(table.StreamEndCapture(ctx, s.Raw()))(t)))
	assert.NoError(t, blas.Mul(s, c, a, a))
}

// Each replay has another factor, input, bias and row of the result, and is queued before
// the one before it has run.
func TestArgumentsChangeBetweenReplays(t *testing.T) {
	const n, steps = 64, 4
	for _, k := range []int{32, 4096} { // the second needs a workspace
		dev := device(t)
		s := gputest.Stream(t, dev)
		w, out := ones(t, s, n, k), gputest.Make[float32](t, s, steps*n)
		step, x, bias := 0, gputest.Make[float32](t, s, k), gputest.Make[float32](t, s, n)

		graph, err := dev.Capture(func(s *driver.Stream) error {
			return s.Updatable(func(s *driver.Stream) error {
				y := blas.MatrixOf(out, steps, n).Row(step)
				return blas.MulVec(s, y, w, blas.VectorOf(x), blas.Scale(float64(step+1)), blas.Bias(bias))
			})
		})
		require.NoError(t, err)
		defer graph.Close()

		var want []float32
		for step = range steps {
			x = gputest.Upload(t, s, slices.Repeat([]float32{float32(step + 2)}, k))
			bias = gputest.Upload(t, s, slices.Repeat([]float32{float32(step)}, n))
			require.NoError(t, errors.Join(graph.Update(), s.LaunchGraph(graph), x.Close(), bias.Close()))
			want = append(want, float32((step+1)*(step+2)*k+step))
		}
		assert.Equal(t, want, slices.Compact(gputest.Download(t, s, out)), "k = %d", k)
	}
}

func TestCaptureRefusesAReusedResultVariable(t *testing.T) {
	const n, k = 8, 4096 // which needs a workspace
	dev := device(t)
	s := gputest.Stream(t, dev)
	a, outs := ones(t, s, n, k), []alloc.Buffer[float32]{gputest.Make[float32](t, s, n*n), gputest.Make[float32](t, s, n*n)}
	var out alloc.Buffer[float32]
	_, err := dev.Capture(func(s *driver.Stream) (err error) {
		for _, out = range outs {
			err = errors.Join(err, s.Updatable(func(s *driver.Stream) error { return blas.Mul(s, blas.MatrixOf(out, n, n), a, a.T()) }))
		}
		return err
	})
	assert.ErrorContains(t, err, "function 1: run again, it uses another buffer")
}

// cuBLAS may split a long sum over two kernels, which a graph of one cannot take.
func TestShapeChangesBetweenReplays(t *testing.T) {
	const n = 8
	dev := device(t)
	s := gputest.Stream(t, dev)
	whole, out := ones(t, s, n, 4096), gputest.Make[float32](t, s, n*n)
	k := 16
	graph, err := dev.Capture(func(s *driver.Stream) error {
		return s.Updatable(func(s *driver.Stream) error {
			a := whole.Slice(0, n, 0, k)
			return blas.Mul(s, blas.MatrixOf(out, n, n), a, a.T())
		})
	})
	require.NoError(t, err)
	defer graph.Close()

	want, refused := k, 0
	for _, k = range []int{24, 4096, 8} {
		if err := graph.Update(); err == nil {
			want = k
		} else {
			t.Logf("k = %d: %v", k, err)
			require.ErrorIs(t, err, driver.ErrInvalid)
			refused++
		}
		require.NoError(t, s.LaunchGraph(graph))
		assert.Equal(t, []float32{float32(want)}, slices.Compact(gputest.Download(t, s, out)))
	}
	if dev.Simulated() {
		assert.Equal(t, 1, refused)
	}
}

// Products on two branches run at the same time, so they must not share a workspace.
func TestOnTwoBranches(t *testing.T) {
	const n, k, rounds = 8, 4096, 5
	dev := device(t)
	s := gputest.Stream(t, dev)
	a, out := ones(t, s, n, k), gputest.Make[float32](t, s, 2*n*n)
	c := blas.BatchOf(out, 2, n, n)

	graph, err := dev.Capture(func(s *driver.Stream) error {
		branch, err := s.Fork()
		for range rounds {
			err = errors.Join(err, blas.Mul(s, c.At(0), a, a.T(), blas.Accumulate(1)),
				blas.Mul(branch, c.At(1), a, a.T(), blas.Accumulate(1), blas.Scale(2)))
		}
		return errors.Join(err, s.Join(branch))
	})
	require.NoError(t, err)
	defer graph.Close()
	require.NoError(t, s.LaunchGraph(graph))
	assert.Equal(t, []float32{rounds * k, 2 * rounds * k}, slices.Compact(gputest.Download(t, s, out)))
}
