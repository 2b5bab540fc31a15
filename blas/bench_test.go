package blas_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/blas"
	"github.com/purecuda/purecuda/blas/cublas"
	"github.com/purecuda/purecuda/blas/cublaslt"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/measure"
	"github.com/purecuda/purecuda/internal/testutil"
)

// BenchmarkMul times m×4096 by 4096×4096 on the GPU's clock, as scripts/peers/blas.py does for PyTorch.
func BenchmarkMul(b *testing.B) {
	b.Run("BFloat16", benchmarkShapes[alloc.BFloat16])
	b.Run("float32", benchmarkShapes[float32])
}

func benchmarkShapes[T float32 | alloc.BFloat16](b *testing.B) {
	const side, rounds = 4096, 15
	dev := cudatest.GPU(b)
	s, r := gputest.Stream(b, dev), rand.New(rand.NewPCG(1, 2))
	x, w := random[T](r, side*side), random[T](r, side*side)
	left, right := blas.MatrixOf(gputest.Upload(b, s, x), side, side), blas.MatrixOf(gputest.Upload(b, s, w), side, side)
	out := gputest.Make[T](b, s, side*side)
	start, end := testutil.Must(dev.NewEvent(driver.Timing()))(b), testutil.Must(dev.NewEvent(driver.Timing()))(b)

	for _, tc := range []struct {
		name       string
		m, calls   int
		transposed bool
	}{
		{"4096x4096x4096", side, 4, false}, {"4096x4096x4096T", side, 4, true},
		{"1x4096x4096", 1, 100, false}, {"1x4096x4096T", 1, 100, true},
	} {
		b.Run(tc.name, func(b *testing.B) {
			c, a, right := blas.StridedMatrixOf(out, tc.m, side, side), left.Slice(0, tc.m, 0, side), right
			rowStep, colStep := side, 1
			if tc.transposed {
				right, rowStep, colStep = right.T(), 1, side
			}
			times := make([]time.Duration, rounds)
			for i := range times {
				require.NoError(b, blas.Mul(s, c, a, right)) // keeps the GPU busy while the others are queued
				require.NoError(b, s.Record(start))
				for range tc.calls {
					if err := blas.Mul(s, c, a, right); err != nil {
						b.Fatal(err)
					}
				}
				require.NoError(b, s.Record(end))
				require.NoError(b, s.Wait(b.Context()))
				times[i] = testutil.Must(end.Since(start))(b) / time.Duration(tc.calls)
			}

			last := tc.m - 1
			for j, got := range gputest.Download(b, s, out.Slice(last*side, last*side+64)) {
				var want float64
				for k := range side {
					want += gputest.ToFloat(x[last*side+k]) * gputest.ToFloat(w[k*rowStep+j*colStep])
				}
				require.InDelta(b, want, gputest.ToFloat(got), epsilon[T]()*math.Abs(want)+1e-3)
			}
			took := measure.Quantile(times, 0.5)
			b.ReportMetric(float64(took), "ns/op")
			b.ReportMetric(2*float64(tc.m)*side*side/float64(took)/1e3, "TFLOP/s")
		})
	}
}

// BenchmarkOverhead compares the host's time in Mul with that in cublasLtMatmul, called with its
// descriptors and algorithm ready and the context current.
func BenchmarkOverhead(b *testing.B) {
	const side, calls, rounds = 32, 100, 400 // too few calls to fill the driver's queue
	dev := cudatest.GPU(b)
	s, rawStream := gputest.Stream(b, dev), gputest.Stream(b, dev)
	in, out := gputest.Upload(b, s, gputest.Floats(1, side*side)), gputest.Make[float32](b, s, side*side)
	a, c := blas.MatrixOf(in, side, side), blas.MatrixOf(out, side, side)
	workspace := gputest.Make[byte](b, s, 32<<20)
	safe := func() error { return blas.Mul(s, c, a, a) }

	require.NoError(b, dev.Do(func() error {
		var (
			handle cublaslt.Handle
			desc   cublaslt.MatmulDesc
			layout cublaslt.MatrixLayout
			pref   cublaslt.MatmulPreference
			choice cublaslt.MatmulHeuristicResult
		)
		require.NoError(b, cublaslt.Create(&handle).Err())
		defer func() { require.NoError(b, cublaslt.Destroy(handle).Err()) }()
		require.NoError(b, cublaslt.MatmulDescCreate(&desc, cublas.Compute32F, cublas.R32F).Err())
		defer func() { require.NoError(b, cublaslt.MatmulDescDestroy(desc).Err()) }()
		require.NoError(b, cublaslt.MatrixLayoutCreate(&layout, cublas.R32F, side, side, side).Err())
		defer func() { require.NoError(b, cublaslt.MatrixLayoutDestroy(layout).Err()) }()
		require.NoError(b, cublaslt.MatmulPreferenceCreate(&pref).Err())
		defer func() { require.NoError(b, cublaslt.MatmulPreferenceDestroy(pref).Err()) }()
		room := uint64(workspace.Size()) // as Mul allows, so that both get the same kernel
		require.NoError(b, cublaslt.MatmulPreferenceSetAttribute(pref, cublaslt.MatmulPrefMaxWorkspaceBytes, unsafe.Pointer(&room), 8).Err())
		require.NoError(b, cublaslt.MatmulAlgoGetHeuristic(handle, desc, layout, layout, layout, layout, pref, 1, &choice, new(int32)).Err())
		factors, h := []float32{1, 0}, rawStream.Raw()
		raw := func() error {
			return cublaslt.Matmul(handle, desc, unsafe.Pointer(&factors[0]), in.Addr(), layout, in.Addr(), layout,
				unsafe.Pointer(&factors[1]), out.Addr(), layout, out.Addr(), layout, &choice.Algo, workspace.Addr(), choice.WorkspaceSize, h).Err()
		}

		var times [2][]time.Duration
		for range rounds {
			for i, queue := range []func() error{raw, safe} {
				begin := time.Now()
				for range calls {
					if err := queue(); err != nil {
						return err
					}
				}
				times[i] = append(times[i], time.Since(begin)/calls)
				require.NoError(b, rawStream.Wait(b.Context()))
				require.NoError(b, s.Wait(b.Context()))
			}
		}
		rawTime, safeTime := measure.Quantile(times[0], 0.5), measure.Quantile(times[1], 0.5)
		b.ReportMetric(float64(safeTime), "ns/op")
		b.ReportMetric(float64(safeTime-rawTime), "ns-over-raw")
		b.ReportMetric(testing.AllocsPerRun(1, func() {
			for range calls {
				_ = safe() // as above
			}
		})/calls, "allocs/call")
		return nil
	}))
}

// BenchmarkChecks times what Mul does in Go, on a simulated device that computes nothing.
func BenchmarkChecks(b *testing.B) {
	dev, _ := gputest.Simulated(b)
	require.NoError(b, blas.SkipComputing(dev))
	s := gputest.Stream(b, dev)
	a, c := blas.MatrixOf(gputest.Make[float32](b, s, 32*32), 32, 32), blas.MatrixOf(gputest.Make[float32](b, s, 32*32), 32, 32)
	for b.Loop() {
		if err := blas.Mul(s, c, a, a); err != nil {
			b.Fatal(err)
		}
	}
}
