package alloc_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// meteredCache returns a cache, and a meter of what it takes from the driver.
func meteredCache(t *testing.T, dev *driver.Device, layers ...layer) (*alloc.Cache, *alloc.Meter) {
	t.Helper()
	meter := testutil.Must(alloc.NewMeter(stacked(layers...)(t, dev)))(t)
	return testutil.Must(alloc.NewCache(dev, meter))(t), meter
}

func TestHitCallsNoDriverAndAllocatesOnce(t *testing.T) {
	dev, sim := gputest.Simulated(t)
	s := gputest.Stream(t, dev)
	gputest.Stall(t, s)
	first := testutil.Must(alloc.Make[byte](s, 1000))(t)
	require.NoError(t, first.Close())

	before, size := sim.Calls(cudatest.AnyCall), 1000
	assert.LessOrEqual(t, testing.AllocsPerRun(100, func() {
		buf, err := alloc.Make[byte](s, size, alloc.Uninitialized())
		if err != nil || buf.Addr() != first.Addr() || buf.Close() != nil {
			t.Error("the block was not reused on its stream", err)
		}
	}), 1.0)
	assert.Equal(t, before, sim.Calls(cudatest.AnyCall))
}

func TestBusyStreamJoinsAndCutsItsOwnBlocks(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	cache, below := meteredCache(t, dev, supplied(alloc.DeviceMemory))
	gputest.Stall(t, s)
	for _, size := range []int{1000, mib / 2, mib, 2 * mib, 256, 2 * mib} {
		require.NoError(t, testutil.Must(alloc.Make[byte](s, size, alloc.From(cache)))(t).Close())
	}
	assert.EqualValues(t, 2*mib, below.Stats().Peak)
}

func TestStalledStreamKeepsOnlyWhatItUses(t *testing.T) {
	dev, _ := gputest.Simulated(t)
	stalled, other := gputest.Stream(t, dev), gputest.Stream(t, dev)
	gputest.Stall(t, stalled)
	require.NoError(t, testutil.Must(alloc.Make[byte](stalled, 256))(t).Close())
	require.NoError(t, uninitialized(t, stalled, 512).Close())
	gputest.Make[byte](t, other, mib)
	assert.EqualValues(t, 2*mib, testutil.Must(alloc.DefaultCache(dev))(t).Stats().Peak)
}

func TestBlockFreedUnusedStaysBehindEarlierWork(t *testing.T) {
	dev, _ := gputest.Simulated(t)
	cache, s := testutil.Must(alloc.DefaultCache(dev))(t), gputest.Stream(t, dev)
	gputest.Stall(t, s)
	require.NoError(t, testutil.Must(alloc.Make[byte](s, 2*mib))(t).Close())
	b := testutil.Must(cache.Allocate(s, 2*mib))(t)
	require.NoError(t, cache.Free(b, alloc.Fence{}))
	assert.NotEqual(t, b.Addr, gputest.Make[byte](t, gputest.Stream(t, dev), 2*mib).Addr())
}

func TestMissPollsBeforeItGrows(t *testing.T) {
	for _, kind := range []alloc.Kind{alloc.DeviceMemory, alloc.PinnedMemory} {
		dev := gputest.Device(t)
		cache, below := meteredCache(t, dev, supplied(kind))
		table, c := gputest.Calls(dev)
		for request := range 100 { // a server with a stream for each, which it may forget to close
			s := gputest.Stream(t, dev)
			buf := uninitialized(t, s, 2*mib, alloc.From(cache))
			require.NoError(t, errors.Join(s.Use(buf), buf.Close()))
			// The stream finishes, and nobody tells the cache.
			event := testutil.Must(table.EventCreate(c, 0))(t)
			require.NoError(t, table.EventRecord(c, event, s.Raw()))
			if request%2 == 0 {
				require.NoError(t, s.Close())
			}
			for !testutil.Must(table.EventQuery(c, event))(t) {
				runtime.Gosched()
			}
			require.NoError(t, table.EventDestroy(c, event))
		}
		assert.LessOrEqual(t, below.Stats().Peak, int64(20*mib), kind)
	}
}

func TestSmallBlocksStayOutOfHugeSegments(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	cache, below := meteredCache(t, dev, supplied(alloc.DeviceMemory))
	require.NoError(t, uninitialized(t, s, 600*mib, alloc.From(cache)).Close())
	defer uninitialized(t, s, 256, alloc.From(cache)).Close()
	defer uninitialized(t, s, 2*mib, alloc.From(cache)).Close()
	require.NoError(t, cache.Trim())
	assert.EqualValues(t, 4*mib, below.Stats().Live)
}

