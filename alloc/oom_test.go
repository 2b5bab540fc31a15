package alloc_test

import (
	"context"
	"errors"
	"os"
	"sync"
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

func TestNoFalseOutOfMemoryUnderContention(t *testing.T) {
	dev := gputest.Device(t)
	cache, _ := meteredCache(t, dev, supplied(alloc.DeviceMemory), limitedTo(10*mib))
	var clients sync.WaitGroup
	for range 8 { // together they never hold more than 8 MiB
		clients.Go(func() {
			for range 100 {
				s, err := dev.NewStream()
				if !assert.NoError(t, err) {
					return
				}
				buf, err := alloc.Make[byte](s, mib, alloc.From(cache), alloc.Uninitialized())
				if !assert.NoError(t, err) {
					return
				}
				assert.NoError(t, errors.Join(s.LaunchFunc(func() {}), s.Use(buf), buf.Close(), s.Close()))
			}
		})
	}
	clients.Wait()
}

func TestSmallRequestsDoNotStarveALargeOne(t *testing.T) {
	dev := gputest.Device(t)
	cache, _ := meteredCache(t, dev, supplied(alloc.DeviceMemory), limitedTo(24*mib))
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for range 2 {
		clients.Go(func() {
			for ctx.Err() == nil {
				s, err := dev.NewStream()
				if !assert.NoError(t, err) {
					return
				}
				buf, err := alloc.Make[byte](s, 2*mib, alloc.From(cache), alloc.Uninitialized())
				if !assert.NoError(t, err) {
					return
				}
				assert.NoError(t, errors.Join(s.LaunchFunc(func() {}), s.Use(buf), buf.Close(), s.Close()))
			}
		})
	}
	s := gputest.Stream(t, dev)
	for range 20 {
		time.Sleep(2 * time.Millisecond)
		require.NoError(t, uninitialized(t, s, 8*mib, alloc.From(cache)).Close())
	}
}

func TestExhaustionDoesNotWaitForAStalledStream(t *testing.T) {
	dev, _ := gputest.Simulated(t, cudatest.Memory(8*mib))
	stalled, slow, s := gputest.Stream(t, dev), gputest.Stream(t, dev), gputest.Stream(t, dev)
	gputest.Stall(t, stalled)
	release := gputest.Stall(t, slow)
	for _, busy := range []*driver.Stream{stalled, slow} {
		buf := uninitialized(t, busy, 4*mib)
		require.NoError(t, errors.Join(busy.Use(buf), buf.Close()))
	}
	assert.ErrorIs(t, testutil.ErrOf(alloc.MakeContext[byte](gputest.Soon(t), s, 4*mib)), context.DeadlineExceeded)
	context.AfterFunc(gputest.Soon(t), release)
	keep(alloc.MakeContext[byte](patient(t), s, 4*mib, alloc.Uninitialized()))(t)
}

// userResource is a resource as a user might write it, with one lock round both methods.
type userResource struct {
	mu       sync.Mutex
	upstream alloc.Resource
	before   func(method string)
}

func (r *userResource) Allocate(s *driver.Stream, size int) (alloc.Block, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.before != nil {
		r.before("Allocate")
	}
	return r.upstream.Allocate(s, size)
}

func (r *userResource) Free(b alloc.Block, after alloc.Fence) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.before != nil {
		r.before("Free")
	}
	return r.upstream.Free(b, after)
}

func byUser(_ *driver.Device, r alloc.Resource) (alloc.Resource, error) {
	return &userResource{upstream: r}, nil
}

func TestEveryAllocationTakesIdleMemoryFromEveryCache(t *testing.T) {
	device := supplied(alloc.DeviceMemory)
	stacks := map[string][]layer{
		"default": {byDefault}, "cache": {device, cached}, "pool": {pooled}, "cache on cache": {byDefault, cached},
		"cache on pool": {pooled, cached}, "cache on debug": {device, debugged, cached}, "cache on user's": {device, byUser, cached},
	}
	takers := map[string]func(*testing.T, *driver.Device, *driver.Stream) (alloc.Buffer[byte], error){
		"New": func(_ *testing.T, dev *driver.Device, _ *driver.Stream) (alloc.Buffer[byte], error) {
			return alloc.New[byte](dev, alloc.DeviceMemory, 6*mib)
		},
		"Make": func(_ *testing.T, _ *driver.Device, s *driver.Stream) (alloc.Buffer[byte], error) {
			return alloc.Make[byte](s, 6*mib, alloc.Uninitialized())
		},
	}
	for name, layers := range stacks {
		takers[name] = func(t *testing.T, dev *driver.Device, s *driver.Stream) (alloc.Buffer[byte], error) {
			return alloc.Make[byte](s, 6*mib, alloc.From(stacked(layers...)(t, dev)), alloc.Uninitialized())
		}
	}
	for holder, layers := range stacks {
		for taker, take := range takers {
			t.Run(taker+" from "+holder, func(t *testing.T) {
				dev := cudatest.Simulated(t, cudatest.Memory(10*mib))
				other := reopen(t, dev)
				s := gputest.Stream(t, other)
				buf := uninitialized(t, s, 6*mib, alloc.From(stacked(layers...)(t, other)))
				require.NoError(t, errors.Join(s.LaunchFunc(func() {}), s.Use(buf), buf.Close()))
				keep(take(t, dev, gputest.Stream(t, dev)))(t)
			})
		}
	}
}

