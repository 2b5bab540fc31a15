package alloc_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/sim"
	"github.com/purecuda/purecuda/internal/testutil"
)

// These tests are for hardware that only the simulator stands in for.

// simulate opens the first GPU of a simulator with settings that cudatest does not offer.
func simulate(t *testing.T, config sim.Config) *driver.Device {
	s := testutil.Must(sim.New(config))(t)
	dev := bridge.PublicDevice(testutil.Must(core.Open(s, 0))(t))
	t.Cleanup(func() {
		assert.NoError(t, dev.Close())
		assert.Empty(t, s.Violations())
	})
	return dev
}

func TestIntegratedGPUAllocatesBeyondItsFreeMemory(t *testing.T) {
	dev, simulator := gputest.Simulated(t, cudatest.Memory(256*mib), cudatest.Attribute(cu.DeviceAttributeIntegrated, 1))
	s := gputest.Stream(t, dev)
	free, _, err := dev.MemoryInfo()
	require.NoError(t, err)
	require.Less(t, free, int64(64*mib))

	require.NoError(t, uninitialized(t, s, 1000).Close())
	defer uninitialized(t, s, 64*mib).Close()
	assert.Positive(t, simulator.Calls("cuMemCreate"), "the arena grew")
	assert.EqualValues(t, 2*mib, testutil.Must(alloc.DefaultCache(dev))(t).Stats().Cached, "nothing was trimmed")
	for _, size := range []int{200 * mib, 300 * mib} {
		assert.ErrorIs(t, testutil.ErrOf(alloc.Make[byte](s, size)), driver.ErrOutOfMemory)
	}
}

func TestBatchedWorkStartsWithoutAWait(t *testing.T) {
	dev := simulate(t, sim.Config{BatchesWork: true})
	ran := make(chan struct{})
	require.NoError(t, gputest.Stream(t, dev).LaunchFunc(func() { close(ran) }))
	select {
	case <-ran:
	case <-time.After(5 * time.Second):
		t.Error("the host function did not run")
	}
	graph := testutil.Must(dev.Capture(func(s *driver.Stream) error { return s.LaunchFunc(func() {}) }))(t)
	require.NoError(t, graph.Close())

	needSharing(t)
	event := testutil.Must(dev.NewEvent(driver.Interprocess()))(t)
	theirs := testutil.Must(cudatest.Simulated(t).OpenEvent(testutil.Must(event.Export())(t)))(t)
	require.NoError(t, gputest.Stream(t, dev).Record(event))
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	assert.NoError(t, theirs.Wait(ctx))
}

func TestMIGComputeInstancesShare(t *testing.T) {
	needSharing(t)
	ours, theirs := simulate(t, sim.Config{MIGInstance: 1}), simulate(t, sim.Config{MIGInstance: 2})
	info, whole := testutil.Must(ours.Info())(t), testutil.Must(cudatest.Simulated(t).Info())(t)
	assert.Regexp(t, "^MIG-", info.UUID.String())
	assert.Regexp(t, "^GPU-", whole.UUID.String())
	assert.True(t, info.Matches(info.UUID.String()))
	assert.True(t, info.Matches(whole.UUID.String()))
	assert.False(t, info.Matches(testutil.Must(theirs.Info())(t).UUID.String()))

	for _, r := range []recipe{byHandle, byFile} {
		buf, data := keep(r.new(ours, 100))(t), gputest.Floats(1, 100)
		require.NoError(t, async.Upload(t.Context(), async.Blocking(gputest.Stream(t, ours)), buf, data))
		opened := keep(exportAndOpener(t, buf)(theirs))(t)
		assert.Equal(t, data, gputest.Download(t, gputest.Stream(t, theirs), opened))
	}
	event := testutil.Must(ours.NewEvent(driver.Interprocess()))(t)
	assert.NoError(t, testutil.ErrOf(theirs.OpenEvent(testutil.Must(event.Export())(t))))
}

func TestExternalDeviceErrorIsStickyOnlyIfTheDriverSaysSo(t *testing.T) {
	dev, simulator := gputest.Simulated(t)
	defer testutil.Must(simulator.Fail("cuMemHostRegister", 1, cu.ErrorExternalDevice))(t)()
	assert.ErrorIs(t, testutil.ErrOf(alloc.Register(dev, make([]byte, 100))), cu.ErrorExternalDevice)
	require.NoError(t, dev.Health())
	require.NoError(t, testutil.Must(alloc.Register(dev, make([]byte, 100)))(t).Close())

	s := gputest.Stream(t, dev)
	require.NoError(t, simulator.Fault(0, cu.ErrorExternalDevice))
	assert.ErrorIs(t, dev.Health(), cu.ErrorExternalDevice)
	before := simulator.Calls(cudatest.AnyCall)
	assert.ErrorIs(t, s.LaunchFunc(func() {}), cu.ErrorExternalDevice)
	assert.Equal(t, before, simulator.Calls(cudatest.AnyCall), "the fault is remembered")
}

func TestPeerAccessDoesNotCoverBorrowedVirtualMemory(t *testing.T) {
	needSharing(t)
	dev, peer := twoGPUs(t)
	require.NoError(t, peer.EnablePeerAccess(dev))
	home, s := gputest.Stream(t, dev), gputest.Stream(t, peer)
	borrow := func(owner floatBuffer) floatBuffer {
		require.NoError(t, home.Wait(t.Context()))
		return keep(alloc.Borrow[float32](dev, owner.Addr(), owner.Len()))(t)
	}
	fromPool := keep(alloc.Make[float32](home, 100, alloc.From(stacked(pooled)(t, dev))))(t)
	for _, owner := range []floatBuffer{fromPool, keep(byFile.new(dev, 100))(t)} {
		assert.ErrorContains(t, launchDouble(t, s, borrow(owner)), "has not mapped for GPU 1")
	}
	for _, owner := range []floatBuffer{gputest.Make[float32](t, home, 100), keep(byFile.new(dev, 100, alloc.Peers(peer)))(t)} {
		buf := borrow(owner)
		checkUsable(t, s, buf, buf)
	}
}

func TestOpenedHandleIsMappedForOneGPU(t *testing.T) {
	needSharing(t)
	h := testutil.Must(keep(byHandle.new(cudatest.Simulated(t), 100))(t).Export())(t)
	dev, peer := twoGPUs(t)
	require.NoError(t, peer.EnablePeerAccess(dev))
	s, opened := gputest.Stream(t, peer), keep(alloc.Open[float32](dev, h))(t)
	assert.ErrorIs(t, launchDouble(t, s, opened), driver.ErrInvalid)
	assert.ErrorContains(t, testutil.ErrOf(alloc.Open[float32](dev, h, alloc.Peers(peer))), "RawHandle")

	onPeer := keep(alloc.Open[float32](peer, alloc.RawHandle(h.Raw())))(t)
	checkUsable(t, s, onPeer.Slice(0, 100), opened)
}
