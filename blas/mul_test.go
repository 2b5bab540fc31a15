package blas_test

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/blas"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// These tests run on a GPU that has cuBLAS, and otherwise on the simulator.

func TestKnownProduct(t *testing.T) {
	s := stream(t)
	a := blas.MatrixOf(gputest.Upload(t, s, []float32{1, 2, 3, 4, 5, 6}), 2, 3)
	b := blas.MatrixOf(gputest.Upload(t, s, []float32{7, 8, 9, 10, 11, 12}), 3, 2)
	out, bias := gputest.Make[float32](t, s, 4), gputest.Upload(t, s, []float32{-100, 1})
	c := blas.MatrixOf(out, 2, 2)

	require.NoError(t, blas.Mul(s, c, a, b))
	assert.Equal(t, []float32{58, 64, 139, 154}, gputest.Download(t, s, out))
	require.NoError(t, blas.Mul(s, c.T(), a, b, blas.Scale(2), blas.Accumulate(-1)))
	assert.Equal(t, []float32{58, 214, -11, 154}, gputest.Download(t, s, out))
	require.NoError(t, blas.Mul(s, c, a, b, blas.GELU(), blas.Bias(bias), blas.ReLU()))
	assert.Equal(t, []float32{0, 65, 39, 155}, gputest.Download(t, s, out))
}

func TestRandomProblems(t *testing.T) {
	for name, solve := range solvers {
		t.Run(name, func(t *testing.T) {
			s, r := stream(t), rand.New(rand.NewPCG(3, 4))
			for range 60 {
				p := randomProblem(r, name)
				assert.NoError(t, solve(t, s, p), "%+v", p)
			}
		})
	}
}

func randomProblem(r *rand.Rand, types string) problem {
	pick := func(choices ...int) int { return choices[r.IntN(len(choices))] }
	place := func() layout {
		l := layout{transposed: r.IntN(2) == 0}
		if r.IntN(2) == 0 {
			l.offset, l.pad, l.gap = pick(0, 1, 2, 8), pick(0, 1, 8), pick(0, 3, 16)
		}
		return l
	}
	p := problem{
		m: pick(1, 2, 7, 16, 33), n: pick(1, 3, 8, 16, 24), k: pick(0, 1, 5, 16, 40, 264), count: pick(1, 1, 3),
		a: place(), b: place(), c: place(), alpha: 1, beta: float64(pick(0, 1)),
	}
	p.a.repeated, p.b.repeated = r.IntN(4) == 0, r.IntN(4) == 0
	if types != "int8" {
		p.alpha, p.beta = float64(pick(2, 2, -1))/2, float64(pick(0, 0, 2, -3))/2
		p.bias, p.activation = !p.c.transposed && r.IntN(2) == 0, []string{"", "ReLU", "GELU"}[r.IntN(3)]
	}
	return p
}

// Tensor cores, and sums that are split among blocks, start at sizes like these.
func TestLargerProblems(t *testing.T) {
	for name, solve := range solvers {
		t.Run(name, func(t *testing.T) {
			s := stream(t)
			for _, p := range []problem{
				{m: 128, n: 64, k: 64, count: 1, alpha: 1, b: layout{transposed: true}},
				{m: 8, n: 8, k: 4096, count: 1, alpha: 1},
				{m: 1, n: 128, k: 1024, count: 1, alpha: 1, beta: 1},
			} {
				assert.NoError(t, solve(t, s, p), "%+v", p)
			}
		})
	}
}

func TestMulVec(t *testing.T) {
	s := stream(t)
	a := blas.MatrixOf(gputest.Upload(t, s, []float64{1, 2, 3, 4, 5, 6}), 2, 3)
	out := gputest.Make[float64](t, s, 6)
	c := blas.MatrixOf(out, 3, 2)

	x := blas.VectorOf(gputest.Upload(t, s, []float64{1, 0, -2}))
	require.NoError(t, blas.MulVec(s, c.Row(1), a, x, blas.Bias(gputest.Upload(t, s, []float64{10, 20}))))
	assert.Equal(t, []float64{0, 0, 5, 12, 0, 0}, gputest.Download(t, s, out))

	require.NoError(t, blas.MulVec(s, c.Col(1), a.T(), a.Col(2), blas.Accumulate(1)))
	assert.Equal(t, []float64{0, 27, 5, 48, 0, 45}, gputest.Download(t, s, out))

	column := blas.MatrixOf(out.Slice(0, 2), 2, 1).Col(0)
	require.NoError(t, blas.MulVec(s, column, a, a.Row(0), blas.Bias(out.Slice(2, 4))))
	assert.Equal(t, []float64{19, 80, 5, 48, 0, 45}, gputest.Download(t, s, out))
}

