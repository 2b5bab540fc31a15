package driver_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/measure"
	"github.com/purecuda/purecuda/internal/testutil"
)

// BenchmarkGraphStep times one step of a decoder's shape, with a wait after each: 100
// kernels of a few microseconds, of which 10 take a scalar that changes every step. Its
// ratios are of times, to the replay of a graph that never changes.
func BenchmarkGraphStep(b *testing.B) {
	const n, kernels, changing = 2 << 20, 100, 10
	dev := cudatest.GPU(b)
	s, k := gputest.Stream(b, dev), gputest.Load(b, dev)
	want := gputest.Floats(1, n)
	buf, sign := gputest.Upload(b, s, want), float32(1)
	scale := func(s *driver.Stream, by float32) error {
		return s.Launch(k.Scale, driver.Cover(n, 256), buf, by, int64(n))
	}
	// The changing kernels multiply by -2 and -0.5 in one step, and by 2 and 0.5 in the next.
	step := func(s *driver.Stream) (err error) {
		for i := range kernels {
			if i%(kernels/changing) != 0 {
				err = errors.Join(err, scale(s, -1))
				continue
			}
			by := [2]float32{2, 0.5}[i/(kernels/changing)%2]
			err = errors.Join(err, s.Updatable(func(s *driver.Stream) error { return scale(s, sign*by) }))
		}
		return err
	}
	fixed, updated := testutil.Must(dev.Capture(step))(b), testutil.Must(dev.Capture(step))(b)
	replay := func(g *driver.Graph) { check(b, s.LaunchGraph(g)) }
	wait := func() { check(b, s.Wait(b.Context())) }
	update := func() { sign = -sign; check(b, updated.Update()) }

	var t []time.Duration
	for b.Loop() {
		t = measure.Medians(time.Second,
			func() { replay(fixed); wait() },
			func() { update(); replay(updated); wait() },
			func() { replay(updated); update(); wait() }, // the next step's, while this one runs
			func() { check(b, step(s)); wait() },
			update)
	}
	b.ReportMetric(float64(t[0]), "ns/op")
	b.ReportMetric(float64(t[1])/float64(t[0]), "x-updated")
	b.ReportMetric(float64(t[2])/float64(t[0]), "x-updated-ahead")
	b.ReportMetric(float64(t[3])/float64(t[0]), "x-eager")
	b.ReportMetric(float64(t[4]), "ns/update")
	b.ReportMetric(testing.AllocsPerRun(100, func() { update(); replay(updated) }), "allocs/step")
	require.Equal(b, want[:1000], gputest.Download(b, s, buf.Slice(0, 1000)))
}

// BenchmarkGraphBranches times a graph of four branches, each a kernel of 1 ms, and
// the update of a part that has to be captured again.
func BenchmarkGraphBranches(b *testing.B) {
	dev := cudatest.GPU(b)
	s, k := gputest.Stream(b, dev), gputest.Load(b, dev)
	g := testutil.Must(dev.Capture(func(s *driver.Stream) (err error) {
		var branches [4]*driver.Stream
		for i := range branches {
			branches[i] = testutil.Must(s.Fork())(b)
		}
		for _, branch := range branches {
			err = errors.Join(err, branch.Launch(k.Spin, driver.Cover(1, 1), time.Millisecond), s.Join(branch))
		}
		return err
	}))(b)
	buf, to := gputest.Upload(b, s, []float32{1, 0, 0}), 1
	copies := testutil.Must(dev.Capture(func(s *driver.Stream) error {
		return s.Updatable(func(s *driver.Stream) error {
			return async.Copy(b.Context(), s, buf.Slice(to, to+1), buf.Slice(0, 1))
		})
	}))(b)
	var t []time.Duration
	for b.Loop() {
		t = measure.Medians(200*time.Millisecond,
			func() { check(b, errors.Join(s.LaunchGraph(g), s.Wait(b.Context()))) },
			func() { to = 3 - to; check(b, errors.Join(copies.Update(), s.LaunchGraph(copies))) })
	}
	b.ReportMetric(float64(t[0]), "ns/op")
	b.ReportMetric(float64(t[1]), "ns/updated-copy")
	require.Equal(b, []float32{1, 1, 1}, gputest.Download(b, s, buf))
}
