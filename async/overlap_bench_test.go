package async_test

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/measure"
)

// benchWords is 4 GiB, or as much as a 32-bit system can compile.
const benchWords = 1 << 30 >> (8 - unsafe.Sizeof(0))

// inParallel calls fn for parts of the range up to n.
func inParallel(n int, fn func(from, to int)) {
	const parts = 16
	var all sync.WaitGroup
	for i := range parts {
		all.Go(func() { fn(n/parts*i, n/parts*(i+1)+i/(parts-1)*(n%parts)) })
	}
	all.Wait()
}

func randomize(x []uint32) {
	inParallel(len(x), func(from, to int) {
		source := rand.NewPCG(uint64(from), 1)
		for i := from; i < to; i++ {
			x[i] = uint32(source.Uint64())
		}
	})
}

// checkAndClear checks that dst is the affine image of src, and wipes it.
func checkAndClear(b *testing.B, dst, src []uint32) {
	var wrong atomic.Int64
	inParallel(len(src), func(from, to int) {
		for i := from; i < to; i++ {
			if dst[i] != 3*src[i]+1 {
				wrong.Add(1)
			}
			dst[i] = 0
		}
	})
	require.Zero(b, wrong.Load(), "wrong elements")
}

// medianOf times fn some times, and calls after each time without timing it.
func medianOf(b *testing.B, runs int, fn func() error, after func()) time.Duration {
	times := make([]time.Duration, runs)
	for i := range times {
		start := time.Now()
		err := fn()
		times[i] = time.Since(start)
		require.NoError(b, err)
		after()
	}
	return measure.Quantile(times, 0.5)
}

// BenchmarkMapGoMemory takes 4 GiB through upload, kernel and download, beside the
// calls that plain CUDA C makes for that.
func BenchmarkMapGoMemory(b *testing.B) {
	r := fixtureOf(b, cudatest.GPU(b))
	src, dst := make([]uint32, benchWords), make([]uint32, benchWords)
	randomize(src)
	randomize(dst) // so that nobody is timed for its page faults
	check := func() { checkAndClear(b, dst, src) }
	whole := ready[uint32](b, r.dev, alloc.DeviceMemory, benchWords)
	plain := medianOf(b, 3, func() error {
		return r.dev.Do(func() error {
			if err := cu.MemcpyHtoDV2(whole.Addr(), unsafe.Pointer(&src[0]), uint64(whole.Size())).Err(); err != nil {
				return err
			}
			if err := cu.CtxSynchronize().Err(); err != nil { // the kernel is on another stream
				return err
			}
			if err := r.affine(r.s, whole, whole); err != nil {
				return err
			}
			if err := r.s.Wait(r.ctx); err != nil {
				return err
			}
			return cu.MemcpyDtoHV2(unsafe.Pointer(&dst[0]), whole.Addr(), uint64(whole.Size())).Err()
		})
	}, check)

	var ours time.Duration
	for b.Loop() {
		ours = medianOf(b, 5, func() error { return async.Map(r.ctx, r.s, dst, src, r.affineChunk) }, check)
	}
	b.ReportMetric(float64(ours), "ns/op")
	b.ReportMetric(float64(plain), "ns/plain")
	b.ReportMetric(float64(plain)/float64(ours), "x-plain")
}

// BenchmarkMapPinned takes 4 GiB of pinned memory through three stages of equal
// length, beside the slowest stage alone. For the copies that is one of the whole
// 4 GiB each way at once, and the kernel is lengthened to match.
func BenchmarkMapPinned(b *testing.B) {
	const chunk = 32 << 20 / 4
	r := fixtureOf(b, cudatest.GPU(b))
	spin, other := gputest.Load(b, r.dev).Spin, gputest.Stream(b, r.dev)
	in, out := ready[uint32](b, r.dev, alloc.PinnedMemory, benchWords), ready[uint32](b, r.dev, alloc.PinnedMemory, benchWords)
	up, down := ready[uint32](b, r.dev, alloc.DeviceMemory, benchWords), ready[uint32](b, r.dev, alloc.DeviceMemory, benchWords)
	src, dst := hostOf(b, in), hostOf(b, out)
	randomize(src)

	copies := medianOf(b, 3, func() error {
		require.NoError(b, async.Copy(r.ctx, r.s, up, in))
		require.NoError(b, async.Copy(r.ctx, other, out, down))
		require.NoError(b, other.Wait(r.ctx))
		return r.s.Wait(r.ctx)
	}, func() {})

	var extra int64
	compute := func(c async.Chunk[uint32, uint32]) error {
		if err := r.affine(r.s, c.Out, c.In); err != nil {
			return err
		}
		return r.s.Launch(spin, driver.Cover(1, 1), extra)
	}
	kernelsAlone := func() time.Duration {
		return medianOf(b, 3, func() error {
			for i := 0; i < benchWords; i += chunk {
				require.NoError(b, compute(async.Chunk[uint32, uint32]{In: up.Slice(i, i+chunk), Out: down.Slice(i, i+chunk)}))
			}
			return r.s.Wait(r.ctx)
		}, func() {})
	}
	extra = int64(max(copies-kernelsAlone(), 0)) / int64(benchWords/chunk)
	kernels := kernelsAlone()

	var ours time.Duration
	for b.Loop() {
		ours = medianOf(b, 5, func() error { return async.Map(r.ctx, r.s, dst, src, compute, async.ChunkLen(chunk)) },
			func() { checkAndClear(b, dst, src) })
	}
	b.ReportMetric(float64(ours), "ns/op")
	b.ReportMetric(float64(copies), "ns/copies")
	b.ReportMetric(float64(kernels), "ns/kernels")
	b.ReportMetric(float64(ours)/float64(max(copies, kernels)), "x-slowest")
}
