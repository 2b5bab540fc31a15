package kerneltest

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
	"github.com/purecuda/purecuda/kernel"
)

var oneThread = driver.Cover(1, 1)

func TestPanicEndsOneThreadAndIsReportedOnce(t *testing.T) {
	in, indices, config := random[int32](100, 0, 1000), random[int](128, 0, 100), driver.Cover(128, 64)
	indices[70] = 100
	want := make([]int32, 128)
	for i, index := range indices {
		if i != 70 {
			want[i] = in[index] + int32(64-i/64)<<16
		}
	}
	line := lineOf(t, "launchers.go", "// gather's load")
	text := fmt.Sprintf("launchers.go:%d: index out of range [100] with length 100 (kernel gather, block (1, 0, 0), thread (6, 0, 0))", line)

	native := make([]int32, 128)
	assert.EqualError(t, runGather(config, native, in, indices), "cuda: run gather: "+text)
	assert.Equal(t, want, native)

	s := newStream(t)
	out, onIn, onIndices := gputest.Make[int32](t, s, 128), gputest.Upload(t, s, in), gputest.Upload(t, s, indices)
	require.NoError(t, launchGather(s, config, out, onIn, onIndices))
	assert.EqualError(t, s.Wait(t.Context()), "cuda: wait for stream: "+text)
	assert.NoError(t, s.Wait(t.Context()))
	assert.Equal(t, want, gputest.Download(t, s, out))

	require.NoError(t, launchGather(s, config, out, onIn, onIndices))
	assert.EqualError(t, async.Download(t.Context(), s, native, out), "cuda: download: "+text)
	assert.NoError(t, s.Device().Health())
}

func TestPanicsReadTheSameEverywhere(t *testing.T) {
	s := newStream(t)
	x := gputest.Make[float32](t, s, 8)
	for how, c := range []struct {
		n       int
		message string
	}{
		{0, "panic: out of {luck}"},
		{0, "integer divide by zero"},
		{2, "panic: a 128-bit load or store is not aligned to 16 bytes"},
		{9, "slice bounds out of range [9:8]"},
	} {
		want := kernel.PanicError{Kernel: "misbehave", File: "launchers.go", Line: lineOf(t, "launchers.go", fmt.Sprint("// misbehave ", how)), Message: c.message}
		assert.Equal(t, want, asPanic(t, runMisbehave(oneThread, make([]float32, 8), how, c.n)))
		require.NoError(t, launchMisbehave(s, oneThread, x, how, c.n))
		assert.Equal(t, want, asPanic(t, s.Wait(t.Context())))
	}

	require.NoError(t, launchMisbehave(s, driver.Cover(2048, 256), x, 0, 0))
	assert.Equal(t, "panic: out of {luck}", asPanic(t, s.Wait(t.Context())).Message, "with every thread panicking")
}

func TestNothingIsWrittenOutsideTheSlice(t *testing.T) {
	s := newStream(t)
	whole := gputest.Make[int32](t, s, 12)
	for _, i := range []int{-1, 4, 1 << 30} {
		require.NoError(t, launchPoke(s, oneThread, whole.Slice(4, 8), i))
		assert.Contains(t, asPanic(t, s.Wait(t.Context())).Message, fmt.Sprintf("index out of range [%d]", i))
	}
	require.NoError(t, launchPoke(s, oneThread, whole.Slice(4, 8), 3))
	assert.Equal(t, []int32{7: 1, 11: 0}, gputest.Download(t, s, whole))
}

func TestFirstPanicIsKeptAndLaterKernelsRun(t *testing.T) {
	s := newStream(t)
	x := gputest.Make[int32](t, s, 1)
	for _, i := range []int{5, 6, 0} {
		require.NoError(t, launchPoke(s, oneThread, x, i))
	}
	assert.Contains(t, asPanic(t, s.Wait(t.Context())).Message, "[5]")
	assert.Equal(t, []int32{1}, gputest.Download(t, s, x))
}

func TestPanicStaysOnItsStream(t *testing.T) {
	dev := newStream(t).Device()
	var wg sync.WaitGroup
	for worker := range 4 {
		s := gputest.Stream(t, dev)
		x := gputest.Make[int32](t, s, 1)
		wg.Go(func() {
			for round := range 10 {
				i := (worker + round) % 2 * (worker + 1)
				assert.NoError(t, launchPoke(s, oneThread, x, i))
				if err := s.Wait(t.Context()); i == 0 {
					assert.NoError(t, err)
				} else {
					assert.ErrorContains(t, err, fmt.Sprintf("[%d]", i))
				}
			}
		})
	}
	wg.Wait()
}

