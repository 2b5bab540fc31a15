package driver_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/blas"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// graphRig is a device with a stream and the test kernels.
type graphRig struct {
	gputest.Kernels
	t   *testing.T
	dev *driver.Device
	s   *driver.Stream
}

func newGraphRig(t *testing.T, dev *driver.Device) *graphRig {
	return &graphRig{gputest.Load(t, dev), t, dev, gputest.Stream(t, dev)}
}

func (r *graphRig) scale(s *driver.Stream, buf alloc.Buffer[float32], by float32) error {
	return s.Launch(r.Scale, driver.Cover(buf.Len(), 32), buf, by, int64(buf.Len()))
}

func (r *graphRig) upload(x ...float32) alloc.Buffer[float32] { return gputest.Upload(r.t, r.s, x) }

func (r *graphRig) download(buf alloc.Buffer[float32]) []float32 {
	return gputest.Download(r.t, r.s, buf)
}

func (r *graphRig) capture(fn func(*driver.Stream) error) *driver.Graph {
	r.t.Helper()
	return testutil.Must(r.dev.Capture(fn))(r.t)
}

// updatable captures a graph that has fn as its only, updatable, work.
func (r *graphRig) updatable(fn func(*driver.Stream) error) *driver.Graph {
	r.t.Helper()
	return r.capture(func(s *driver.Stream) error { return s.Updatable(fn) })
}

func (r *graphRig) replay(g *driver.Graph) {
	r.t.Helper()
	require.NoError(r.t, r.s.LaunchGraph(g))
}

func (r *graphRig) updateAndReplay(g *driver.Graph) {
	r.t.Helper()
	require.NoError(r.t, g.Update())
	r.replay(g)
}

func (r *graphRig) liveBytes() int64 {
	return testutil.Must(alloc.DefaultCache(r.dev))(r.t).Stats().Live
}

func TestQueuedReplaysKeepTheirArguments(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	buf, by := r.upload(1), float32(2)
	step := func(s *driver.Stream) error {
		return errors.Join(
			r.scale(s, buf, -1),
			s.Updatable(func(s *driver.Stream) error { return r.scale(s, buf, by) }))
	}
	g := r.capture(step)

	release := gputest.Stall(t, r.s)
	r.replay(g)
	for _, by = range []float32{3, 5, 7} {
		r.updateAndReplay(g)
	}
	by = 11
	r.replay(g) // without an update
	release()
	assert.Equal(t, []float32{-2 * 3 * 5 * 7 * 7}, r.download(buf))

	require.NoError(t, step(r.s), "the same function works without a graph")
	assert.Equal(t, []float32{2 * 3 * 5 * 7 * 7 * 11}, r.download(buf))
}

func TestUpdateChangesTheShapeAndTheKernel(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	out := gputest.Make[uint32](t, r.s, 7)
	config := driver.LaunchConfig{Block: driver.Dim{X: 1}} // launches nothing
	launch := func(s *driver.Stream) error { return s.Launch(r.Shape, config, out) }
	g := r.updatable(func(s *driver.Stream) error { return launch(s) })
	replayed := func() []uint32 {
		require.NoError(t, async.Fill(t.Context(), r.s, out, 0))
		r.replay(g)
		return gputest.Download(t, r.s, out)
	}
	assert.Equal(t, make([]uint32, 7), replayed())

	config = driver.LaunchConfig{Grid: driver.Dim{X: 2, Y: 3}, Block: driver.Dim{X: 4, Z: 5}, SharedMemory: 64 << 10}
	require.NoError(t, g.Update())
	assert.Equal(t, []uint32{2, 3, 1, 4, 1, 5, 64 << 10}, replayed())

	config.Grid.X = 0
	require.NoError(t, g.Update())
	assert.Equal(t, make([]uint32, 7), replayed())

	launch = func(s *driver.Stream) error {
		return errors.Join(s.Use(out), s.Launch(r.Store, driver.Cover(1, 1), uint8(1), gputest.Job{Offset: 8, To: out.Addr()}))
	}
	require.NoError(t, g.Update())
	assert.EqualValues(t, 9, replayed()[0])
}

