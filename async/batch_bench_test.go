package async_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/measure"
)

// BenchmarkRows moves 10,000 separate Go slices of 1 KiB, beside one call of the
// driver's for each. The ratio is of speeds.
func BenchmarkRows(b *testing.B) {
	const count, size = 10_000, 1 << 10
	r := fixtureOf(b, cudatest.GPU(b))
	raw := gputest.Stream(b, r.dev).Raw()
	rows, back, scratch := make([][]byte, count), make([][]byte, count), make([][]byte, count)
	for i := range rows {
		rows[i], back[i], scratch[i] = measure.Random(uint64(i), size), make([]byte, size), make([]byte, size)
	}
	whole := ready[byte](b, r.dev, alloc.DeviceMemory, 2*count*size)
	theirs := ready[byte](b, r.dev, alloc.DeviceMemory, 2*count*size).Addr()

	var strided, separate []alloc.Buffer[byte]
	for i := range count {
		strided = append(strided, whole.Slice(2*i*size, (2*i+1)*size))
		separate = append(separate, gputest.Make[byte](b, r.s, size))
	}
	shuffled := slices.Clone(strided)
	rand.New(rand.NewPCG(1, 1)).Shuffle(count, func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	jagged, err := async.MakeJagged[byte](r.ctx, r.s, slices.Repeat([]int{size}, count))
	require.NoError(b, err)
	defer jagged.Close()

	compare := func(b *testing.B, ours func() error, one func(i int, at cu.DevicePtr) cu.Result) {
		var t []time.Duration
		for b.Loop() {
			require.NoError(b, r.dev.Do(func() error {
				t = measure.Medians(200*time.Millisecond, func() {
					require.NoError(b, ours())
					require.NoError(b, r.s.Wait(r.ctx))
				}, func() {
					for i := range count {
						if result := one(i, theirs+cu.DevicePtr(2*i*size)); result != cu.Success {
							b.Fatal(result)
						}
					}
					require.NoError(b, cu.StreamSynchronize(raw).Err())
				})
				return nil
			}))
		}
		b.ReportMetric(float64(t[0]), "ns/op")
		b.ReportMetric(float64(t[1]), "ns/each")
		b.ReportMetric(float64(t[1])/float64(t[0]), "x-each")
	}
	both := func(name string, up, down func() error) {
		b.Run(name+"/up", func(b *testing.B) {
			compare(b, up, func(i int, at cu.DevicePtr) cu.Result {
				return cu.MemcpyHtoDAsyncV2(at, unsafe.Pointer(&rows[i][0]), size, raw)
			})
		})
		b.Run(name+"/down", func(b *testing.B) {
			require.NoError(b, up())
			compare(b, down, func(i int, at cu.DevicePtr) cu.Result {
				return cu.MemcpyDtoHAsyncV2(unsafe.Pointer(&scratch[i][0]), at, size, raw)
			})
			for i := range rows {
				requireSame(b, rows[i], back[i])
				clear(back[i])
			}
		})
	}
	batch := func(name string, buffers []alloc.Buffer[byte]) {
		both(name, func() error { return async.UploadBatch(r.ctx, r.s, buffers, rows) },
			func() error { return async.DownloadBatch(r.ctx, r.s, back, buffers) })
	}
	both("jagged", func() error { return jagged.Upload(r.ctx, r.s, rows) }, func() error { return jagged.Download(r.ctx, r.s, &back) })
	batch("strided", strided)
	batch("shuffled", shuffled)
	batch("separate", separate)
	b.Run("between-buffers", func(b *testing.B) {
		require.NoError(b, async.UploadBatch(r.ctx, r.s, strided, rows))
		targets := make([]alloc.Buffer[byte], count)
		for i := range targets {
			targets[i] = whole.Slice((2*i+1)*size, (2*i+2)*size)
		}
		compare(b, func() error { return async.CopyBatch(r.ctx, r.s, targets, strided) },
			func(_ int, at cu.DevicePtr) cu.Result { return cu.MemcpyAsync(at+size, at, size, raw) })
		require.NoError(b, async.DownloadBatch(r.ctx, r.s, back, targets))
		requireSame(b, slices.Concat(rows...), slices.Concat(back...))
	})
}