// gatherGraph captures a kernel that panics if the index that it returns is not 0.
func gatherGraph(t *testing.T, s *driver.Stream) (g *driver.Graph, index alloc.Buffer[int]) {
	x, index := gputest.Make[int32](t, s, 1), gputest.Make[int](t, s, 1)
	require.NoError(t, s.Wait(t.Context()))
	return testutil.Must(s.Device().Capture(func(s *driver.Stream) error { return launchGather(s, oneThread, x, x, index) }))(t), index
}

func TestPanicInAGraph(t *testing.T) {
	s := newStream(t)
	other := gputest.Stream(t, s.Device())
	g, index := gatherGraph(t, s) // the kernels are loaded during the capture

	for _, i := range []int{0, 3, 0, 4, 5} {
		for _, on := range []*driver.Stream{s, other} {
			require.NoError(t, async.Upload(t.Context(), on, index, []int{i}))
			require.NoError(t, on.LaunchGraph(g))
			if err := on.Wait(t.Context()); i == 0 {
				assert.NoError(t, err)
			} else {
				assert.Equal(t, fmt.Sprintf("index out of range [%d] with length 1", i), asPanic(t, err).Message)
			}
		}
	}

	// Neither stream's wait takes the other's panic away, and nor does closing the graph.
	require.NoError(t, s.LaunchGraph(g))
	require.NoError(t, other.LaunchGraph(g))
	require.NoError(t, g.Close())
	for _, on := range []*driver.Stream{other, s} {
		asPanic(t, on.Wait(t.Context()))
		assert.NoError(t, on.Wait(t.Context()))
	}
}

func TestPanicOfAClosedStreamReachesNoOther(t *testing.T) {
	s := newStream(t)
	x := gputest.Make[int32](t, s, 1)
	g, index := gatherGraph(t, s)
	require.NoError(t, async.Upload(t.Context(), s, index, []int{7}))
	require.NoError(t, s.LaunchGraph(g))
	require.NoError(t, g.Close())

	// Enough streams for the records of the first ones to be used again.
	for i := range 1100 {
		short := gputest.Stream(t, s.Device())
		if i < 20 {
			require.NoError(t, launchPoke(short, oneThread, x, 1))
		} else {
			require.NoError(t, launchPoke(short, driver.Cover(0, 1), x, 0))
			require.NoError(t, short.Wait(t.Context()))
		}
		require.NoError(t, short.Close())
	}
	assert.Contains(t, asPanic(t, s.Wait(t.Context())).Message, "[7]", "the graph's panic outlives its record")

	err := s.Device().Close()
	assertPoked(t, 1, err)
	listed := strings.Count(err.Error(), "no wait reported this panic")
	assert.LessOrEqual(t, listed, 16)
	assert.ErrorContains(t, err, fmt.Sprint("further panics of kernels that no wait reported: ", 20-listed))
}

func TestCloseTellsOfAPanicThatItHadNoRoomFor(t *testing.T) {
	s := newStream(t)
	x := gputest.Make[int32](t, s, 1)
	streams := make([]*driver.Stream, 20)
	for i := range streams {
		streams[i] = gputest.Stream(t, s.Device())
		require.NoError(t, launchPoke(streams[i], oneThread, x, 1))
		mark := testutil.Must(bridge.CoreStream(streams[i]).Checkpoint("test"))(t)
		require.NoError(t, mark.Wait(t.Context()))
		require.Error(t, mark.Panic()) // seen, but not reported
	}
	for _, waited := range streams[:19] {
		assertPoked(t, 1, waited.Wait(t.Context()))
	}
	assert.ErrorContains(t, s.Device().Close(), "further panics of kernels that no wait reported: 1")
}

// assertPoked checks that err is the panic of poke at an index.
func assertPoked(t *testing.T, index int, err error) {
	t.Helper()
	assert.Contains(t, asPanic(t, err).Message, fmt.Sprintf("[%d]", index))
}

func TestPanicEndsOnlyItsOwnMap(t *testing.T) {
	s, data := newStream(t), make([]int32, 64)
	for _, chunkLen := range []int{64, 32, 4} {
		run := func(index func(offset int) int) error {
			return async.Map(t.Context(), s, data, data, func(c async.Chunk[int32, int32]) error {
				return launchPoke(s, oneThread, c.Out, index(c.Offset))
			}, async.ChunkLen(chunkLen))
		}
		good := func(int) int { return 0 }
		assertPoked(t, 99, run(func(offset int) int { return 99 + offset })) // in every chunk
		require.NoError(t, run(good))
		assertPoked(t, 155, run(func(offset int) int { return (offset + chunkLen) / 64 * 155 })) // in the last
		require.NoError(t, run(good))
		require.NoError(t, s.Wait(t.Context()))
	}
}