func TestUpdateExchangesTheBuffersThatTheGraphKeeps(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	first, second := r.upload(1), r.upload(10)
	target := first
	g := r.updatable(func(s *driver.Stream) error { return r.scale(s, target, 2) })
	live := r.liveBytes()

	require.NoError(t, first.Close())
	r.updateAndReplay(g) // the function may still name it
	assert.Equal(t, live, r.liveBytes())
	assert.ErrorIs(t, first.Err(), driver.ErrClosed, "for everybody else it stays closed")

	target = second
	r.updateAndReplay(g)
	assert.Equal(t, live/2, r.liveBytes())
	assert.Equal(t, []float32{20}, r.download(second))

	target = first
	assert.ErrorIs(t, g.Update(), driver.ErrClosed)
	require.NoError(t, second.Close())
	r.replay(g)
	assert.Equal(t, live/2, r.liveBytes())
	require.NoError(t, g.Close())
	assert.Zero(t, r.liveBytes())
}

func TestUpdateCapturesOtherWorkAgain(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	state, history, position := r.upload(1), r.upload(0, 0, 0, 0), 0
	g := r.capture(func(s *driver.Stream) error {
		latest, err := alloc.Make[float32](s, 1, alloc.Temporary())
		if err != nil {
			return err
		}
		defer latest.Close()
		return errors.Join(r.scale(s, state, 2), async.Copy(t.Context(), s, latest, state),
			s.Updatable(func(s *driver.Stream) error {
				return errors.Join(
					r.scale(s, latest, float32(position+1)),
					async.Copy(t.Context(), s, history.Slice(position, position+1), latest))
			}))
	})
	for position = range 4 {
		r.updateAndReplay(g)
	}
	assert.Equal(t, []float32{2, 8, 24, 64}, r.download(history))
}

func TestARefusedUpdateSaysWhyAndChangesNothing(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	buf, other, mine := r.upload(1), r.upload(1), errors.New("mine")
	triple := func(s *driver.Stream) error { return r.scale(s, buf, 3) }
	copyOut := func(s *driver.Stream) error { return async.Copy(t.Context(), s, other, buf) }
	var by float32
	var launches, copies func(*driver.Stream) error
	reset := func() { by, launches, copies = 2, triple, copyOut }
	reset()
	g := r.capture(func(s *driver.Stream) error {
		return errors.Join(
			s.Updatable(func(s *driver.Stream) error { return r.scale(s, buf, by) }),
			s.Updatable(func(s *driver.Stream) error { return launches(s) }),
			s.Updatable(func(s *driver.Stream) error { return copies(s) }))
	})
	unchanged := func(what string) {
		require.NoError(t, async.Upload(t.Context(), r.s, buf, []float32{1}))
		r.replay(g)
		assert.Equal(t, []float32{6}, r.download(other), what)
	}

	for _, c := range []struct {
		replaces *func(*driver.Stream) error
		fn       func(*driver.Stream) error
		want     string
	}{
		{&launches, func(*driver.Stream) error { return nil }, `function 2: it launched 1 kernels ["scale"], and now launches 0`},
		{&launches, func(s *driver.Stream) error { return errors.Join(triple(s), triple(s)) }, `now launches 2 ["scale" "scale"]`},
		{&launches, copyOut, `it only launched kernels, and now also queues "copy`},
		{&launches, func(s *driver.Stream) error { s.Raw(); return triple(s) }, "work for another library"},
		{&launches, func(s *driver.Stream) error {
			return s.Launch(r.Empty, driver.LaunchConfig{Grid: driver.Dim{X: 1}, Block: driver.Dim{X: 1}, Cooperative: true})
		}, "Cooperative of empty was false, and is now true"},
		{&launches, func(s *driver.Stream) error { return s.Launch(r.Scale, driver.Cover(1, 1), buf, 2.0, int64(1)) }, "argument 2"},
		{&copies, func(s *driver.Stream) error { return errors.Join(copyOut(s), copyOut(s)) }, "function 3: it queued 1 operations"},
		{&copies, triple, `now queues ["launch scale"], which differ in their kinds of work`}, // only the driver notices
	} {
		by, *c.replaces = 5, c.fn
		err := g.Update()
		assert.ErrorIs(t, err, driver.ErrInvalid, c.want)
		assert.ErrorContains(t, err, c.want)
		unchanged(c.want)
		reset()
	}

	by, launches = 5, func(s *driver.Stream) error { return errors.Join(triple(s), mine) }
	assert.ErrorIs(t, g.Update(), mine)
	launches = func(s *driver.Stream) error { panic(triple(s)) }
	assert.Panics(t, func() { _ = g.Update() })
	unchanged("after a panic")

	launches = triple
	require.NoError(t, g.Update())
	r.replay(g)
	assert.Equal(t, []float32{6 * 5 * 3}, r.download(other))

	fixed := r.capture(triple)
	assert.ErrorContains(t, fixed.Update(), "no call of Stream.Updatable")
}

