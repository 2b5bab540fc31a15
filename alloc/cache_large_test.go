package alloc_test

import (
	"errors"
	"math/rand/v2"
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

// oversized returns 3 MiB from the start of a block of 16 MiB, which s's queued work has zeroed.
func oversized(t *testing.T, s *driver.Stream) (alloc.Buffer[byte], *alloc.Cache) {
	t.Helper()
	cache := testutil.Must(alloc.DefaultCache(s.Device()))(t)
	whole := testutil.Must(alloc.Make[byte](s, 16*mib))(t)
	require.NoError(t, whole.Close())
	cache.Contend()
	part := testutil.Must(alloc.Make[byte](s, 3*mib, alloc.Uninitialized()))(t)
	t.Cleanup(func() { assert.NoError(t, part.Close()) })
	require.Equal(t, whole.Addr(), part.Addr())
	require.True(t, cache.HasOversized())
	return part, cache
}

func TestTheEndOfAnOversizedBlockServesOtherStreams(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.Memory(16*mib))
	part, cache := oversized(t, gputest.Stream(t, dev))
	assert.Equal(t, alloc.Stats{Live: 3 * mib, Cached: 13 * mib, Peak: 16 * mib, Allocations: 2, Frees: 1}, cache.Stats())

	rest := testutil.Must(alloc.Make[byte](gputest.Stream(t, dev), 13*mib))(t)
	assert.Equal(t, part.Addr()+3*mib, rest.Addr())
	require.NoError(t, errors.Join(part.Close(), rest.Close(), cache.Trim()))
	assert.Equal(t, alloc.Stats{Peak: 16 * mib, Allocations: 3, Frees: 3}, cache.Stats())
}

func TestTheEndOfAnOversizedBlockStaysBehindEarlierWork(t *testing.T) {
	dev, _ := gputest.Simulated(t)
	s := gputest.Stream(t, dev)
	gputest.Stall(t, s)
	part, _ := oversized(t, s)
	assert.NotEqual(t, part.Addr()+3*mib, gputest.Make[byte](t, gputest.Stream(t, dev), 13*mib).Addr())
}

func TestAnOversizedBlockIsFreedWhole(t *testing.T) {
	for _, elsewhere := range []bool{false, true} {
		dev, _ := gputest.Simulated(t)
		home, last := gputest.Stream(t, dev), gputest.Stream(t, dev)
		if !elsewhere {
			last = home
		}
		part, cache := oversized(t, home)
		require.NoError(t, errors.Join(last.Use(part), part.Close()))
		assert.False(t, cache.HasOversized())
		assert.Equal(t, part.Addr(), gputest.Make[byte](t, last, 16*mib).Addr())
	}
}

func TestOversizedBlocksNeverOverlap(t *testing.T) {
	dev := cudatest.Simulated(t)
	cache := testutil.Must(alloc.NewCache(dev, new(fakeResource)))(t)
	streams := []*driver.Stream{gputest.Stream(t, dev), gputest.Stream(t, dev), gputest.Stream(t, dev)}
	var mu sync.Mutex
	live := map[alloc.Buffer[byte]]bool{}
	var wg sync.WaitGroup
	for g := range 6 {
		wg.Go(func() {
			r := rand.New(rand.NewPCG(uint64(g), 3))
			for range 500 {
				cache.Contend()
				buf, err := alloc.Make[byte](streams[g%len(streams)], mib+1+r.IntN(20*mib), alloc.From(cache), alloc.Uninitialized())
				mu.Lock()
				for other := range live {
					assert.False(t, overlap(buf.Addr(), buf.Size(), other.Addr(), other.Size()), "two live blocks overlap")
				}
				live[buf] = true
				mu.Unlock()
				if r.IntN(4) == 0 {
					err = errors.Join(err, streams[r.IntN(len(streams))].Use(buf), cache.Trim())
				}
				mu.Lock()
				delete(live, buf)
				mu.Unlock()
				assert.NoError(t, errors.Join(err, buf.Close()))
			}
		})
	}
	wg.Wait()
	require.NoError(t, cache.Trim())
	assert.Zero(t, cache.Stats().Live+cache.Stats().Cached)
}

func TestOutgrownSegmentsMakeWayOnce(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	cache, below := meteredCache(t, dev, supplied(alloc.DeviceMemory))
	for range 3 {
		for _, size := range []int{256, 40 * mib, 50 * mib, 60 * mib} {
			require.NoError(t, uninitialized(t, s, size, alloc.From(cache)).Close())
		}
	}
	assert.Equal(t, alloc.Stats{Live: 62 * mib, Peak: 62 * mib, Allocations: 4, Frees: 2}, below.Stats())
}

func TestOutgrownSegmentsStayIfFreeingCouldStall(t *testing.T) {
	dev, _ := gputest.Simulated(t)
	s := gputest.Stream(t, dev)
	for _, upstream := range []alloc.Resource{stacked(supplied(alloc.PinnedMemory))(t, dev), new(fakeResource)} {
		cache := testutil.Must(alloc.NewCache(dev, upstream))(t)
		for _, size := range []int{34 * mib, 36 * mib} {
			require.NoError(t, uninitialized(t, s, size, alloc.From(cache)).Close())
		}
		assert.EqualValues(t, 70*mib, cache.Stats().Cached)
	}
}