func TestSmallBlockEntersALargeSegmentRatherThanFail(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.Memory(4*mib))
	s := gputest.Stream(t, dev)
	gputest.Make[byte](t, s, 3*mib)
	gputest.Make[byte](t, s, mib/2)
}

func TestPinnedSegmentsAreCutToMeasure(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	cache, below := meteredCache(t, dev, supplied(alloc.PinnedMemory))
	defer uninitialized(t, s, 66*mib, alloc.From(cache)).Close()
	defer uninitialized(t, s, 9*mib, alloc.From(cache)).Close()
	assert.EqualValues(t, 76*mib, below.Stats().Live)
}

func TestExhaustionWaitsForPendingFreesBeforeItTrims(t *testing.T) {
	dev := gputest.Device(t)
	busy, s := gputest.Stream(t, dev), gputest.Stream(t, dev)
	cache, below := meteredCache(t, dev, supplied(alloc.DeviceMemory), limitedTo(4*mib))
	release := gputest.Stall(t, busy)
	old := testutil.Must(alloc.Make[byte](busy, 4*mib, alloc.From(cache)))(t)
	require.NoError(t, old.Close())

	soon := gputest.Soon(t)
	context.AfterFunc(soon, release)
	buf := uninitialized(t, s, 3*mib, alloc.From(cache))
	defer buf.Close()
	assert.Error(t, soon.Err(), "it did not wait")
	assert.Equal(t, old.Addr(), buf.Addr())
	assert.Zero(t, below.Stats().Frees)
}

func TestCacheFitsALimitThatIsNotRound(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	cache, _ := meteredCache(t, dev, supplied(alloc.DeviceMemory), limitedTo(3*mib))
	require.NoError(t, uninitialized(t, s, 256, alloc.From(cache)).Close())
	defer uninitialized(t, s, 3*mib-1024, alloc.From(cache)).Close()

	err := testutil.ErrOf(alloc.Make[byte](s, 2048, alloc.From(cache)))
	assert.EqualError(t, err, "cuda: make buffer: out of memory: requested 2.0 KiB, with 3.0 MiB live, 0 B cached and 1.0 KiB free under the limit")
	assert.EqualValues(t, 1, cache.Stats().Failures)
}

func TestShortageGivesItsFigures(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.Memory(8*mib))
	s := gputest.Stream(t, dev)
	gputest.Make[byte](t, s, 3*mib)
	err := testutil.ErrOf(alloc.Make[byte](s, 5*mib))
	assert.EqualError(t, err, "cuda: make buffer: out of memory: requested 5.0 MiB, with 3.0 MiB live, 1.0 MiB cached and 4.0 MiB free on the GPU")
	var e *driver.Error
	require.ErrorAs(t, err, &e)
	assert.Equal(t, driver.ErrOutOfMemory, e.Code)
}

func TestRequestBeyondTheGPUIsRefusedAndHarmless(t *testing.T) {
	dev := cudatest.GPU(t)
	s := gputest.Stream(t, dev)
	_, total, err := dev.MemoryInfo()
	require.NoError(t, err)
	for r, size := range map[alloc.Resource]int64{stacked(byDefault)(t, dev): total + mib, stacked(pooled)(t, dev): 8 * total} {
		var shortage *alloc.OutOfMemoryError
		require.ErrorAs(t, testutil.ErrOf(alloc.Make[byte](s, int(size), alloc.From(r))), &shortage)
		assert.Positive(t, shortage.Free)
		assert.Zero(t, shortage.Cached)
		assert.NoError(t, testutil.Must(alloc.Make[byte](s, 64*mib, alloc.From(r)))(t).Close())
	}
}

func TestOtherResourcesTrimTheDefaultCache(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.Memory(8*mib))
	s := gputest.Stream(t, dev)
	require.NoError(t, testutil.Must(alloc.Make[byte](s, 6*mib))(t).Close())
	assert.NoError(t, uninitialized(t, s, 6*mib, alloc.From(stacked(pooled)(t, dev))).Close())
}