// The heads of attention are matrices that lie side by side.
func TestBatchOfColumnBlocks(t *testing.T) {
	s := stream(t)
	in, out := gputest.Upload(t, s, []float32{1, 2, 3, 4, 5, 6, 7, 8}), gputest.Make[float32](t, s, 8)
	heads := func(buf alloc.Buffer[float32]) blas.Batch[float32] {
		return blas.MatrixOf(buf, 2, 4).Slice(0, 2, 0, 2).Batch(2, 2)
	}
	require.NoError(t, blas.MulBatch(s, heads(out), heads(in), heads(in).T()))
	assert.Equal(t, []float32{5, 17, 25, 53, 17, 61, 53, 113}, gputest.Download(t, s, out))
}

// A step of a blocked factorisation updates one block of a matrix from two others.
func TestBlocksOfOneMatrix(t *testing.T) {
	s := stream(t)
	buf := gputest.Upload(t, s, []float64{1, 2, 3, 4, 5, 6, 7, 8, 9})
	m := blas.MatrixOf(buf, 3, 3)
	require.NoError(t, blas.Mul(s, m.Slice(1, 3, 1, 3), m.Slice(1, 3, 0, 1), m.Slice(0, 1, 1, 3), blas.Scale(-1), blas.Accumulate(1)))
	assert.Equal(t, []float64{1, 2, 3, 4, -3, -6, 7, -6, -12}, gputest.Download(t, s, buf))
}

func TestResultIsNotReadUnlessAccumulated(t *testing.T) {
	s := stream(t)
	in := gputest.Upload(t, s, []float32{1, 2})
	for k, want := range []float32{0, 1, 5} {
		out := gputest.Upload(t, s, []float32{float32(math.NaN())})
		a := blas.MatrixOf(in.Slice(0, k), 1, k)
		require.NoError(t, blas.Mul(s, blas.MatrixOf(out, 1, 1), a, a.T()))
		assert.Equal(t, []float32{want}, gputest.Download(t, s, out))
	}
}

func TestEmptyResult(t *testing.T) {
	s := stream(t)
	none, some := gputest.Make[float32](t, s, 0), blas.MatrixOf(gputest.Make[float32](t, s, 6), 2, 3)
	assert.NoError(t, blas.Mul(s, blas.MatrixOf(none, 0, 3), blas.MatrixOf(none, 0, 2), some))
	assert.NoError(t, blas.MulVec(s, blas.VectorOf(none), some.Slice(2, 2, 0, 3), some.Row(0)))
	assert.NoError(t, blas.MulBatch(s, blas.BatchOf(none, 0, 2, 2), some.Batch(0, 0), some.T().Batch(0, 0)))
	assert.NoError(t, s.Wait(t.Context()))
}

func TestTF32OnlyOnRequest(t *testing.T) {
	const side, x = 256, 1 + 1.0/4096 // x needs 12 bits of mantissa
	dev := device(t)
	s := gputest.Stream(t, dev)
	identity := make([]float32, side*side)
	for i := range side {
		identity[i*side+i] = 1
	}
	a := blas.MatrixOf(gputest.Upload(t, s, slices.Repeat([]float32{x}, side*side)), side, side).Slice(0, 64, 0, side)
	b := blas.MatrixOf(gputest.Upload(t, s, identity), side, side)
	out := gputest.Make[float32](t, s, 64*side)

	require.NoError(t, blas.Mul(s, blas.MatrixOf(out, 64, side), a, b))
	assert.Equal(t, []float32{x}, slices.Compact(gputest.Download(t, s, out)))

	require.NoError(t, blas.Mul(s, blas.MatrixOf(out, 64, side), a, b, blas.TF32()))
	if info := testutil.Must(dev.Info())(t); info.Capability.Major >= 8 {
		assert.Equal(t, []float32{1}, slices.Compact(gputest.Download(t, s, out)))
	}
}

// ones returns a new matrix of ones.
func ones(t testing.TB, s *driver.Stream, rows, cols int) blas.Matrix[float32] {
	return blas.MatrixOf(gputest.Upload(t, s, slices.Repeat([]float32{1}, rows*cols)), rows, cols)
}

