package profile_test

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/measure"
	"github.com/purecuda/purecuda/internal/testutil"
	"github.com/purecuda/purecuda/profile"
)

// BenchmarkOverhead reports what a launch costs the host more while it is recorded, and a
// buffer more while there is a profiler. Launches come 200 at a time, so none blocks.
func BenchmarkOverhead(b *testing.B) {
	const batch, batches, rounds = 200, 20, 15
	dev := cudatest.GPU(b)
	s, k := gputest.Stream(b, dev), gputest.Load(b, dev)
	each := func(fn func() error) time.Duration {
		var times []time.Duration
		for range batches {
			start := time.Now()
			for range batch {
				if err := fn(); err != nil {
					b.Fatal(err)
				}
			}
			times = append(times, time.Since(start))
			require.NoError(b, s.Wait(b.Context()))
		}
		return measure.Quantile(times, 0.5) / batch
	}
	launch := func() error { return s.Launch(k.Empty, driver.Cover(1, 1)) }
	makeBuffer := func() error {
		buf, err := alloc.Make[byte](s, 1000, alloc.Uninitialized())
		return cmp.Or(err, buf.Close())
	}
	// The least that timing can cost is the driver's own call to record an event.
	table, c := gputest.Calls(dev)
	timed := testutil.Must(dev.NewEvent(driver.Timing()))(b).Raw()
	var handle cu.Stream
	require.NoError(b, bridge.CoreStream(s).Enqueue("", func(_ calls.Table, _ cu.Context, h cu.Stream) error { handle = h; return nil }))
	emptyRange := func() error { profile.Begin(s, "step").End(); return nil }

	for b.Loop() {
		// The driver's speed drifts, so each figure is a median of differences within short rounds.
		results := map[string][]time.Duration{}
		report := func(unit string, d time.Duration) { results[unit] = append(results[unit], d) }
		for range rounds {
			launchOff, makeOff := each(launch), each(makeBuffer)
			report("ns/op", launchOff)
			report("ns/range-off", each(emptyRange))
			report("ns-more/bare-event", each(func() error { return cmp.Or(launch(), table.EventRecord(c, timed, handle)) })-launchOff)
			p := testutil.Must(profile.New(dev))(b)
			report("ns-more/buffer", each(makeBuffer)-makeOff)
			report("ns-more/unrecorded-launch", each(launch)-launchOff)
			rec := testutil.Must(p.Record())(b)
			report("ns-more/launch", each(launch)-launchOff)
			report("ns/range", each(emptyRange))
			require.NoError(b, rec.Stop(b.Context()))
			require.EqualValues(b, batch*batches, byFrame(b, parse(b, rec.WriteTime), "operations", 0)["empty"])
			require.NoError(b, p.Close())
		}
		for unit, times := range results {
			b.ReportMetric(float64(measure.Quantile(times, 0.5)), unit)
		}
	}
}

// BenchmarkAccuracy reports the median time that a recording gives a kernel which scales a
// buffer: when it is queued behind another, and when it is alone on an idle stream. To compare,
// run one size under: ncu --nvtx --nvtx-include negate -c 5 --clock-control none.
func BenchmarkAccuracy(b *testing.B) {
	r := newRig(b, cudatest.GPU(b))
	for _, n := range []int{16 << 20, 32 << 20, 128 << 20} {
		b.Run(fmt.Sprint(n>>18, "MiB"), func(b *testing.B) {
			want := gputest.Floats(1, 1000)
			buf := gputest.Make[float32](b, r.s, n)
			require.NoError(b, async.Upload(b.Context(), r.s, buf.Slice(0, len(want)), want))
			negate := func() {
				defer profile.Begin(r.s, "negate").End()
				require.NoError(b, r.s.Launch(r.Scale, driver.Cover(n, 256), buf, float32(-1), int64(n)))
			}
			median := func(launches int, after func()) float64 {
				var times []time.Duration
				for _, e := range parseTimeline(b, r.record(func() {
					for range launches {
						negate()
						after()
					}
				})).tracks("stream")[0] {
					if e.Name == "scale" {
						times = append(times, time.Duration(e.Dur*1000))
					}
				}
				return float64(measure.Quantile(times, 0.5))
			}
			for b.Loop() {
				b.ReportMetric(median(100, func() {}), "ns/op")
				b.ReportMetric(median(100, func() { require.NoError(b, r.s.Wait(b.Context())) }), "ns/alone")
			}
			require.Equal(b, want, gputest.Download(b, r.s, buf.Slice(0, len(want))))
		})
	}
}