func TestAnUpdateThatTheDriverRefusesIsUndone(t *testing.T) {
	dev, simulator := gputest.Simulated(t)
	r := newGraphRig(t, dev)
	buf, by := r.upload(1), float32(2)
	twice := func(s *driver.Stream) error { return errors.Join(r.scale(s, buf, by), r.scale(s, buf, by)) }
	g := r.capture(func(s *driver.Stream) error { return errors.Join(s.Updatable(twice), s.Updatable(twice)) })
	by = 3
	for nth := 1; nth <= 4; nth++ {
		stop := testutil.Must(simulator.Fail("cuGraphExecKernelNodeSetParams", nth, cu.ErrorInvalidValue))(t)
		assert.ErrorIs(t, g.Update(), cu.ErrorInvalidValue)
		stop()
		r.replay(g)
	}
	assert.Equal(t, []float32{1 << 16}, r.download(buf))
}

func TestUpdateCallsTheDriverOnlyForWhatChanged(t *testing.T) {
	dev, simulator := gputest.Simulated(t)
	r := newGraphRig(t, dev)
	buf, by := r.upload(1), float32(2)
	g := r.updatable(func(s *driver.Stream) error { return errors.Join(r.scale(s, buf, 2), r.scale(s, buf, by)) })
	require.NoError(t, r.s.Wait(t.Context()))
	before := simulator.Calls(cudatest.AnyCall)
	require.NoError(t, g.Update())
	assert.Equal(t, before, simulator.Calls(cudatest.AnyCall))
	by = 3
	require.NoError(t, g.Update())
	assert.Equal(t, before+1, simulator.Calls(cudatest.AnyCall))
}

func TestUpdateAllocatesNothing(t *testing.T) {
	if testutil.RaceEnabled() {
		t.Skip("the race detector empties sync.Pools at random")
	}
	dev := gputest.Device(t)
	r := newGraphRig(t, dev)
	buffers, by := []alloc.Buffer[float32]{r.upload(1), r.upload(1)}, 0
	g := r.updatable(func(s *driver.Stream) error { return r.scale(s, buffers[by%2], float32(by)) })
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		if !dev.Simulated() { // the simulator allocates when it is called
			by++
		}
		if err := g.Update(); err != nil {
			t.Error(err)
		}
	}))
}

