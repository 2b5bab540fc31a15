package driver_test

import (
	"math/rand/v2"
	"runtime/pprof"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/measure"
)

func check(b *testing.B, err error) {
	if err != nil {
		b.Fatal(err)
	}
}

// BenchmarkLaunch times Launch beside raw calls on a locked thread, as
// scripts/peers/cgo does beside C. Its ratio is of times.
func BenchmarkLaunch(b *testing.B) {
	const batch, width = 10_000, 32
	dev := cudatest.GPU(b)
	s, k := gputest.Stream(b, dev), gputest.Load(b, dev)
	want := gputest.Floats(1, batch*width)
	buf := gputest.Upload(b, s, want)
	factor, n := float32(-1), int64(width) // a variable, which a constant would hide the cost of

	launch := func(i int) {
		check(b, s.Launch(k.Scale, driver.Cover(width, width), buf.Slice(i*width, (i+1)*width), factor, n))
	}
	safe := func() {
		for i := range batch {
			launch(i)
		}
		check(b, s.Wait(b.Context()))
	}
	addr, stream, scale := buf.Addr(), gputest.Stream(b, dev).Raw(), k.Scale.Raw()
	args := []unsafe.Pointer{unsafe.Pointer(&addr), unsafe.Pointer(&factor), unsafe.Pointer(&n)}
	raw := func() {
		check(b, dev.Do(func() error {
			for i := range batch {
				addr = buf.Addr() + cu.DevicePtr(4*i*width)
				check(b, cu.LaunchKernel(scale, 1, 1, 1, width, 1, 1, 0, stream, &args[0], nil).Err())
			}
			return cu.StreamSynchronize(stream).Err()
		}))
	}
	rounds := 0
	counted := func(fn func()) func() { return func() { fn(); rounds++ } }
	var t []time.Duration
	for b.Loop() {
		t = measure.Medians(time.Second, counted(safe), counted(raw))
	}
	b.ReportMetric(float64(t[0])/batch, "ns/op")
	b.ReportMetric(float64(t[0])/float64(t[1]), "x-raw")
	b.ReportMetric(testing.AllocsPerRun(batch-1, func() { launch(0) }), "allocs/launch") // an even number in all
	if rounds%2 == 1 {
		safe()
	}
	require.Equal(b, want, gputest.Download(b, s, buf))
}

// BenchmarkWait launches an empty kernel and waits. Its ratio is of times.
func BenchmarkWait(b *testing.B) {
	dev := cudatest.GPU(b)
	s, k := gputest.Stream(b, dev), gputest.Load(b, dev)
	other := gputest.Stream(b, dev)
	raw := other.Raw()
	thread := gputest.NewThread(b, dev)
	defer thread.Unbind()
	var t []time.Duration
	for b.Loop() {
		t = measure.Medians(500*time.Millisecond, func() {
			thread.Unbind()
			check(b, s.Launch(k.Empty, driver.Cover(1, 1)))
			check(b, s.Wait(b.Context()))
		}, func() {
			thread.Bind()
			check(b, other.Launch(k.Empty, driver.Cover(1, 1)))
			check(b, cu.StreamSynchronize(raw).Err())
		})
	}
	b.ReportMetric(float64(t[0]), "ns/op")
	b.ReportMetric(float64(t[0])/float64(t[1]), "x-sync")
}

// BenchmarkWake measures how long after a kernel's end Wait returns, counting
// the launch too, and the processor time that the whole process takes meanwhile.
// Repeated kernels differ by up to 0.1 ms, and irregular ones by up to their length.
// The limit is cuStreamSynchronize, which spins on a whole core.
func BenchmarkWake(b *testing.B) {
	dev := cudatest.GPU(b)
	k := gputest.Load(b, dev)
	table, ctx := gputest.Calls(dev)
	const repeated = 100 * time.Microsecond
	for _, c := range []struct{ length, spread time.Duration }{
		{100e3, repeated}, {300e3, repeated}, {600e3, repeated}, {1e6, repeated}, {5e6, repeated}, {100e6, repeated},
		{1e6, 1e6}, {50e6, 50e6},
	} {
		name := c.length.String()
		if c.spread != repeated {
			name += " irregular"
		}
		b.Run(name, func(b *testing.B) {
			s := gputest.Stream(b, dev)
			latenessOf := func(wait func() error) time.Duration {
				d := c.length + rand.N(c.spread)
				start := time.Now()
				check(b, s.Launch(k.Spin, driver.Cover(1, 1), d))
				check(b, wait())
				return time.Since(start) - d
			}
			lateness := func() time.Duration { return latenessOf(func() error { return s.Wait(b.Context()) }) }
			for range 3 { // before which nothing has been repeated
				lateness()
			}
			var late []time.Duration
			begin, cpu := time.Now(), measure.CPUTime()
			for b.Loop() {
				late = append(late, lateness())
			}
			b.ReportMetric(100*float64(measure.CPUTime()-cpu)/float64(time.Since(begin)), "%core")
			b.ReportMetric(float64(measure.Quantile(late, 0.5))/1e3, "µs-late-p50")
			b.ReportMetric(float64(measure.Quantile(late, 0.95))/1e3, "µs-late-p95")

			raw := s.Raw()
			late = late[:len(late)/8+1]
			for i := range late {
				late[i] = latenessOf(func() error { return table.StreamSynchronize(ctx, raw) })
			}
			b.ReportMetric(float64(measure.Quantile(late, 0.5))/1e3, "µs-late-spinning")
		})
	}
}

const waiters = 1000

func BenchmarkWaitersOnOneStream(b *testing.B)   { benchWaiters(b, 1) }
func BenchmarkWaitersOnManyStreams(b *testing.B) { benchWaiters(b, waiters) }

// benchWaiters counts the threads that goroutines add by waiting for n streams.
// Go keeps threads for ever, so the count is true only in a process of its own.
func benchWaiters(b *testing.B, n int) {
	dev := cudatest.GPU(b)
	k := gputest.Load(b, dev)
	streams := make([]*driver.Stream, n)
	for i := range streams {
		streams[i] = gputest.Stream(b, dev)
	}
	end, err := dev.NewEvent()
	check(b, err)
	threads := pprof.Lookup("threadcreate")
	before := threads.Count()
	for b.Loop() {
		check(b, streams[0].Launch(k.Spin, driver.Cover(1, 1), 100*time.Millisecond))
		check(b, streams[0].Record(end))
		for _, s := range streams {
			check(b, s.WaitEvent(end))
		}
		var wg sync.WaitGroup
		for i := range waiters {
			wg.Go(func() {
				if err := streams[i%n].Wait(b.Context()); err != nil {
					b.Error(err)
				}
			})
		}
		wg.Wait()
	}
	b.ReportMetric(float64(threads.Count()-before), "threads-added")
}
