package alloc_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestAClosedPoolGivesBackItsMemoryAndIsDestroyedOnlyWithTheDevice(t *testing.T) {
	dev, sim := gputest.Simulated(t)
	free := func() int64 {
		n, _, err := dev.MemoryInfo()
		assert.NoError(t, err)
		return n
	}
	before := free()
	for _, busy := range []bool{false, false, true} {
		s, pool := gputest.Stream(t, dev), testutil.Must(alloc.NewPool(dev, math.MaxInt64))(t)
		buf := testutil.Must(alloc.Make[byte](s, 4<<20, alloc.From(pool)))(t)
		if busy {
			release := gputest.Stall(t, s)
			require.NoError(t, s.Use(buf))
			require.NoError(t, buf.Close())
			require.NoError(t, pool.Close()) // would fail the test if it waited
			assert.Less(t, free(), before)
			release()
			assert.Eventually(t, func() bool { return free() == before }, time.Minute, time.Millisecond)
		} else {
			require.NoError(t, buf.Close())
			require.NoError(t, s.Wait(t.Context()))
			require.NoError(t, pool.Close())
			assert.Equal(t, before, free())
		}
	}
	assert.Equal(t, 1, sim.Calls("cuMemPoolCreate"))
	assert.Zero(t, sim.Calls("cuMemPoolDestroy"))
	require.NoError(t, dev.Close())
	assert.Equal(t, 1, sim.Calls("cuMemPoolDestroy"))
}

// Only destroying it makes the driver count the frees of a closed stream as finished.
func TestAStreamThatFreedPoolMemoryIsNotReused(t *testing.T) {
	dev, sim := gputest.Simulated(t)
	s, pool := gputest.Stream(t, dev), testutil.Must(alloc.NewPool(dev, math.MaxInt64))(t)
	require.NoError(t, testutil.Must(alloc.Make[byte](s, 1, alloc.From(pool)))(t).Close())
	require.NoError(t, s.Close())
	assert.Eventually(t, func() bool { return sim.Calls("cuStreamDestroy") == 1 }, time.Minute, time.Millisecond)
}
