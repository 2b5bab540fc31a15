package driver_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestBranchesWithAndWithoutAGraph(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	a, b, c := r.upload(1), r.upload(0), r.upload(0)
	copied := testutil.Must(r.dev.NewEvent())(t)
	// b = 6a on one branch. Another waits for the middle of that, and makes c = 10a.
	step := func(s *driver.Stream) error {
		require.NoError(t, r.scale(s, a, 2))
		left, right := testutil.Must(s.Fork())(t), testutil.Must(s.Fork())(t)
		defer left.Close()
		return errors.Join(
			async.Copy(t.Context(), left, c, a), left.Record(copied),
			async.Copy(t.Context(), left, b, a), r.scale(left, b, 3),
			right.WaitEvent(copied), r.scale(right, c, 5),
			left.Join(right), s.Join(left),
			async.Copy(t.Context(), s, a, c))
	}
	g := r.capture(step)
	assert.ErrorContains(t, copied.Wait(t.Context()), "last recorded in a capture")
	assert.ErrorIs(t, r.s.WaitEvent(copied), driver.ErrInvalid)

	for _, run := range []func() error{func() error { return r.s.LaunchGraph(g) }, func() error { return step(r.s) }} {
		for range 10 {
			require.NoError(t, errors.Join(async.Upload(t.Context(), r.s, a, []float32{1}), run(), run()))
			require.Equal(t, [][]float32{{100}, {60}}, [][]float32{r.download(a), r.download(b)})
		}
	}
	assert.NoError(t, copied.Wait(t.Context()))
}

func TestBranchesDoNotDependOnEachOther(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	g := r.capture(func(s *driver.Stream) error {
		branch := testutil.Must(s.Fork())(t)
		return errors.Join(
			s.Launch(r.Spin, driver.Cover(1, 1), int64(1)), branch.Launch(r.Spin, driver.Cover(1, 1), int64(1)),
			s.Join(branch), s.Launch(r.Empty, driver.Cover(1, 1)))
	})
	dot := testutil.Must(g.DOT())(t)
	assert.Equal(t, 2, strings.Count(dot, "spin"), dot)
	assert.Equal(t, 1, strings.Count(dot, "empty"), dot)
	assert.Equal(t, 2, strings.Count(dot, "->"), dot)

	captured, exec := g.Raw()
	table, c := gputest.Calls(r.dev)
	assert.Equal(t, 2, strings.Count(testutil.Must(table.GraphDebugDotPrint(c, captured))(t), "spin"))
	assert.NoError(t, table.GraphLaunch(c, exec, r.s.Raw()))
	require.NoError(t, errors.Join(r.s.Wait(t.Context()), g.Close()))
	captured, exec = g.Raw()
	assert.Zero(t, uintptr(captured)|uintptr(exec))
}

func TestMisusedBranches(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	var left *driver.Stream
	_, err := r.dev.Capture(func(s *driver.Stream) error {
		joined := testutil.Must(s.Fork())(t)
		left = testutil.Must(s.Fork())(t)
		running := testutil.Must(r.s.Fork())(t)
		assert.ErrorIs(t, s.Join(running), driver.ErrCapturing)
		assert.ErrorIs(t, r.s.Join(left), driver.ErrCapturing)
		assert.ErrorIs(t, left.Join(s), driver.ErrInvalid)
		assert.ErrorIs(t, left.Join(left), driver.ErrInvalid)
		assert.ErrorIs(t, s.Join(nil), driver.ErrInvalid)
		assert.ErrorIs(t, left.Close(), driver.ErrCapturing)
		require.NoError(t, s.Join(joined))
		assert.ErrorIs(t, s.Join(joined), driver.ErrClosed)
		assert.ErrorIs(t, joined.Launch(r.Empty, driver.Cover(1, 1)), driver.ErrClosed)
		return left.Launch(r.Empty, driver.Cover(1, 1))
	})
	assert.ErrorIs(t, err, driver.ErrInvalid)
	assert.ErrorContains(t, err, "call 2 of Fork was not given to Join")
	assert.ErrorIs(t, left.Launch(r.Empty, driver.Cover(1, 1)), driver.ErrClosed)

	_, err = r.dev.Capture(func(s *driver.Stream) error {
		branch := testutil.Must(s.Fork())(t)
		return errors.Join(branch.Updatable(func(s *driver.Stream) error { return s.Launch(r.Empty, driver.Cover(1, 1)) }), r.dev.Close())
	})
	assert.ErrorIs(t, err, driver.ErrClosed)
}

