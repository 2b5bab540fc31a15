package profile_test

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
	"github.com/purecuda/purecuda/profile"
)

func slowStep(r *rig) error { return r.s.Launch(r.Spin, driver.Cover(1, 1), 20*time.Millisecond) }
func idleStep(r *rig) error { return r.s.Launch(r.Empty, driver.Cover(1, 1)) }

func TestTimeByKernelAndStack(t *testing.T) {
	r := newRig(t, gputest.Device(t))
	rec := r.recordBackToBack(func() {
		require.NoError(t, errors.Join(idleStep(r), slowStep(r), slowStep(r), idleStep(r), idleStep(r)))
	})
	p := parse(t, rec.WriteTime)
	assert.Equal(t, map[string]int64{"spin": 2, "empty": 3}, byFrame(t, p, "operations", 0))
	assert.Equal(t, map[string]int64{"slowStep": 2, "idleStep": 3}, byFrame(t, p, "operations", 1))
	assert.Equal(t, r.dev.Simulated(), p.DefaultSampleType == "simulated_time")
	assert.Greater(t, byFrame(t, p, p.DefaultSampleType, 0)["spin"], int64(39*time.Millisecond))
	assert.Zero(t, rec.Dropped())
}

func TestEarlierWorkAndIdleTimeAreChargedToNobody(t *testing.T) {
	const pause = 200 * time.Millisecond
	r := newRig(t, gputest.Device(t))
	release := gputest.Stall(t, r.s)
	rec := r.record(func() {
		require.NoError(t, idleStep(r))
		time.Sleep(pause)
		release()
		require.NoError(t, r.s.Wait(t.Context()))
		time.Sleep(pause)
		require.NoError(t, idleStep(r))
	})
	// Each kernel starts a pause after the one before, so neither has been given that pause.
	track := parseTimeline(t, rec).tracks("stream")[0]
	require.Len(t, track, 2)
	assert.Greater(t, track[0].Start, 0.5*float64(pause.Microseconds()))
	assert.Greater(t, track[1].Start-track[0].end(), 0.5*float64(pause.Microseconds()))
}

func TestTheTimelineHasEveryKindOfWork(t *testing.T) {
	r := newRig(t, gputest.Device(t))
	a, b, other := gputest.Make[byte](t, r.s, 8*mib), gputest.Make[byte](t, r.s, 8*mib), gputest.Make[byte](t, r.s, 8*mib)
	graph := testutil.Must(r.dev.Capture(func(s *driver.Stream) error { return s.Launch(r.Empty, driver.Cover(1, 1)) }))(t)
	table, c := gputest.Calls(r.dev)
	var from, to []alloc.Buffer[byte]
	for i := range 50 {
		from, to = append(from, a.Slice(100*i, 100*i+10)), append(to, b.Slice(100*i, 100*i+10))
	}
	rec := r.record(func() {
		r.spin(r.s, 10*time.Millisecond)
		branch := testutil.Must(r.s.Fork())(t)
		require.NoError(t, errors.Join(
			async.Copy(t.Context(), branch, b, a),
			async.CopyBatch(t.Context(), branch, to, from),
			r.s.Use(a), r.s.LaunchGraph(graph), r.s.LaunchFunc(func() {}),
			r.s.Do(func(h cu.Stream) error { return table.MemsetAsync(c, other.Addr(), 0, 1, 1, h) }, other),
			testutil.Must(alloc.Make[byte](r.s, 1000))(t).Close(),
			async.Upload(t.Context(), r.s, other, make([]byte, 8*mib))))
		testutil.Must(r.dev.Capture(func(s *driver.Stream) error { return s.Launch(r.Empty, driver.Cover(1, 1)) }))(t)
	})

	tl := parseTimeline(t, rec)
	assert.Equal(t, r.dev.Simulated(), tl.Metadata.Simulated)
	assert.Equal(t, 1, tl.Metadata.Version)
	tracks := tl.tracks("stream")
	require.Len(t, tracks, 2)
	bytes := map[string]int64{}
	for _, track := range tracks {
		for i, e := range track {
			bytes[e.Cat] += e.Args.Bytes
			if e.Args.Bytes > 0 && e.Dur > 0 {
				assert.InEpsilon(t, float64(e.Args.Bytes)/e.Dur/1000, e.Args.Speed, 1e-6)
			}
			if i > 0 {
				assert.GreaterOrEqual(t, e.Start, track[i-1].end()-1e-3)
			}
			assert.Contains(t, e.Args.Caller, "_test.go:")
		}
	}
	assert.Subset(t, names(tracks[0]), []string{"spin", "graph replay", "launch host function", "run library call", "upload"})
	assert.Subset(t, bytes, map[string]int64{"copy": 16*mib + 500, "fill": 1000, "kernel": 0, "graph": 0, "library": 0})
	copied := tracks[1][len(tracks[1])-2]
	assert.GreaterOrEqual(t, copied.Start, tracks[0][0].end()-1, "the branch waits for the kernel, which is not the copy's time")
	assert.NotContains(t, byFrame(t, parse(t, rec.WriteTime), "operations", 0), "fork stream")
}

