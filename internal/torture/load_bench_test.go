package torture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/measure"
)

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// measureLateness makes a call every 3 ms until the end, with that as its deadline. It
// returns how late each was, and how many ran out of time.
func measureLateness(b *testing.B, call call, end time.Time) (late []time.Duration, expired int) {
	const deadline = 3 * time.Millisecond
	for time.Now().Before(end) {
		due := time.Now().Add(deadline)
		ctx, cancel := context.WithDeadline(background, due)
		err := call(ctx)
		late = append(late, max(time.Since(due), 0))
		if errors.Is(err, context.DeadlineExceeded) {
			expired++
		} else {
			assert.NoError(b, err)
		}
		<-ctx.Done()
		cancel()
	}
	return late, expired
}

func p99(times []time.Duration) time.Duration { return measure.Quantile(times, 0.99) }

// BenchmarkDeadlines runs a kernel of a second and a trigger. Meanwhile it makes each
// timed call over and over, all at once. It reports how late
// they return: the 99th percentile of whichever call is worst, and the maximum.
func BenchmarkDeadlines(b *testing.B) {
	const kernel, measured = time.Second, 850 * time.Millisecond
	for _, trigger := range triggers {
		b.Run(trigger.name, func(b *testing.B) {
			cudatest.GPU(b)
			late := make([][]time.Duration, len(timedCalls))
			var made, expired atomic.Int64
			for b.Loop() {
				s := newScene(b, trigger)
				require.NoError(b, s.spin(kernel))
				end := time.Now().Add(measured)
				var all sync.WaitGroup
				all.Go(func() {
					// The calls start first, so that some meet the trigger as it begins.
					if trigger.name != firstBatch {
						time.Sleep(20 * time.Millisecond)
					}
					assert.NoError(b, s.fire())
				})
				for i, call := range s.calls {
					all.Go(func() {
						times, n := measureLateness(b, call, end)
						late[i] = append(late[i], times...)
						made.Add(int64(len(times)))
						expired.Add(int64(n))
					})
				}
				all.Wait()
			}
			for i, times := range late {
				if p99(times) > 5*time.Millisecond {
					b.Logf("%s misses the target: %v late, of %d calls", timedCalls[i].name, p99(times), len(times))
				}
			}
			worst := slices.MaxFunc(late, func(x, y []time.Duration) int { return cmp.Compare(p99(x), p99(y)) })
			b.ReportMetric(milliseconds(p99(worst)), "ms-late-p99")
			b.ReportMetric(milliseconds(slices.Max(slices.Concat(late...))), "ms-late-max")
			b.ReportMetric(100*float64(expired.Load())/float64(made.Load()), "%expired")
		})
	}
}

// server is what the requests of a benchmark share.
type server struct {
	dev     *driver.Device
	kernels gputest.Kernels
}

// launchRequest is a request that launches a kernel and waits for it.
func (v server) launchRequest(ctx context.Context, s *driver.Stream, _ int) error {
	if err := s.Launch(v.kernels.Empty, driver.Cover(1, 1)); err != nil {
		return err
	}
	return s.Wait(ctx)
}

// transferRequest also makes a buffer, uploads 1 KiB, and downloads and checks the result.
func (v server) transferRequest(ctx context.Context, s *driver.Stream, seed int) error {
	x, got := slices.Repeat([]float32{float32(seed)}, 256), make([]float32, 256)
	b, err := alloc.Make[float32](s, len(x), alloc.Uninitialized())
	if err != nil {
		return err
	}
	defer b.Close()
	return inTurn(
		func() error { return async.Upload(ctx, s, b, x) },
		func() error {
			return s.Launch(v.kernels.Scale, driver.Cover(len(x), len(x)), b, float32(2), int64(len(x)))
		},
		func() error { return async.Download(ctx, s, got, b) },
		func() error { return same(got, doubled(x)) })
}

type request = func(server, context.Context, *driver.Stream, int) error

const requestsInFlight = 12_000

// The counts of threads are true only in a process of its own, since Go keeps them.