func TestCompletionTakesAPanicAndKeepsIt(t *testing.T) {
	s := newStream(t)
	x := gputest.Make[int32](t, s, 1)
	p := testutil.Must(async.NewPipeline(s.Device()))(t)
	for name, queue := range map[string]func(i int) (*async.Completion, error){
		"Checkpoint": func(i int) (*async.Completion, error) {
			require.NoError(t, launchPoke(s, oneThread, x, i))
			return async.Checkpoint(s)
		},
		"Then": func(i int) (*async.Completion, error) {
			return p.Then(s, func() error { return launchPoke(s, oneThread, x, i) })
		},
	} {
		bad := testutil.Must(queue(99))(t)
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { assert.ErrorContains(t, bad.Wait(t.Context()), "[99]", name) })
		}
		wg.Wait()
		good := testutil.Must(queue(0))(t)
		assert.NoError(t, good.Wait(t.Context()), name)

		require.NoError(t, launchPoke(s, oneThread, x, 55))
		assertPoked(t, 55, s.Wait(t.Context()))
		assertPoked(t, 99, testutil.ErrOf(bad.Poll()))
		assert.NoError(t, good.Wait(t.Context()), name)
	}
}

// With several completions outstanding, an early one must not take a later one's panic away.
func TestPanicAmongSeveralCompletions(t *testing.T) {
	s := newStream(t)
	x := gputest.Make[int32](t, s, 1)
	poke := func(i int) *async.Completion {
		require.NoError(t, launchPoke(s, oneThread, x, i))
		return testutil.Must(async.Checkpoint(s))(t)
	}
	before, suspect, bad := testutil.Must(async.Checkpoint(s))(t), poke(0), poke(99)
	<-bad.Done()
	assert.NoError(t, before.Wait(t.Context()))
	assertPoked(t, 99, suspect.Wait(t.Context()))

	worse := poke(55)
	<-worse.Done()
	assertPoked(t, 99, bad.Wait(t.Context()))
	good := poke(0)
	assertPoked(t, 55, worse.Wait(t.Context()))
	assert.NoError(t, good.Wait(t.Context()))

	// A panic that has been reported does not hide one that has not.
	bad, suspect = poke(98), poke(0)
	<-suspect.Done()
	assertPoked(t, 98, bad.Wait(t.Context()))
	require.NoError(t, launchPoke(s, oneThread, x, 54))
	assertPoked(t, 54, s.Wait(t.Context()))
	assert.NoError(t, s.Wait(t.Context()))
}

func TestGraphsPanicOnAClosedStreamStaysThere(t *testing.T) {
	s := newStream(t)
	g, index := gatherGraph(t, s)
	short := gputest.Stream(t, s.Device())
	require.NoError(t, async.Upload(t.Context(), short, index, []int{7}))
	require.NoError(t, short.LaunchGraph(g))
	done := testutil.Must(async.Checkpoint(short))(t)
	<-done.Done()
	require.NoError(t, short.Close())

	require.NoError(t, async.Upload(t.Context(), s, index, []int{0}))
	require.NoError(t, s.LaunchGraph(g))
	assert.NoError(t, s.Wait(t.Context()))
	assert.Contains(t, asPanic(t, done.Wait(t.Context())).Message, "[7]")
}

func TestClosingTheDeviceReturnsAPanicThatNoWaitHas(t *testing.T) {
	s := newStream(t)
	dev := s.Device()
	other, x := gputest.Stream(t, dev), gputest.Make[int32](t, s, 1)
	for range 20 { // reported ones take no room
		require.NoError(t, launchPoke(s, oneThread, x, 5))
		assertPoked(t, 5, s.Wait(t.Context()))
	}
	done := testutil.Must(dev.NewEvent())(t)
	require.NoError(t, errors.Join(launchPoke(s, oneThread, x, 9), s.Record(done), other.WaitEvent(done)))
	gputest.Download(t, other, x)
	require.NoError(t, s.Close())

	open := driver.Open
	if dev.Simulated() {
		open = cudatest.SimulatorOf(dev).Open
	}
	assert.NoError(t, testutil.Must(open(testutil.Must(dev.Info())(t).Ordinal))(t).Close(), "another Device of the GPU")
	err := dev.Close()
	p := asPanic(t, err)
	assert.EqualError(t, err, "cuda: close device: no wait reported this panic: "+p.Error())
	assertPoked(t, 9, err)
	assert.NoError(t, dev.Close())
}