func TestRanges(t *testing.T) {
	const odd = "</script>\"\n\x1b[31m\xff"
	r := newRig(t, gputest.Device(t))
	profile.Begin(r.s, "before").End()
	profile.Begin(nil, "no stream").End()
	rec := r.recordBackToBack(func() {
		outer := profile.Begin(r.s, "outer")
		r.spin(r.s, time.Millisecond)
		var overlapping profile.Range
		var wg sync.WaitGroup
		wg.Go(func() { overlapping = profile.Begin(r.s, odd) })
		wg.Wait()
		r.spin(r.s, time.Millisecond)
		outer.End()
		r.spin(r.s, time.Millisecond)
		overlapping.End()
		overlapping.End()
		require.NoError(t, idleStep(r))
		profile.Begin(r.s, "never ended")
	})

	tl, asText := parseTimeline(t, rec), "</script>\"\n\x1b[31m\uFFFD"
	streams, goroutines := tl.tracks("stream"), tl.tracks("goroutine")
	require.Len(t, streams, 2, "ranges that overlap need a track each")
	require.Equal(t, []string{"outer", "spin", "spin", "spin", "empty"}, names(streams[0]))
	require.Equal(t, []string{asText}, names(streams[1]))
	outer, spins := streams[0][0], streams[0][1:4]
	assert.InDeltaSlice(t, []float64{spins[0].Start, spins[1].end()}, []float64{outer.Start, outer.end()}, 1e-3)
	assert.InDeltaSlice(t, []float64{spins[1].Start, spins[2].end()}, []float64{streams[1][0].Start, streams[1][0].end()}, 1e-3)
	require.Len(t, goroutines, 2)
	assert.ElementsMatch(t, [][]string{{"outer", "never ended"}, {asText}}, [][]string{names(goroutines[0]), names(goroutines[1])})

	var labels [][]string
	for _, s := range parse(t, rec.WriteTime).Sample {
		labels = append(labels, s.Label["range"])
	}
	asText = "</script>\"\uFFFD\uFFFD[31m\uFFFD"
	assert.Equal(t, [][]string{{"outer"}, {"outer", asText}, {asText}, nil}, labels)
}

func TestARecordingSaysWhatItDropped(t *testing.T) {
	r := newRig(t, gputest.Device(t))
	launch := func(n int) {
		for range n {
			require.NoError(t, idleStep(r))
		}
	}
	check := func(rec *profile.Recording, kept int64, note string) {
		t.Helper()
		p := parse(t, rec.WriteTime)
		assert.Equal(t, kept, byFrame(t, p, "operations", 0)["empty"])
		assert.Equal(t, []string{note}, p.Comments[1:])
		assert.Equal(t, []string{note}, parseTimeline(t, rec).Metadata.Dropped)
		assert.Equal(t, 7, rec.Dropped())
	}
	check(r.record(func() { launch(10) }, profile.MaxOperations(3)), 3, "dropped 7 operations: the recording holds at most 3")
	check(r.record(func() { time.Sleep(2 * time.Millisecond); launch(7) }, profile.MaxDuration(time.Millisecond)),
		0, "dropped 7 operations: the recording lasts at most 1ms")

	rec := testutil.Must(r.Record())(t)
	release := gputest.Stall(t, r.s)
	launch(6)
	assert.ErrorIs(t, rec.Stop(gputest.Soon(t)), context.DeadlineExceeded)
	release()
	check(rec, 0, "dropped 7 operations: they had not finished when the recording ended")
}