func TestAPanicOnABranchReachesTheStreamThatJoinsIt(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	for _, panicsFirst := range []bool{true, false} {
		branch, called := testutil.Must(r.s.Fork())(t), make(chan struct{})
		release := gputest.Stall(t, branch)
		require.NoError(t, branch.LaunchFunc(func() { panic("on the branch") }))
		require.NoError(t, branch.LaunchFunc(func() { close(called) }))
		if panicsFirst {
			release()
			<-called
		}
		require.NoError(t, r.s.Join(branch))
		release()
		assert.ErrorContains(t, r.s.Wait(t.Context()), "on the branch")
	}
}

func TestTimingAPartOfAGraph(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	start, end := testutil.Must(r.dev.NewEvent(driver.Timing()))(t), testutil.Must(r.dev.NewEvent(driver.Timing()))(t)
	length := time.Millisecond
	g := r.capture(func(s *driver.Stream) error {
		return errors.Join(s.Record(start),
			s.Updatable(func(s *driver.Stream) error { return s.Launch(r.Spin, driver.Cover(1, 1), length) }),
			s.Record(end))
	})
	assert.ErrorContains(t, testutil.ErrOf(end.Since(start)), "until the graph is replayed")
	for _, length = range []time.Duration{2 * time.Millisecond, 20 * time.Millisecond} {
		r.updateAndReplay(g)
		require.NoError(t, end.Wait(t.Context()))
		assert.Greater(t, testutil.Must(end.Since(start))(t), length*9/10)
	}
	require.NoError(t, errors.Join(start.Close(), end.Close()), "the graph keeps them")
	r.replay(g)
}

func TestAGraphWithinAGraph(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	buf, out := r.upload(1), r.upload(0)
	double := func(s *driver.Stream) error { return r.scale(s, buf, 2) }
	inner, changing := r.capture(double), r.updatable(double)
	require.NoError(t, buf.Close())
	outer := r.capture(func(s *driver.Stream) error {
		assert.ErrorIs(t, s.LaunchGraph(changing), driver.ErrCapturing)
		return errors.Join(s.LaunchGraph(inner), s.LaunchGraph(inner))
	})
	require.NoError(t, errors.Join(inner.Close(), changing.Close()))
	live := r.liveBytes()
	r.replay(outer)

	table, c := gputest.Calls(r.dev)
	require.NoError(t, table.MemcpyAsync(c, out.Addr(), buf.Addr(), 4, r.s.Raw()))
	assert.Equal(t, []float32{4}, r.download(out))
	require.NoError(t, outer.Close())
	assert.Equal(t, live/2, r.liveBytes())
}

func TestAnotherLibrarysWorkWithAndWithoutAGraph(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	table, c := gputest.Calls(r.dev)
	buf, value := gputest.Make[uint32](t, r.s, 1), uint32(1)
	fill := func(s *driver.Stream) error {
		return s.Do(func(h cu.Stream) error { return table.MemsetAsync(c, buf.Addr(), value, 4, 1, h) }, buf)
	}
	g := r.updatable(fill)
	assert.Equal(t, []uint32{0}, gputest.Download(t, r.s, buf))
	r.replay(g)
	assert.Equal(t, []uint32{1}, gputest.Download(t, r.s, buf))
	value = 2
	r.updateAndReplay(g)
	assert.Equal(t, []uint32{2}, gputest.Download(t, r.s, buf))
	value = 3
	require.NoError(t, fill(r.s))
	assert.Equal(t, []uint32{3}, gputest.Download(t, r.s, buf))

	mine := errors.New("mine")
	assert.Same(t, mine, r.s.Do(func(cu.Stream) error { return mine }))
	require.NoError(t, buf.Close())
	assert.NotZero(t, r.liveBytes(), "the graph keeps the buffer")
	assert.ErrorIs(t, fill(r.s), driver.ErrClosed)
}