// There are more streams than small workspaces, and each is held up until all have work. Two
// that are given the same memory race, which the race detector reports on the simulator.
func TestManyStreams(t *testing.T) {
	const n, k = 4, 512
	dev := device(t)
	first := gputest.Stream(t, dev)
	a, out := ones(t, first, n, k), gputest.Make[float32](t, first, 40*n*n)
	c := blas.BatchOf(out, 40, n, n)
	require.NoError(t, blas.Mul(first, c.At(0), a, a.T())) // loads the kernel, which would wait for the stall
	var streams []*driver.Stream
	for range c.Len() {
		streams = append(streams, gputest.Stream(t, dev)) // which can wait for the stall too
	}

	gate := testutil.Must(dev.NewEvent())(t)
	release := gputest.Stall(t, first)
	require.NoError(t, first.Record(gate))
	var want []float32
	for i, s := range streams {
		require.NoError(t, s.WaitEvent(gate))
		require.NoError(t, blas.Mul(s, c.At(i), a, a.T(), blas.Scale(float64(i))))
		want = append(want, float32(i*k))
	}
	release()
	for _, s := range streams {
		require.NoError(t, s.Wait(t.Context()))
	}
	assert.Equal(t, want, slices.Compact(gputest.Download(t, first, out)))
}

// The goroutines share one plan, and each has a bias and a factor of its own.
func TestManyGoroutines(t *testing.T) {
	const n, k, rounds = 8, 2048, 20
	dev := device(t)
	shared := gputest.Stream(t, dev)
	a, b := ones(t, shared, n, k), ones(t, shared, k, n)
	require.NoError(t, shared.Wait(t.Context()))

	var wg sync.WaitGroup
	for i := range 8 {
		s := shared
		if i%2 == 0 {
			s = gputest.Stream(t, dev)
		}
		out, bias := gputest.Make[float32](t, s, n*n), gputest.Upload(t, s, slices.Repeat([]float32{float32(i)}, n))
		wg.Go(func() {
			for range rounds {
				assert.NoError(t, blas.Mul(s, blas.MatrixOf(out, n, n), a, b, blas.Scale(float64(i)), blas.Bias(bias), blas.Accumulate(1)))
			}
			got := make([]float32, n*n)
			assert.NoError(t, async.Download(t.Context(), s, got, out))
			assert.Equal(t, []float32{float32(rounds * i * (k + 1))}, slices.Compact(got))
		})
	}
	wg.Wait()
}

func TestBuffersMayBeClosedAtOnce(t *testing.T) {
	const n = 16
	dev := device(t)
	s, other := gputest.Stream(t, dev), gputest.Stream(t, dev)
	out := gputest.Make[float32](t, s, n*n)
	multiply := func() {
		in := gputest.Upload(t, other, slices.Repeat([]float32{2}, n*n))
		bias := gputest.Upload(t, other, slices.Repeat([]float32{3}, n))
		require.NoError(t, other.Wait(t.Context()))
		a := blas.MatrixOf(in, n, n)
		require.NoError(t, blas.Mul(s, blas.MatrixOf(out, n, n), a, a, blas.Bias(bias)))
		require.NoError(t, in.Close())
		require.NoError(t, bias.Close())
	}
	multiply() // loads the kernel, which would wait for the stall

	release := gputest.Stall(t, s)
	multiply()
	// These would get the closed buffers' memory, and zero it, if the product did not keep it.
	gputest.Make[float32](t, other, n*n)
	gputest.Make[float32](t, other, n)
	require.NoError(t, other.Wait(t.Context()))
	release()
	assert.Equal(t, []float32{4*n + 3}, slices.Compact(gputest.Download(t, s, out)))
}

func TestDoesNotAllocate(t *testing.T) {
	dev := device(t)
	if dev.Simulated() {
		require.NoError(t, blas.SkipComputing(dev)) // the simulator's products allocate
	}
	s := gputest.Stream(t, dev)
	c, bias := blas.MatrixOf(gputest.Make[float32](t, s, 8*8), 8, 8), gputest.Make[float32](t, s, 8)
	for _, k := range []int{16, 2048, 8192} { // for no workspace, a small one and a large one
		a := ones(t, s, 8, k)
		multiply := func() {
			for range 100 { // so that one allocation in many calls shows too
				if err := blas.Mul(s, c, a, a.T(), blas.Bias(bias), blas.ReLU(), blas.Scale(2)); err != nil {
					t.Error(err)
				}
			}
		}
		// The count includes other goroutines' allocations. Those do not come in every round.
		fewest := math.Inf(1)
		for range 10 {
			fewest = min(fewest, testing.AllocsPerRun(1, multiply))
		}
		assert.Zero(t, fewest, "k = %d", k)
	}
}