func TestAllocateTakesIdleMemoryFromACache(t *testing.T) {
	for _, bottom := range []layer{supplied(alloc.DeviceMemory), pooled} {
		dev := cudatest.Simulated(t, cudatest.Memory(8*mib))
		s, r := gputest.Stream(t, dev), stacked(bottom)(t, dev)
		require.NoError(t, uninitialized(t, s, 6*mib).Close())
		assert.NoError(t, r.Free(testutil.Must(r.Allocate(s, 6*mib))(t), alloc.FenceOn(s)))
	}
}

func TestIdlePoolMemoryIsNotKeptBehindLaterWork(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.Memory(8*mib))
	s := gputest.Stream(t, dev)
	buf := uninitialized(t, s, 6*mib, alloc.From(stacked(pooled)(t, dev)))
	require.NoError(t, s.Wait(t.Context()))
	gputest.Stall(t, s)
	require.NoError(t, buf.Close())
	keep(alloc.MakeContext[byte](patient(t), gputest.Stream(t, dev), 6*mib, alloc.Uninitialized()))(t)
}

// The driver waits for every running kernel before it refuses an allocation.
func TestHopelessRequestDoesNotReachTheDriver(t *testing.T) {
	dev, sim := gputest.Simulated(t, cudatest.Memory(64*mib))
	s := gputest.Stream(t, dev)
	defer uninitialized(t, s, 30*mib).Close()
	attempts := func() int {
		return sim.Calls("cuMemAlloc") + sim.Calls("cuMemCreate") + sim.Calls("cuMemAllocFromPoolAsync")
	}
	before := attempts()
	for _, size := range []int{40 * mib, 100 * mib} {
		assert.ErrorIs(t, testutil.ErrOf(alloc.Make[byte](s, size)), driver.ErrOutOfMemory)
		assert.ErrorIs(t, testutil.ErrOf(alloc.New[byte](dev, alloc.DeviceMemory, size)), driver.ErrOutOfMemory)
		assert.ErrorIs(t, testutil.ErrOf(alloc.Make[byte](s, size, alloc.From(stacked(pooled)(t, dev)))), driver.ErrOutOfMemory)
	}
	assert.Equal(t, before, attempts())
}

func TestRefusalDoesNotWaitForOtherWork(t *testing.T) {
	dev := cudatest.GPU(t)
	s := gputest.Stream(t, dev)
	_, total, err := dev.MemoryInfo()
	require.NoError(t, err)
	ctx := patient(t)
	context.AfterFunc(ctx, gputest.Stall(t, gputest.Stream(t, dev)))
	for name, r := range map[string]alloc.Resource{"cache": stacked(byDefault)(t, dev), "pool": stacked(pooled)(t, dev)} {
		start := time.Now()
		// The context itself takes more than this leaves.
		assert.ErrorIs(t, testutil.ErrOf(alloc.Make[byte](s, int(total-2*mib), alloc.From(r))), driver.ErrOutOfMemory, name)
		t.Log(name, time.Since(start))
	}
	assert.NoError(t, ctx.Err())
}

func TestAnotherLibrarysIdlePoolMakesRoom(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.Memory(8*mib))
	s := gputest.Stream(t, dev)
	table, c := gputest.Calls(dev)
	pool := testutil.Must(table.DeviceGetMemPool(0))(t)
	theirs := testutil.Must(table.MemAllocFromPoolAsync(c, 6*mib, pool, s.Raw()))(t)
	require.NoError(t, errors.Join(table.MemFreeAsync(c, theirs, s.Raw()), s.Wait(t.Context())))
	assert.NoError(t, uninitialized(t, s, 6*mib).Close())
}

func TestReclaimingDoesNotReenterAUsersResource(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.Memory(8*mib))
	s, user := gputest.Stream(t, dev), stacked(supplied(alloc.DeviceMemory), byUser)(t, dev)
	cache := testutil.Must(alloc.NewCache(dev, user))(t)
	for _, r := range []alloc.Resource{cache, user} {
		require.NoError(t, uninitialized(t, s, 4*mib, alloc.From(cache)).Close())
		require.NoError(t, testutil.Must(alloc.MakeContext[byte](patient(t), s, 6*mib, alloc.From(r), alloc.Uninitialized()))(t).Close())
		require.NoError(t, cache.Trim())
	}
}