func TestCaptureRefusesAFunctionWhoseVariablesItChanges(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	a, b, closed := r.upload(1), r.upload(1), r.upload(1)
	require.NoError(t, closed.Close())
	var target alloc.Buffer[float32]
	var by float32
	for want, change := range map[string]func(){
		"another argument 1": func() { target = b },
		"another argument 2": func() { by++ },
		"another buffer":     func() { target = closed },
	} {
		target = a
		_, err := r.dev.Capture(func(s *driver.Stream) error {
			defer change()
			return s.Updatable(func(s *driver.Stream) error { return r.scale(s, target, by) })
		})
		assert.ErrorIs(t, err, driver.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
	require.NoError(t, errors.Join(a.Close(), b.Close()))
	assert.Zero(t, r.liveBytes(), "a failed capture keeps nothing")
}

func TestCaptureRefusesACopyWhoseVariablesItChanges(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	a, b, c := r.upload(1), r.upload(2), r.upload(3)
	var dst, src alloc.Buffer[float32]
	var by float32
	copyIt := func(s *driver.Stream) error { return async.Copy(t.Context(), s, dst, src) }
	viaTemporary := func(s *driver.Stream) error {
		tmp, err := alloc.Make[float32](s, 1)
		if err != nil {
			return err
		}
		return errors.Join(async.Copy(t.Context(), s, tmp, src), r.scale(s, tmp, by), async.Copy(t.Context(), s, dst, tmp), tmp.Close())
	}
	capture := func(fn func(*driver.Stream) error, change func()) (*driver.Graph, error) {
		dst, src, by = a, b, 5
		return r.dev.Capture(func(s *driver.Stream) error {
			defer change()
			return s.Updatable(fn)
		})
	}
	for i, test := range []struct {
		fn     func(*driver.Stream) error
		change func()
		want   string
	}{
		{copyIt, func() { dst = c }, "another buffer"},
		{copyIt, func() { dst, src = src, dst }, "another buffer"},
		{viaTemporary, func() { src = c }, "another buffer"},
		{func(s *driver.Stream) error { return errors.Join(copyIt(s), r.scale(s, dst, by)) }, func() { by++ }, "another argument 2"},
	} {
		_, err := capture(test.fn, test.change)
		assert.ErrorIs(t, err, driver.ErrInvalid, i)
		assert.ErrorContains(t, err, test.want, i)
	}

	g := testutil.Must(capture(viaTemporary, func() { assert.NoError(t, b.Close()) }))(t)
	r.updateAndReplay(g)
	assert.Equal(t, []float32{10}, r.download(a))
	require.NoError(t, errors.Join(g.Close(), a.Close(), c.Close()))
	assert.Zero(t, r.liveBytes())
}

func TestUpdatableRefusesWorkOnAnotherStream(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	buf := r.upload(1)
	const nothing, some = "queued nothing on the stream that it was given", "queues work on a stream that it was not given"
	for _, c := range []struct {
		want string
		fn   func(capturing, given *driver.Stream) error
	}{
		{nothing, func(_, _ *driver.Stream) error { return r.scale(r.s, buf, 2) }},
		{nothing, func(capturing, _ *driver.Stream) error { return r.scale(capturing, buf, 3) }},
		{nothing, func(_, given *driver.Stream) error {
			return given.Updatable(func(*driver.Stream) error { return r.scale(r.s, buf, 5) })
		}},
		{some, func(capturing, given *driver.Stream) error {
			return errors.Join(r.scale(given, buf, 7), r.scale(capturing, buf, 7))
		}},
	} {
		_, err := r.dev.Capture(func(capturing *driver.Stream) error {
			return capturing.Updatable(func(given *driver.Stream) error { return c.fn(capturing, given) })
		})
		assert.ErrorIs(t, err, driver.ErrInvalid)
		assert.ErrorContains(t, err, c.want)
	}
	assert.Equal(t, []float32{2 * 5}, r.download(buf), "what went to a running stream ran once")
	require.NoError(t, buf.Close())
	assert.Zero(t, r.liveBytes())
}

func TestUpdatableTakesWorkOfZeroLength(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	none := r.upload(1).Slice(0, 0)
	for _, fn := range []func(*driver.Stream) error{
		func(s *driver.Stream) error { return r.scale(s, none, 2) },
		func(s *driver.Stream) error { return async.Copy(t.Context(), s, none, none) },
		func(s *driver.Stream) error { return async.Fill(t.Context(), s, none, 1) },
		func(s *driver.Stream) error {
			m := blas.MatrixOf(none, 0, 0)
			return blas.Mul(s, m, m, m)
		},
	} {
		r.updateAndReplay(r.updatable(fn))
	}
	require.NoError(t, r.s.Wait(t.Context()))
}

// Each replay multiplies by n and then by 1/n, so it must see one update whole.
func TestUpdatesAndReplaysFromManyGoroutines(t *testing.T) {
	r := newGraphRig(t, gputest.Device(t))
	buf, by := r.upload(1), float32(2)
	capturing := true
	g := r.capture(func(s *driver.Stream) error {
		return errors.Join(
			s.Updatable(func(s *driver.Stream) error {
				if !capturing {
					by = 6 - by
				}
				return r.scale(s, buf, by)
			}),
			s.Updatable(func(s *driver.Stream) error { return r.scale(s, buf, 1/by) }))
	})
	capturing = false
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 50 {
				assert.NoError(t, errors.Join(g.Update(), r.s.LaunchGraph(g)))
			}
		})
	}
	wg.Wait()
	assert.Equal(t, []float32{1}, r.download(buf))
}