func TestEachShapeIsPlannedOnce(t *testing.T) {
	dev, sim := gputest.Simulated(t)
	s := gputest.Stream(t, dev)
	a, c := ones(t, s, 8, 64), blas.MatrixOf(gputest.Make[float32](t, s, 8*64), 8, 64)
	for i := range 8 {
		require.NoError(t, blas.MulVec(s, c.Slice(0, 8, 0, 8).Row(i), a, a.Row(i), blas.Scale(float64(i))))
	}
	assert.Equal(t, 1, sim.Calls("cublasLtMatmulAlgoGetHeuristic"))
	assert.Equal(t, 8, sim.Calls("cublasLtMatmul"))
}

// Each driver call of a product fails in turn. The simulator reports a leak or misuse when the test ends.
func TestFailingCalls(t *testing.T) {
	for nth, failed := 1, "any"; failed != ""; nth++ {
		dev, sim := gputest.Simulated(t)
		s := gputest.Stream(t, dev)
		a, out := ones(t, s, 1, 512), gputest.Make[float32](t, s, 1)
		multiply := func() error { return blas.Mul(s, blas.MatrixOf(out, 1, 1), a, a.T()) }

		stop := testutil.Must(sim.Fail(cudatest.AnyCall, nth, cu.ErrorUnknown))(t)
		err := multiply()
		if failed = stop(); failed != "" {
			var e *driver.Error
			require.ErrorAs(t, err, &e, failed)
			assert.Equal(t, driver.Error{Op: "multiply matrices", Code: cu.ErrorUnknown, Err: e.Err}, *e)
			err = multiply()
		}
		require.NoError(t, err)
		assert.Equal(t, []float32{512}, gputest.Download(t, s, out))
	}
}

func TestPlansAreBounded(t *testing.T) {
	dev, _ := gputest.Simulated(t)
	require.NoError(t, blas.SkipComputing(dev))
	s := gputest.Stream(t, dev)
	in, c := gputest.Make[float32](t, s, 1), ones(t, s, 1, 1)
	for stride := range 5000 {
		a := blas.StridedMatrixOf(in, 1, 1, 1+stride)
		require.NoError(t, blas.Mul(s, c, a, a))
	}
	assert.Equal(t, 4096, testutil.Must(blas.Plans(dev))(t))
}

// Each product is either queued and finished, or refused. The simulator reports any other outcome.
func TestDeviceClosesMeanwhile(t *testing.T) {
	dev := testutil.Must(testutil.Must(cudatest.New())(t).Open(0))(t)
	sim := cudatest.SimulatorOf(dev)
	var wg, started sync.WaitGroup
	for i := range 4 {
		s := gputest.Stream(t, dev)
		in, out := testutil.Must(alloc.Make[float32](s, 4096))(t), testutil.Must(alloc.Make[float32](s, 1))(t)
		started.Add(1)
		wg.Go(func() {
			for round := 0; ; round++ {
				a := blas.StridedMatrixOf(in, 1, 256*i+round%8, 4096) // new plans, with and without a workspace
				err := blas.Mul(s, blas.MatrixOf(out, 1, 1), a, a.T())
				if round == 0 {
					started.Done()
				}
				if err != nil {
					assert.ErrorIs(t, err, driver.ErrClosed)
					return
				}
			}
		})
	}
	started.Wait()
	assert.NoError(t, dev.Close())
	wg.Wait()
	assert.Empty(t, sim.Violations())
}

func TestWithoutTheLibrary(t *testing.T) {
	cudatest.GPU(t)
	if !testutil.InOwnProcess(t) {
		return
	}
	t.Setenv("PURECUDA_LIBCUBLASLT", filepath.Join(t.TempDir(), "absent"))
	s := gputest.Stream(t, cudatest.GPU(t))
	a, c := ones(t, s, 1, 1), ones(t, s, 1, 1)
	err := blas.Mul(s, c, a, a)
	assert.ErrorIs(t, err, driver.ErrUnavailable)
	assert.ErrorContains(t, err, "PURECUDA_LIBCUBLASLT")
}
