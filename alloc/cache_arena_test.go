package alloc_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

const mib = 1 << 20

func uninitialized(t testing.TB, s *driver.Stream, size int, options ...alloc.MakeOption) alloc.Buffer[uint32] {
	t.Helper()
	return testutil.Must(alloc.Make[uint32](s, size/4, append(options, alloc.Uninitialized())...))(t)
}

// needArena skips the test unless the caches of dev can have an arena.
func needArena(t *testing.T, dev *driver.Device) {
	t.Helper()
	table, _ := gputest.Calls(dev)
	supported, _ := table.DeviceGetAttribute(0, cu.DeviceAttributeVirtualMemoryManagementSupported)
	if supported == 0 || testutil.Must(table.DeviceGetCount())(t) > 1 {
		t.Skip("an arena needs a lone GPU with virtual memory management")
	}
}

func TestLargeBlockJoinsFreeMemoryToNew(t *testing.T) {
	dev := cudatest.Device(t, withPaint()...)
	needArena(t, dev)
	p, cache := newPainters(t, dev, 1)[0], testutil.Must(alloc.DefaultCache(dev))(t)
	before := cache.Stats().Peak

	first := uninitialized(t, p.s, 34*mib)
	require.NoError(t, p.paint(first.Slice(0, 100), 1))
	require.NoError(t, first.Close())
	second := uninitialized(t, p.s, 40*mib)
	assert.Equal(t, first.Addr(), second.Addr())
	assert.EqualValues(t, 40*mib, cache.Stats().Peak-before)

	seam := second.Slice(33*mib/4, 35*mib/4)
	require.NoError(t, p.paint(seam, 7))
	require.NoError(t, p.verify(seam, 7))
	assert.Zero(t, p.mistakes(t))
	assert.Equal(t, slices.Repeat([]uint32{7}, seam.Len()), gputest.Download(t, p.s, seam))

	require.NoError(t, second.Close())
	zeroed := gputest.Make[uint32](t, p.s, 40*mib/4)
	require.NoError(t, p.verify(zeroed.Slice(33*mib/4, 35*mib/4), 0))
	assert.Zero(t, p.mistakes(t))
}

func TestArenaIsTrimmedAroundLiveBlocksAndRefilled(t *testing.T) {
	dev := cudatest.Device(t, withPaint()...)
	needArena(t, dev)
	p := newPainters(t, dev, 1)[0]
	cache := testutil.Must(alloc.NewCache(dev, testutil.Must(alloc.NewSupplier(dev, alloc.DeviceMemory))(t)))(t)
	from := alloc.From(cache)

	low, high := uninitialized(t, p.s, 384*mib, from), uninitialized(t, p.s, 40*mib, from)
	require.NoError(t, low.Close())
	small := uninitialized(t, p.s, 2*mib, from)
	require.NoError(t, p.paint(small, 5))
	require.NoError(t, cache.Trim())
	assert.EqualValues(t, 126*mib, cache.Stats().Cached, "a small block keeps one chunk, and no more")

	again := uninitialized(t, p.s, 200*mib, from)
	assert.Equal(t, low.Addr()+2*mib, again.Addr())
	assert.Zero(t, cache.Stats().Cached)
	require.NoError(t, p.paint(again.Slice(125*mib/4, 127*mib/4), 6))
	require.NoError(t, cache.Close())
	require.NoError(t, p.verify(small, 5))
	assert.Zero(t, p.mistakes(t))

	for _, b := range []alloc.Buffer[uint32]{small, high, again} {
		require.NoError(t, b.Close())
	}
	assert.Equal(t, alloc.Stats{Peak: 424 * mib, Allocations: 4, Frees: 4}, cache.Stats())
}

func TestGrowingDoesNotWaitForRunningWork(t *testing.T) {
	dev := gputest.Device(t)
	s, spin := gputest.Stream(t, dev), gputest.Load(t, dev).Spin
	if dev.Simulated() {
		gputest.Stall(t, s)
	} else {
		require.NoError(t, s.Launch(spin, driver.Cover(1, 1), int64(time.Second)))
	}
	running := alloc.FenceOn(s)
	for _, size := range []int{256, 8 * mib, 40 * mib, 140 * mib} {
		defer uninitialized(t, s, size).Close()
		assert.False(t, running.Poll(), "after %d bytes", size)
	}
}

func TestPeersReachLargeBlocks(t *testing.T) {
	dev := cudatest.Simulated(t, withPaint(cudatest.Devices(2))...)
	peer := testutil.Must(cudatest.SimulatorOf(dev).Open(1))(t)
	t.Cleanup(func() { assert.NoError(t, peer.Close()) })
	buf := uninitialized(t, gputest.Stream(t, dev), 40*mib)
	defer buf.Close()

	require.NoError(t, peer.EnablePeerAccess(dev))
	p := newPainters(t, peer, 1)[0]
	require.NoError(t, p.paint(buf.Slice(0, 100), 3))
	require.NoError(t, p.verify(buf.Slice(0, 100), 3))
	assert.Zero(t, p.mistakes(t))
}

func TestLargeBlocksAreNotMappedBesideAnotherGPU(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.Devices(2), cudatest.NoPeerAccess())
	require.NoError(t, uninitialized(t, gputest.Stream(t, dev), 40*mib).Close())
	assert.Zero(t, cudatest.SimulatorOf(dev).Calls("cuMemMap"))
}

func TestArenaSurvivesEachFailure(t *testing.T) {
	needArena(t, cudatest.Simulated(t))
	failEachCall(t, stacked(byDefault), 34*mib, alloc.Uninitialized())
}

func TestArenaKeepsNothingOfAFailedRequest(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.Memory(200*mib))
	needArena(t, dev)
	s := gputest.Stream(t, dev)
	require.NoError(t, uninitialized(t, s, 40*mib).Close())
	var shortage *alloc.OutOfMemoryError
	require.ErrorAs(t, testutil.ErrOf(alloc.Make[byte](s, 210*mib)), &shortage)
	assert.Equal(t, alloc.OutOfMemoryError{Requested: 210 * mib, Free: 200 * mib}, *shortage)
	assert.NoError(t, uninitialized(t, s, 200*mib).Close())
}