func BenchmarkStreamPerRequest(b *testing.B)         { benchRequests(b, server.launchRequest, false) }
func BenchmarkStreamPerTransfer(b *testing.B)        { benchRequests(b, server.transferRequest, false) }
func BenchmarkStreamPerRequestInAStall(b *testing.B) { benchRequests(b, server.launchRequest, true) }

// benchRequests has 12,000 goroutines make a stream for each request. The warm-up lasts
// until each has finished its first, for which the driver must create streams. The rate
// is that of the next second, and is compared with a StreamSet's. With stall, a module
// is loaded in that second, beside a kernel that takes half of it. One more goroutine
// meanwhile measures how late a small upload and a wait return.
func benchRequests(b *testing.B, serve request, stall bool) {
	dev := cudatest.GPU(b)
	v := server{dev, gputest.Load(b, dev)}
	busy := gputest.Stream(b, dev)
	set := must(async.NewStreamSet(dev, async.StreamConfig{Strategy: async.PerSlot, Slots: 64}))

	timed := gputest.Stream(b, dev)
	buf, x := gputest.Make[byte](b, timed, 1<<10), make([]byte, 1<<10)
	var late []time.Duration

	rate := func(one func(context.Context, int) error) (perSecond float64, warmUp time.Duration) {
		begin := time.Now()
		var served atomic.Int64
		var stop atomic.Bool
		var all, warm sync.WaitGroup
		warm.Add(requestsInFlight)
		for i := range requestsInFlight {
			all.Go(func() {
				for first := true; !stop.Load(); first = false {
					ctx, cancel := context.WithTimeout(background, time.Minute)
					if err := one(ctx, i); err != nil {
						b.Error(err)
					}
					cancel()
					if served.Add(1); first {
						warm.Done()
					}
				}
			})
		}
		warm.Wait()
		start, before := time.Now(), served.Load()
		all.Go(func() {
			late, _ = measureLateness(b, func(ctx context.Context) error {
				return async.Upload(ctx, async.Blocking(timed), buf, x)
			}, start.Add(time.Second))
		})
		if stall {
			require.NoError(b, busy.Launch(v.kernels.Spin, driver.Cover(1, 1), 500*time.Millisecond))
			must(dev.LoadModule(gputest.PTX))
		}
		time.Sleep(time.Second - time.Since(start))
		perSecond = float64(served.Load()-before) / time.Since(start).Seconds()
		stop.Store(true)
		all.Wait()
		return perSecond, start.Sub(begin)
	}
	for b.Loop() {
		perSecond, warmUp := rate(func(ctx context.Context, i int) error {
			s, err := dev.NewStream()
			if err != nil {
				return err
			}
			return errors.Join(serve(v, ctx, s, i), s.Close())
		})
		b.ReportMetric(perSecond, "requests/s")
		b.ReportMetric(milliseconds(p99(late)), "ms-late-p99")
		b.ReportMetric(warmUp.Seconds(), "s-warm-up")
		b.ReportMetric(float64(goThreads()), "threads")
		if stall {
			continue
		}
		baseline, _ := rate(func(ctx context.Context, i int) error {
			slot, err := set.Acquire(ctx)
			if err != nil {
				return err
			}
			defer slot.Release()
			return serve(v, ctx, must(slot.Stream("")), i)
		})
		b.ReportMetric(perSecond/baseline, "x-StreamSet")
	}
}

// BenchmarkCancelWaiters cancels all the waiters of one stream at once. The time for
// each should not grow with their number.
func BenchmarkCancelWaiters(b *testing.B) {
	dev := gputest.Device(b)
	for _, n := range []int{2000, 20_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			s := gputest.Stream(b, dev)
			for b.Loop() {
				release := gputest.Stall(b, s)
				ctx, cancel := context.WithCancel(background)
				var all sync.WaitGroup
				for range n {
					all.Go(func() { _ = s.Wait(ctx) }) // it can only be cancelled
				}
				time.Sleep(300 * time.Millisecond)
				start := time.Now()
				cancel()
				all.Wait()
				b.ReportMetric(float64(time.Since(start))/float64(n), "ns/waiter")
				release()
			}
		})
	}
}