func TestClosedCacheOutlastsItsBlocks(t *testing.T) {
	dev := cudatest.Device(t, withPaint()...)
	p := newPainters(t, dev, 1)[0]
	cache, below := meteredCache(t, dev, supplied(alloc.DeviceMemory))
	kept := uninitialized(t, p.s, 1000, alloc.From(cache))
	require.NoError(t, uninitialized(t, p.s, 4*mib, alloc.From(cache)).Close())
	require.NoError(t, errors.Join(cache.Close(), cache.Close()))
	assert.EqualValues(t, 2*mib, below.Stats().Live)
	assert.ErrorIs(t, testutil.ErrOf(cache.Allocate(p.s, 1000)), driver.ErrClosed)

	require.NoError(t, errors.Join(p.paint(kept, 1), p.verify(kept, 1), kept.Close()))
	assert.Zero(t, below.Stats().Live)
	assert.Zero(t, p.mistakes(t))
	assert.ErrorIs(t, testutil.Must(alloc.DefaultCache(dev))(t).Close(), driver.ErrInvalid)
}

func TestManyFreedBlocksJoinUpAgain(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	buffers := make([]alloc.Buffer[uint32], 2*mib/1024)
	for i := range buffers {
		buffers[i] = uninitialized(t, s, 1024)
	}
	for _, b := range buffers {
		require.NoError(t, b.Close())
	}
	gputest.Make[byte](t, s, 2*mib)
	assert.Equal(t, alloc.Stats{Live: 2 * mib, Peak: 2 * mib, Allocations: 2049, Frees: 2048}, testutil.Must(alloc.DefaultCache(dev))(t).Stats())
}

func TestClosingBesideUse(t *testing.T) {
	for _, top := range [][]layer{{supplied(alloc.DeviceMemory), cached}, {supplied(alloc.PinnedMemory), cached}, {pooled}} {
		for round := range 8 {
			dev := gputest.Device(t)
			r := stacked(top...)(t, dev).(interface {
				alloc.Resource
				Trim() error
				Close() error
			})
			var started, ended sync.WaitGroup
			for g := range 4 {
				s := gputest.Stream(t, dev)
				started.Add(1)
				ended.Go(func() {
					var err error
					for i := 0; err == nil; i++ {
						var buf alloc.Buffer[byte]
						buf, err = alloc.Make[byte](s, 1+i%5*300, alloc.From(r))
						assert.NoError(t, buf.Close())
						if g == 0 && err == nil {
							err = r.Trim()
						}
						if i == 0 {
							started.Done()
						}
						runtime.Gosched()
					}
					assert.ErrorIs(t, err, driver.ErrClosed)
				})
			}
			started.Wait()
			if round%2 == 0 {
				assert.NoError(t, r.Close())
			} else {
				assert.NoError(t, dev.Close())
			}
			ended.Wait()
		}
	}
}

func TestPoolFreeBesideDeviceClose(t *testing.T) {
	for range 200 {
		dev := testutil.Must(testutil.Must(cudatest.New())(t).Open(0))(t)
		s, from := gputest.Stream(t, dev), alloc.From(stacked(pooled)(t, dev))
		var wg sync.WaitGroup
		for range 4 {
			buf := uninitialized(t, s, 4, from)
			wg.Go(func() { assert.NoError(t, buf.Close()) })
		}
		runtime.Gosched()
		assert.NoError(t, dev.Close())
		wg.Wait()
	}
}

func TestPoolTrimsAndOutlastsItsBlocks(t *testing.T) {
	dev := gputest.Device(t)
	s, pool := gputest.Stream(t, dev), testutil.Must(alloc.NewPool(dev, 1<<30))(t)
	require.NoError(t, errors.Join(testutil.Must(alloc.Make[byte](s, 4*mib, alloc.From(pool)))(t).Close(), s.Wait(t.Context())))
	assert.GreaterOrEqual(t, pool.Stats().Cached, int64(4*mib), "waiting releases nothing below the threshold")
	require.NoError(t, pool.Trim())
	assert.Zero(t, pool.Stats().Cached)

	require.NoError(t, errors.Join(testutil.Must(alloc.Make[byte](s, 4*mib, alloc.From(pool)))(t).Close(), pool.Trim()))
	assert.Zero(t, pool.Stats().Cached, "with the free still queued")

	kept := testutil.Must(alloc.Make[byte](s, 10, alloc.From(pool)))(t)
	require.NoError(t, errors.Join(pool.Close(), pool.Close()))
	assert.ErrorIs(t, testutil.ErrOf(pool.Allocate(s, 1)), driver.ErrClosed)
	assert.Equal(t, make([]byte, 10), gputest.Download(t, s, kept))
	require.NoError(t, errors.Join(s.Close(), kept.Close()))
}
