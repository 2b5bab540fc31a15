package async_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/measure"
)

// BenchmarkHostCopy is how fast 16 goroutines copy host memory. A staged
// transfer makes such a copy too, which a slow host makes slower than the bus.
func BenchmarkHostCopy(b *testing.B) {
	const size = 1 << 30
	src, dst := measure.Random(1, size), measure.Random(2, size)
	for b.Loop() {
		inParallel(size, func(from, to int) { copy(dst[from:to], src[from:to]) })
	}
	b.ReportMetric(size*float64(b.N)/float64(b.Elapsed()), "GB/s")
	require.True(b, bytes.Equal(src, dst))
}

// BenchmarkTransfer times a Go slice's whole journey, beside the driver's own
// copy of the same slice and of pinned memory. Both ratios are of speeds.
func BenchmarkTransfer(b *testing.B) {
	const most = 1 << 30
	dev := cudatest.GPU(b)
	s, raw := gputest.Stream(b, dev), gputest.Stream(b, dev).Raw()
	ours, theirs := gputest.Make[byte](b, s, most), gputest.Make[byte](b, s, most).Addr()
	require.NoError(b, s.Wait(b.Context()))

	var pinned unsafe.Pointer
	require.NoError(b, dev.Do(func() error { return cu.MemHostAlloc(&pinned, most, 0).Err() }))
	defer func() { require.NoError(b, dev.Do(func() error { return cu.MemFreeHost(pinned).Err() })) }()
	data := measure.Random(1, most+4096)
	back, scratch := make([]byte, most), bytes.Clone(data)

	for i, size := range []int{
		1, 1 << 10, 4 << 10, 16 << 10, 32 << 10, 64 << 10, 128 << 10, 256 << 10, 384 << 10, 512 << 10,
		1 << 20, 3 << 19, 2 << 20, 4 << 20, 8 << 20, 16 << 20, 64 << 20, 256 << 20, most,
	} {
		src, dst, buf := data[64*i:][:size], back[:size], ours.Slice(0, size)
		compare := func(b *testing.B, safe func() error, copyOf func(host unsafe.Pointer) cu.Result) {
			b.Helper()
			thread := gputest.NewThread(b, dev)
			defer thread.Unbind()
			check := func(err error) {
				if err != nil {
					b.Fatal(err)
				}
			}
			baseline := func(host unsafe.Pointer) func() {
				return func() {
					thread.Bind()
					check(copyOf(host).Err())
					check(cu.StreamSynchronize(raw).Err())
				}
			}
			t := measure.Medians(150*time.Millisecond,
				func() { thread.Unbind(); check(safe()) }, baseline(unsafe.Pointer(&scratch[0])), baseline(pinned))
			b.ReportMetric(float64(t[0]), "ns/op")
			b.ReportMetric(float64(size)/float64(t[0]), "GB/s")
			b.ReportMetric(float64(t[1])/float64(t[0]), "x-driver")
			b.ReportMetric(float64(t[2])/float64(t[0]), "x-pinned")
		}
		b.Run(fmt.Sprint("up/", size), func(b *testing.B) {
			for b.Loop() {
				compare(b, func() error {
					if err := async.Upload(b.Context(), s, buf, src); err != nil {
						return err
					}
					return s.Wait(b.Context())
				}, func(host unsafe.Pointer) cu.Result { return cu.MemcpyHtoDAsyncV2(theirs, host, uint64(size), raw) })
			}
		})
		b.Run(fmt.Sprint("down/", size), func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, async.Upload(b.Context(), s, buf, src))
				compare(b, func() error { return async.Download(b.Context(), s, dst, buf) },
					func(host unsafe.Pointer) cu.Result { return cu.MemcpyDtoHAsyncV2(host, theirs, uint64(size), raw) })
			}
			require.True(b, bytes.Equal(src, dst), "the data changed on its way")
		})
	}
}

// BenchmarkLoneTransfer times transfers that each follow a pause, so that no worker is
// awake, beside the driver's own copy after the same pause. The ratio is of speeds.
func BenchmarkLoneTransfer(b *testing.B) {
	const most, rounds = 8 << 20, 31
	dev := cudatest.GPU(b)
	s, raw := gputest.Stream(b, dev), gputest.Stream(b, dev).Raw()
	all, data := gputest.Make[byte](b, s, most), measure.Random(1, most)
	table, c := gputest.Calls(dev)
	for size := 512 << 10; size <= most; size *= 2 {
		buf, src, dst := all.Slice(0, size), data[:size], make([]byte, size)
		require.NoError(b, async.Upload(b.Context(), s, buf, src))
		compare := func(name string, ours, theirs func() error) {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				var times [2][]time.Duration
				for b.Loop() {
					for i := range 2 * rounds {
						time.Sleep(time.Millisecond)
						start := time.Now()
						if i%2 == 0 {
							require.NoError(b, errors.Join(ours(), s.Wait(b.Context())))
						} else {
							require.NoError(b, errors.Join(theirs(), table.StreamSynchronize(c, raw)))
						}
						times[i%2] = append(times[i%2], time.Since(start))
					}
				}
				b.ReportMetric(float64(measure.Quantile(times[1], 0.5))/float64(measure.Quantile(times[0], 0.5)), "x-driver")
			})
		}
		compare("up", func() error { return async.Upload(b.Context(), s, buf, src) },
			func() error { return table.MemcpyHtoDAsync(c, buf.Addr(), src, raw) })
		compare("down", func() error { return async.Download(b.Context(), s, dst, buf) },
			func() error { return table.MemcpyDtoHAsync(c, dst, buf.Addr(), raw) })
		clear(dst)
		require.NoError(b, async.Download(b.Context(), s, dst, buf))
		require.True(b, bytes.Equal(src, dst), "the data changed on its way")
	}
}