func TestClosingTheDeviceHidesNoPanicFromAWaiter(t *testing.T) {
	s := gputest.Stream(t, cudatest.Simulated(t))
	require.NoError(t, launchPoke(s, oneThread, gputest.Make[int32](t, s, 1), 1))
	done := testutil.Must(async.Checkpoint(s))(t)
	asPanic(t, s.Device().Close())
	asPanic(t, done.Wait(t.Context()))
}

func TestSlotDoesNotInheritAPanic(t *testing.T) {
	dev := newStream(t).Device()
	set := testutil.Must(async.NewStreamSet(dev, async.StreamConfig{Strategy: async.PerSlot, Slots: 1}))(t)
	for _, i := range []int{1, 0} {
		slot := testutil.Must(set.Acquire(t.Context()))(t)
		s := testutil.Must(slot.Stream(""))(t)
		require.NoError(t, launchPoke(s, oneThread, gputest.Make[int32](t, s, 1), i))
		if i == 0 {
			assert.NoError(t, slot.Wait(t.Context()))
		}
		slot.Release()
	}
	assertPoked(t, 1, dev.Close())
}

// A wait that ends while a later kernel is still queued must leave the panic for that
// kernel to see, and must not blame the launches after it.
func TestPanicReportedWhileLaterWorkIsQueued(t *testing.T) {
	s := newStream(t)
	x := gputest.Make[int32](t, s, 1)
	require.NoError(t, launchPoke(s, oneThread, x, 1))
	first := testutil.Must(async.Checkpoint(s))(t)
	release := gputest.Stall(t, s)
	require.NoError(t, launchPoke(s, oneThread, x, 2))
	asPanic(t, first.Wait(t.Context()))
	require.NoError(t, launchPoke(s, oneThread, x, 0))
	release()
	asPanic(t, s.Wait(t.Context()))

	require.NoError(t, launchPoke(s, oneThread, x, 0))
	assert.Equal(t, []int32{2}, gputest.Download(t, s, x))
	require.NoError(t, launchPoke(s, oneThread, x, 3))
	assert.Contains(t, asPanic(t, s.Wait(t.Context())).Message, "[3]")
}

func TestPanicOnABranch(t *testing.T) {
	s := newStream(t)
	x := gputest.Make[int32](t, s, 1)
	step := func(s *driver.Stream) error {
		branch, err := s.Fork()
		if err != nil {
			return err
		}
		return errors.Join(launchPoke(branch, oneThread, x, 9), s.Join(branch))
	}
	require.NoError(t, step(s))
	assert.Contains(t, asPanic(t, s.Wait(t.Context())).Message, "[9]")

	inner := testutil.Must(s.Device().Capture(step))(t)
	outer := testutil.Must(s.Device().Capture(func(s *driver.Stream) error { return s.LaunchGraph(inner) }))(t)
	for _, g := range []*driver.Graph{inner, outer} {
		require.NoError(t, s.LaunchGraph(g))
		assert.Contains(t, asPanic(t, s.Wait(t.Context())).Message, "[9]")
		assert.NoError(t, s.Wait(t.Context()))
	}
}

func TestLauncherInAnUpdatableGraph(t *testing.T) {
	s := newStream(t)
	whole := gputest.Make[int32](t, s, 4)
	x, i := whole, 0
	g := testutil.Must(s.Device().Capture(func(s *driver.Stream) error {
		return s.Updatable(func(s *driver.Stream) error { return launchPoke(s, oneThread, x, i) })
	}))(t)
	replay := func(on alloc.Buffer[int32], index int) error {
		x, i = on, index
		require.NoError(t, g.Update())
		require.NoError(t, s.LaunchGraph(g))
		return s.Wait(t.Context())
	}
	assert.NoError(t, replay(whole, 3))
	assert.Contains(t, asPanic(t, replay(whole, 4)).Message, "[4]")
	assert.NoError(t, replay(whole.Slice(1, 3), 1), "through the other entry point")
	assert.Contains(t, asPanic(t, replay(whole, -1)).Message, "[-1]")
	assert.NoError(t, replay(whole, 0))
	assert.Equal(t, []int32{1, 0, 1, 1}, gputest.Download(t, s, whole))

	if !testutil.RaceEnabled() {
		var err error
		assert.Zero(t, testing.AllocsPerRun(50, func() {
			if !s.Device().Simulated() { // the simulator allocates to change a node
				i ^= 1
			}
			err = g.Update()
		}))
		assert.NoError(t, err)
	}
}