func TestAnotherLibrarysCaptureIsLeftAlone(t *testing.T) {
	r := newRig(t, gputest.Device(t))
	table, c := gputest.Calls(r.dev)
	rec := r.record(func() {
		require.NoError(t, errors.Join(table.StreamBeginCapture(c, r.s.Raw()), idleStep(r)))
		time.Sleep(20 * time.Millisecond) // for the collector to run
		require.NoError(t, table.GraphDestroy(c, testutil.Must(table.StreamEndCapture(c, r.s.Raw()))(t)))
	})
	assert.Empty(t, parse(t, rec.WriteTime).Sample)
}

func TestRecordingsBesideManyGoroutinesAndClose(t *testing.T) {
	r := newRig(t, gputest.Device(t))
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for err := error(nil); !errors.Is(err, driver.ErrClosed); {
				var s *driver.Stream
				if s, err = r.dev.NewStream(); err == nil {
					step := profile.Begin(s, "step")
					buf, makeErr := alloc.Make[byte](s, 100)
					err = errors.Join(makeErr, s.Launch(r.Empty, driver.Cover(1, 1)), s.Wait(t.Context()), buf.Close(), s.Close())
					step.End()
				}
			}
		})
	}
	for range 5 {
		rec := r.record(func() {
			require.NoError(t, errors.Join(idleStep(r), r.WriteMemory(io.Discard)))
			time.Sleep(10 * time.Millisecond)
		})
		assert.NotEmpty(t, parseTimeline(t, rec).tracks("stream"))
	}
	last := testutil.Must(r.Record())(t)
	require.NoError(t, r.dev.Close())
	wg.Wait()
	assert.NoError(t, errors.Join(last.Stop(t.Context()), last.WriteTime(io.Discard)))
}

// Whichever driver call of the profiler's fails, the program's own work goes on, and the
// simulator finds nothing leaked or misused.
func TestAFailingDriver(t *testing.T) {
	for _, call := range []string{"cuEventCreate", "cuEventRecord", "cuEventQuery", "cuEventElapsedTime", "cuStreamCreate"} {
		for nth := 1; nth <= 3; nth++ {
			dev, simulator := gputest.Simulated(t)
			r := newRig(t, dev)
			stop := testutil.Must(simulator.Fail(call, nth, cu.ErrorUnknown))(t)
			rec, err := r.Record(profile.MaxOperations(10))
			require.NoError(t, errors.Join(idleStep(r), idleStep(r)))
			if err == nil {
				if err = rec.Stop(t.Context()); err == nil {
					recorded := byFrame(t, parse(t, rec.WriteTime), "operations", 0)["empty"]
					assert.Equal(t, 2, int(recorded)+rec.Dropped(), "%s %d", call, nth)
				}
			}
			if stop(); err != nil {
				assert.ErrorIs(t, err, cu.ErrorUnknown)
			}
			require.NoError(t, r.Close())
		}
	}
}

func TestAFaultEndsARecording(t *testing.T) {
	dev, simulator := gputest.Simulated(t)
	r := newRig(t, dev)
	rec := testutil.Must(r.Record())(t)
	release := gputest.Stall(t, r.s)
	require.NoError(t, simulator.Fault(0, cu.ErrorIllegalAddress))
	release()
	assert.ErrorIs(t, rec.Stop(t.Context()), cu.ErrorIllegalAddress)
	assert.NoError(t, rec.WriteTimeline(io.Discard))
}

func TestNothingIsAllocatedWhileOff(t *testing.T) {
	s := gputest.Stream(t, cudatest.Device(t))
	assert.Zero(t, testing.AllocsPerRun(100, func() { profile.Begin(s, "step").End() }))
}