func TestLimitsRefusalLeavesOtherCachesAlone(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	require.NoError(t, uninitialized(t, s, 2*mib).Close())
	from := alloc.From(stacked(supplied(alloc.DeviceMemory), limitedTo(mib), cached)(t, dev))
	assert.ErrorIs(t, testutil.ErrOf(alloc.Make[byte](s, 2*mib, from)), driver.ErrOutOfMemory)
	assert.EqualValues(t, 2*mib, testutil.Must(alloc.DefaultCache(dev))(t).Stats().Cached)
}

// callsThatNeedMemory makes, on a device with an idle cache, the calls other than
// allocations for which the driver needs GPU memory.
func callsThatNeedMemory(t *testing.T, dev *driver.Device, s *driver.Stream, buf alloc.Buffer[float32]) error {
	kernels := gputest.Load(t, dev)
	launch := func(s *driver.Stream) error {
		return s.Launch(kernels.Scale, driver.Cover(buf.Len(), 128), buf, float32(2), int64(buf.Len()))
	}
	_, streamErr := dev.NewStream(driver.Priority(-1))
	_, eventErr := dev.NewEvent()
	graph, graphErr := dev.Capture(launch)
	if graphErr == nil {
		graphErr = errors.Join(s.LaunchGraph(graph), graph.Close())
	}
	var parts []alloc.Buffer[float32]
	var rows [][]float32
	for i := range 8 { // enough for the copy kernel
		parts, rows = append(parts, buf.Slice(10*i, 10*i+5)), append(rows, make([]float32, 5))
	}
	return errors.Join(streamErr, eventErr, graphErr, launch(s), async.UploadBatch(t.Context(), s, parts, rows), s.Wait(t.Context()))
}

func TestEveryCallTakesIdleMemoryFromACache(t *testing.T) {
	for call, count := range map[string]int{
		"cuModuleLoadData": 2, "cuModuleGetFunction": 1, "cuStreamCreate": 2, "cuGraphInstantiate": 1,
		"cuGraphLaunch": 1, "cuLaunchKernel": 2, "cuMemHostAlloc": 1,
	} {
		for nth := 1; nth <= count; nth++ {
			dev, sim := gputest.Simulated(t)
			s := gputest.Stream(t, dev)
			buf := gputest.Make[float32](t, s, 100)
			require.NoError(t, errors.Join(s.Wait(t.Context()), uninitialized(t, s, 8*mib).Close()))

			stop := testutil.Must(sim.Fail(call, nth, cu.ErrorOutOfMemory))(t)
			assert.NoError(t, callsThatNeedMemory(t, dev, s, buf), "%s %d", call, nth)
			assert.Equal(t, call, stop())
			assert.Less(t, testutil.Must(alloc.DefaultCache(dev))(t).Stats().Cached, int64(2*mib), call)
		}
	}
}

func TestOutOfMemoryIsNotRetriedIfNothingWasReleased(t *testing.T) {
	dev, sim := gputest.Simulated(t)
	defer testutil.Must(sim.Fail("cuStreamCreate", 1, cu.ErrorOutOfMemory))(t)()
	assert.ErrorIs(t, testutil.ErrOf(dev.NewStream()), driver.ErrOutOfMemory)
}

// This takes all of a real GPU's memory, so it runs only when asked to.
func TestFullIdleCacheFailsNoCall(t *testing.T) {
	if os.Getenv("PURECUDA_TEST_FILL_GPU") == "" {
		t.Skip("set PURECUDA_TEST_FILL_GPU=1 to run it")
	}
	dev := cudatest.GPU(t)
	s := gputest.Stream(t, dev)
	buf := gputest.Make[float32](t, s, 100)
	fill := func() {
		var all []alloc.Buffer[byte]
		for size := 1 << 30; size >= mib; {
			if b, err := alloc.Make[byte](s, size, alloc.Uninitialized()); err == nil {
				all = append(all, b)
			} else {
				size /= 8
			}
		}
		for _, b := range all {
			require.NoError(t, b.Close())
		}
	}
	fill()
	assert.NoError(t, callsThatNeedMemory(t, dev, s, buf))

	// Each of these needs an event of its own for its wait.
	streams := make([]*driver.Stream, 3000)
	for i := range streams {
		streams[i] = gputest.Stream(t, dev)
	}
	fill()
	for _, s := range streams {
		require.NoError(t, errors.Join(async.Fill(t.Context(), s, buf, 1), s.Wait(t.Context())))
	}
	for range 100_000 {
		require.NoError(t, testutil.ErrOf(dev.NewEvent()))
	}
	t.Logf("after the events: %+v", testutil.Must(alloc.DefaultCache(dev))(t).Stats())
}
