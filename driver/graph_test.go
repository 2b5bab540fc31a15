package driver_test

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/gputest"
)

func TestCaptureAndReplay(t *testing.T) {
	dev := gputest.Device(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	buf := gputest.Upload(t, s, []float32{1})
	var calls atomic.Int32
	g, err := dev.Capture(func(s *driver.Stream) error {
		return errors.Join(
			s.Launch(k.Scale, driver.Cover(1, 1), buf, float32(2), int64(1)),
			s.LaunchFunc(func() { calls.Add(1) }))
	})
	require.NoError(t, err)
	assert.Equal(t, []float32{1}, gputest.Download(t, s, buf), "capturing runs nothing")

	require.NoError(t, k.Module.Close(), "the graph keeps it")
	for range 5 {
		require.NoError(t, s.LaunchGraph(g))
	}
	require.NoError(t, g.Close(), "queued replays still run")
	assert.Equal(t, []float32{32}, gputest.Download(t, s, buf))
	assert.EqualValues(t, 5, calls.Load())
}

func TestGraphKeepsItsMemory(t *testing.T) {
	const n = 1000
	dev := gputest.Device(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	before := gputest.Make[float32](t, s, n)
	g, err := dev.Capture(func(s *driver.Stream) error {
		within, err := alloc.Make[float32](s, n)
		return errors.Join(err,
			s.Launch(k.Scale, driver.Cover(n, 256), within, float32(0), int64(n)),
			s.Launch(k.Scale, driver.Cover(n, 256), before, float32(0), int64(n)),
			within.Close(), before.Close())
	})
	require.NoError(t, err)

	// These would take the closed buffers' place, and the graph would zero them.
	want := gputest.Floats(1, n)
	var later []alloc.Buffer[float32]
	for range 4 {
		later = append(later, gputest.Upload(t, s, want))
	}
	require.NoError(t, s.LaunchGraph(g))
	for _, buf := range later {
		assert.Equal(t, want, gputest.Download(t, s, buf))
	}
}

func TestEachReplayZeroesWhatTheCaptureMade(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	var buf alloc.Buffer[int32]
	g, err := dev.Capture(func(s *driver.Stream) error {
		buf = gputest.Make[int32](t, s, 2)
		return nil
	})
	require.NoError(t, err)
	for range 2 {
		require.NoError(t, async.Upload(t.Context(), s, buf, []int32{1, 2}))
		require.NoError(t, s.LaunchGraph(g))
		assert.Equal(t, []int32{0, 0}, gputest.Download(t, s, buf))
	}
}

func TestWhatCannotBeCapturedLeavesTheCaptureValid(t *testing.T) {
	dev := gputest.Device(t)
	other, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	buf := gputest.Upload(t, other, []float32{1})
	e, err := dev.NewEvent()
	require.NoError(t, err)

	var private *driver.Stream
	g, err := dev.Capture(func(s *driver.Stream) error {
		private = s
		for name, err := range map[string]error{
			"Wait": s.Wait(t.Context()), "WaitEvent": s.WaitEvent(e), "Close": s.Close(),
			"Upload":   async.Upload(t.Context(), s, buf, []float32{5}),
			"Download": async.Download(t.Context(), s, []float32{5}, buf),
		} {
			assert.ErrorIs(t, err, driver.ErrCapturing, name)
		}
		// Other streams allocate, transfer, wait and free as usual.
		want := gputest.Floats(1, 1<<20)
		beside := gputest.Upload(t, other, want)
		assert.True(t, slices.Equal(want, gputest.Download(t, other, beside)))
		return errors.Join(beside.Close(), s.Launch(k.Scale, driver.Cover(1, 1), buf, float32(3), int64(1)))
	})
	require.NoError(t, err)
	require.NoError(t, other.LaunchGraph(g))
	assert.Equal(t, []float32{3}, gputest.Download(t, other, buf))
	assert.ErrorIs(t, private.Launch(k.Empty, driver.Cover(1, 1)), driver.ErrClosed)
}

func TestCaptureAlwaysEnds(t *testing.T) {
	dev := gputest.Device(t)
	k := gputest.Load(t, dev)
	mine := errors.New("mine")
	launch := func(s *driver.Stream) { require.NoError(t, s.Launch(k.Empty, driver.Cover(1, 1))) }

	g, err := dev.Capture(func(s *driver.Stream) error { launch(s); return mine })
	assert.Same(t, mine, err)
	assert.Nil(t, g)
	assert.Panics(t, func() { _, _ = dev.Capture(func(s *driver.Stream) error { launch(s); panic(mine) }) })
	_, err = dev.Capture(func(s *driver.Stream) error { launch(s); return dev.Close() })
	assert.ErrorIs(t, err, driver.ErrClosed)
}

func TestForeignCaptureIsNotSpoiled(t *testing.T) {
	dev := gputest.Device(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	table, c := gputest.Calls(dev)
	require.NoError(t, table.StreamBeginCapture(c, s.Raw()))
	require.NoError(t, s.Launch(k.Empty, driver.Cover(1, 1)))
	assert.ErrorIs(t, s.Wait(t.Context()), driver.ErrCapturing)
	assert.ErrorIs(t, s.Close(), driver.ErrCapturing)
	graph, err := table.StreamEndCapture(c, s.Raw())
	require.NoError(t, err)
	assert.NoError(t, s.Wait(t.Context()), "it stayed open, and so can still follow its earlier work")
	assert.NoError(t, table.GraphDestroy(c, graph))
}

func TestForeignCaptureDependsOnNothingOutsideIt(t *testing.T) {
	dev := gputest.Device(t)
	s, other, k := gputest.Stream(t, dev), gputest.Stream(t, dev), gputest.Load(t, dev)
	buf := gputest.Make[float32](t, other, 1) // which nobody has waited for
	table, c := gputest.Calls(dev)

	require.NoError(t, table.StreamBeginCapture(c, s.Raw()))
	assert.NoError(t, s.Launch(k.Scale, driver.Cover(1, 1), buf, float32(3), int64(1)))
	assert.NoError(t, other.Launch(k.Empty, driver.Cover(1, 1)))
	done, err := async.Checkpoint(other)
	assert.NoError(t, err)
	assert.ErrorIs(t, async.After(t.Context(), s, done), driver.ErrCapturing)
	assert.ErrorIs(t, s.LaunchFunc(func() {}), driver.ErrCapturing)
	graph, err := table.StreamEndCapture(c, s.Raw())
	require.NoError(t, err)
	assert.NoError(t, table.GraphDestroy(c, graph))
}

func TestDefaultStreamIsLeftAloneBesideACapture(t *testing.T) {
	dev, simulator := gputest.Simulated(t)
	s, err := dev.BorrowStream(0)
	require.NoError(t, err)
	stop, err := simulator.Fail("cuStreamIsCapturing", 0, cu.ErrorStreamCaptureImplicit)
	require.NoError(t, err)
	defer stop()
	assert.ErrorIs(t, s.Wait(t.Context()), driver.ErrCapturing)
	assert.ErrorIs(t, s.Close(), driver.ErrCapturing)
	assert.Zero(t, simulator.Calls("cuStreamSynchronize"))
}
