package kerneltest

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestParametersOfEveryForm(t *testing.T) {
	weights, first, second := []float32{1, 2, 3, 4, 5, 6}, []float32{10, 20}, []float32{100, 200}
	want, config := []float32{-2 * (6 + 110 - 7 - 1000 + 60000), -2 * (15 + 220 - 7 - 1000 + 60000)}, driver.Cover(4, 4)

	var calls int64
	native, l := make([]float32, 2), layer{weights: matrix[float32]{weights, 2, 3}, biases: [2][]float32{first, second}, calls: &calls}
	l.options.negate, l.options.gain = true, 2
	require.NoError(t, runApply(config, native, l, struct{}{}, -7, -1000, 60000, 0))
	assert.Equal(t, want, native)
	assert.Equal(t, int64(4), calls)

	s := newStream(t)
	out, d := gputest.Make[float32](t, s, 2), deviceLayer{
		weights: deviceMatrixFloat32{gputest.Upload(t, s, weights), 2, 3},
		biases:  [2]alloc.Buffer[float32]{gputest.Upload(t, s, first), gputest.Upload(t, s, second)},
		calls:   gputest.Make[int64](t, s, 1),
		options: l.options,
	}
	require.NoError(t, launchApply(s, config, out, d, struct{}{}, -7, -1000, 60000, 0))
	assert.Equal(t, want, gputest.Download(t, s, out))
	assert.Equal(t, []int64{4}, gputest.Download(t, s, d.calls))

	d.calls = d.calls.Slice(0, 0)
	assert.ErrorContains(t, launchApply(s, config, out, d, struct{}{}, 0, 0, 0, 0), "launch apply: argument config.calls: the buffer is empty")
	d.biases[1] = alloc.Buffer[float32]{}
	assert.ErrorContains(t, launchApply(s, config, out, d, struct{}{}, 0, 0, 0, 0), "argument config.biases[1]: the buffer is nil")
}

func TestIntHas64BitsInBothEntryPoints(t *testing.T) {
	s := newStream(t)
	whole := gputest.Make[int](t, s, 3)
	for _, n := range []int{3, 1 << 30, 1<<30 + 1, -5, math.MaxInt} {
		for _, out := range []alloc.Buffer[int]{whole.Slice(0, 2), whole.Slice(1, 3)} {
			require.NoError(t, LaunchWide(s, driver.Cover(2, 2), out, n))
			assert.Equal(t, []int{n * n, n*n + 1}, gputest.Download(t, s, out))
		}
	}
}

func TestMisuseIsRefused(t *testing.T) {
	s := newStream(t)
	x := gputest.Make[int32](t, s, 32)
	assert.ErrorIs(t, launchSyncWarp(nil, driver.Cover(32, 32), x, x), driver.ErrInvalid)
	assert.ErrorIs(t, launchPoke(s, driver.Cover(1, 2000), x, 0), driver.ErrInvalid)
	assert.ErrorIs(t, loadKernels(nil), driver.ErrInvalid)
	assert.EqualError(t, launchSyncWarp(s, driver.Cover(16, 16), x, x), "cuda: launch syncWarp: the block is 16×1×1, and the kernel declares 32×1×1")
	assert.EqualError(t, runSyncWarp(driver.Cover(16, 16), nil, nil), "cuda: run syncWarp: the block is 16×1×1, and the kernel declares 32×1×1")

	assert.NoError(t, launchPoke(s, driver.Cover(0, 32), x, 99), "an empty grid")
	assert.NoError(t, runPoke(driver.Cover(0, 32), nil, 99))
	assert.NoError(t, s.Wait(t.Context()))

	require.NoError(t, x.Close())
	assert.ErrorIs(t, launchPoke(s, oneThread, x, 0), driver.ErrClosed)
	require.NoError(t, s.Close())
	assert.ErrorIs(t, launchPoke(s, oneThread, x, 0), driver.ErrClosed)
}

func TestKernelForANewerGPUStopsNoOther(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.ComputeCapability(7, 5))
	require.NoError(t, LoadKernels(dev))
	s := gputest.Stream(t, dev)
	x, y := gputest.Make[float32](t, s, 32), gputest.Make[int32](t, s, 1)

	err := launchRelay(s, oneBlock, x, x)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.EqualError(t, err, "cuda: launch relay: the kernel needs compute capability 9.0, and this GPU has 7.5")
	require.NoError(t, launchPoke(s, oneThread, y, 0))
	assert.Equal(t, []int32{1}, gputest.Download(t, s, y))
}

func TestKernelsAreLoadedOnceForEachDevice(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.Devices(2))
	simulator := cudatest.SimulatorOf(dev)
	second := testutil.Must(simulator.Open(1))(t)
	defer second.Close()
	for i, d := range []*driver.Device{dev, second} {
		require.NoError(t, loadKernels(d))
		s := gputest.Stream(t, d)
		x := testutil.Must(alloc.Make[int32](s, 1))(t)
		require.NoError(t, launchPoke(s, oneThread, x, 0))
		require.NoError(t, loadKernels(d))
		assert.Equal(t, (i+1)*3, simulator.Calls("cuModuleLoadData"), "there is PTX for sm_70, sm_80 and sm_90")
		require.NoError(t, x.Close())
	}
}

func TestLaunchAllocatesNothing(t *testing.T) {
	if testutil.RaceEnabled() {
		t.Skip("sync.Pool drops things under the race detector")
	}
	dev := cudatest.Device(t)
	config := oneThread
	if dev.Simulated() {
		config.Grid.X = 0 // the simulator itself allocates to run a kernel
	}
	s := gputest.Stream(t, dev)
	x := gputest.Make[float32](t, s, 1000)
	d := deviceLayer{weights: deviceMatrixFloat32{x, 300, 3}, biases: [2]alloc.Buffer[float32]{x, x}, calls: gputest.Make[int64](t, s, 1)}
	var err error
	assert.Zero(t, testing.AllocsPerRun(200, func() { err = launchApply(s, config, x, d, struct{}{}, 1, 1000, 1000, 0.5) }))
	assert.NoError(t, err)
	assert.NoError(t, s.Wait(t.Context()))
}

func BenchmarkLauncher(b *testing.B) {
	s := gputest.Stream(b, cudatest.GPU(b))
	x := gputest.Make[int32](b, s, 1)
	require.NoError(b, loadKernels(s.Device()))
	b.ReportAllocs()
	for b.Loop() {
		if err := launchPoke(s, oneThread, x, 0); err != nil {
			b.Fatal(err)
		}
	}
	require.NoError(b, s.Wait(b.Context()))
}

// BenchmarkEveryThreadPanics times the worst mistake: 16 million threads that all fail.
func BenchmarkEveryThreadPanics(b *testing.B) {
	s := gputest.Stream(b, cudatest.GPU(b))
	x := gputest.Make[float32](b, s, 1)
	require.NoError(b, loadKernels(s.Device()))
	for b.Loop() {
		require.NoError(b, launchMisbehave(s, driver.Cover(16<<20, 256), x, 0, 0))
		require.ErrorContains(b, s.Wait(b.Context()), "out of {luck}")
	}
}
