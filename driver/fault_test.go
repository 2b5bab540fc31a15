package driver_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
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
)

// fault queues a kernel that writes to a null pointer, after a pause.
func fault(t *testing.T, s *driver.Stream, k gputest.Kernels, pause time.Duration) {
	require.NoError(t, s.Launch(k.Spin, driver.Cover(1, 1), pause))
	require.NoError(t, s.Launch(k.Scale, driver.Cover(1, 1), cu.DevicePtr(0), float32(1), int64(1)))
}

func TestFaultReachesEveryWaiter(t *testing.T) {
	if !testutil.InOwnProcess(t) {
		return
	}
	dev := gputest.Device(t)
	second, err := driver.OpenIDBeside(dev, "0")
	require.NoError(t, err)
	k, guilty := gputest.Load(t, dev), gputest.Stream(t, dev)
	bystanders := []*driver.Stream{gputest.Stream(t, dev), gputest.Stream(t, second)}
	buf := gputest.Make[byte](t, guilty, 20<<20)
	after, err := dev.NewEvent()
	require.NoError(t, err)
	host := make([]byte, 2*buf.Len())
	require.NoError(t, async.Download(t.Context(), guilty, host[:buf.Len()], buf))
	require.NoError(t, dev.Health())

	fault(t, guilty, k, 200*time.Millisecond)
	require.NoError(t, guilty.Record(after))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	waits := []func() error{
		func() error { return async.Download(ctx, guilty, host[:buf.Len()], buf) },
		func() error { return async.Upload(ctx, guilty, buf, host[buf.Len():]) },
	}
	for _, s := range bystanders {
		require.NoError(t, s.WaitEvent(after))
	}
	for i := range 50 {
		waits = append(waits,
			func() error { return guilty.Wait(ctx) },
			func() error { return after.Wait(ctx) },
			func() error { return bystanders[i%2].Wait(ctx) })
	}
	var wg sync.WaitGroup
	for _, wait := range waits {
		wg.Go(func() { assert.ErrorIs(t, wait(), cu.ErrorIllegalAddress) })
	}
	wg.Wait()

	assert.ErrorIs(t, dev.Health(), cu.ErrorIllegalAddress)
	assert.ErrorContains(t, dev.Health(), "compute-sanitizer")
	assert.Same(t, dev.Health(), second.Health(), "the first error is kept")
	_, err = alloc.Make[byte](bystanders[1], 1)
	assert.ErrorIs(t, err, cu.ErrorIllegalAddress)
	assert.NoError(t, second.Close(), "there is nothing left to release")
}

func TestHealthFindsAFaultThatNobodyWaitedFor(t *testing.T) {
	if !testutil.InOwnProcess(t) {
		return
	}
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	fault(t, s, gputest.Load(t, dev), 0)
	require.Eventually(t, func() bool { return dev.Health() != nil }, 10*time.Second, time.Millisecond)
	assert.ErrorIs(t, s.Wait(t.Context()), cu.ErrorIllegalAddress)
}

func TestAGPUWithNoRoomForAStreamIsHealthy(t *testing.T) {
	dev, sim := gputest.Simulated(t)
	stop := testutil.Must(sim.Fail("cuStreamCreate", 0, cu.ErrorOutOfMemory))(t)
	assert.NoError(t, dev.Health())
	assert.Equal(t, "cuStreamCreate", stop())
}

func TestOrdinaryErrorsAreNotFaults(t *testing.T) {
	dev, sim := gputest.Simulated(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	_, err := sim.Fail("cuLaunchKernel", 1, cu.ErrorLaunchOutOfResources)
	require.NoError(t, err)
	var e *driver.Error
	require.ErrorAs(t, s.Launch(k.Empty, driver.Cover(1, 1)), &e)
	assert.Equal(t, "launch empty", e.Op)
	assert.Equal(t, cu.ErrorLaunchOutOfResources, e.Code)
	assert.NoError(t, dev.Health())
}

func TestNoEventForEachLaunchOrClose(t *testing.T) {
	dev, sim := gputest.Simulated(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	for range 100 {
		buf, err := alloc.Make[float32](s, 10)
		require.NoError(t, err)
		require.NoError(t, s.Launch(k.Scale, driver.Cover(10, 32), buf, float32(1), int64(10)))
		require.NoError(t, buf.Close())
	}
	assert.Zero(t, sim.Calls("cuEventRecord"))
}

func TestShortLivedStreamsLeaveNoEventsBehind(t *testing.T) {
	dev, sim := gputest.Simulated(t)
	var ran atomic.Int32
	for i := range int32(300) {
		s := gputest.Stream(t, dev)
		require.NoError(t, s.LaunchFunc(func() { ran.Add(1) }))
		require.NoError(t, s.Close())
		for ran.Load() < i-4 {
			time.Sleep(10 * time.Microsecond)
		}
	}
	assert.Less(t, sim.Calls("cuEventCreate"), 50)
}

func TestOldDriverLaunchesUnchecked(t *testing.T) {
	dev, _ := gputest.Simulated(t, cudatest.DriverVersion(12, 0), cudatest.ComputeCapability(8, 0))
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	buf := gputest.Upload(t, s, []float32{2})
	require.NoError(t, s.Launch(k.Scale, driver.Cover(1, 1), buf, float32(3), int64(1)))
	assert.Equal(t, []float32{6}, gputest.Download(t, s, buf))

	two := driver.Dim{X: 2}
	assert.ErrorIs(t, s.Launch(k.Empty, driver.LaunchConfig{Grid: two, Block: two, Cluster: two}), errors.ErrUnsupported)
}
