package alloc_test

import (
	"context"
	"errors"
	"runtime"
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
	"github.com/purecuda/purecuda/internal/sim"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestMakeContextGivesAZeroedBufferThatOutlivesTheContext(t *testing.T) {
	for _, sub := range subjects() {
		dev := gputest.Device(t)
		s, from := gputest.Stream(t, dev), alloc.From(sub.build(t, dev))
		for range 2 { // a miss and a hit
			ctx, cancel := context.WithCancel(t.Context())
			buf := testutil.Must(alloc.MakeContext[byte](ctx, s, 100, from))(t)
			cancel()
			assert.Equal(t, make([]byte, 100), gputest.Download(t, s, buf), sub.name)
			require.NoError(t, errors.Join(async.Fill(t.Context(), s, buf, 7), s.Wait(t.Context()), buf.Close()))
			assert.ErrorIs(t, testutil.ErrOf(alloc.MakeContext[byte](ctx, s, 100, from)), context.Canceled)
		}
		if r, ok := sub.build(t, dev).(*alloc.Cache); ok {
			assert.Zero(t, r.Stats().Failures, sub.name)
		}
	}
}

func TestMakeContextArgumentsAreChecked(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	var none context.Context
	for _, err := range []error{
		testutil.ErrOf(alloc.MakeContext[byte](none, s, 1)),
		testutil.ErrOf(alloc.MakeContext[byte](t.Context(), nil, 1)),
		testutil.ErrOf(alloc.MakeContext[byte](t.Context(), s, -1)),
		testutil.ErrOf(alloc.MakeContext[string](t.Context(), s, 1)),
		testutil.ErrOf(alloc.MakeContext[byte](t.Context(), s, 1, alloc.From(nil))),
	} {
		assert.ErrorIs(t, err, driver.ErrInvalid)
	}
	assert.Zero(t, keep(alloc.MakeContext[byte](t.Context(), s, 0))(t).Len())
}

func TestMakeContextLeavesASlowResourceAndFreesItsLateBlock(t *testing.T) {
	dev := gputest.Device(t)
	meter := testutil.Must(alloc.NewMeter(stacked(byDefault)(t, dev)))(t)
	ctx, cancel := context.WithCancel(t.Context())
	proceed := make(chan struct{})
	slow := &userResource{upstream: meter, before: func(string) { cancel(); <-proceed }}
	assert.ErrorIs(t, testutil.ErrOf(alloc.MakeContext[byte](ctx, gputest.Stream(t, dev), 100, alloc.From(slow))), context.Canceled)
	close(proceed)
	assert.Eventually(t, func() bool { return meter.Stats().Frees == 1 }, 10*time.Second, time.Millisecond)
}

func TestDebugNamesTheCallerOfMakeContext(t *testing.T) {
	dev := gputest.Device(t)
	debug := testutil.Must(alloc.NewDebug(stacked(byDefault)(t, dev)))(t)
	defer testutil.Must(alloc.MakeContext[byte](t.Context(), gputest.Stream(t, dev), 100, alloc.From(debug)))(t).Close()
	assert.ErrorContains(t, debug.Leaks(), t.Name())
}

// embedding overrides one method of the resource that it embeds.
type embedding struct {
	*alloc.Cache
	calls int
}

func (e *embedding) Allocate(s *driver.Stream, size int) (alloc.Block, error) {
	e.calls++
	return e.Cache.Allocate(s, size)
}

func TestMakeContextCallsAnOverridingAllocate(t *testing.T) {
	dev := gputest.Device(t)
	r := &embedding{Cache: testutil.Must(alloc.DefaultCache(dev))(t)}
	keep(alloc.MakeContext[byte](t.Context(), gputest.Stream(t, dev), 100, alloc.From(r)))(t)
	assert.Equal(t, 1, r.calls)
}

var abruptExits = map[string]func(){"panic": func() { panic("a user's bug") }, "Goexit": runtime.Goexit}

// returns reports whether fn returns, and does not panic or call runtime.Goexit.
func returns(fn func()) (returned bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { _ = recover() }()
		fn()
		returned = true
	}()
	<-done
	return returned
}

// exitOnce has the next call of a method of r end abruptly.
func exitOnce(r *userResource, method string, exit func()) {
	r.before = func(called string) {
		if called == method {
			r.before = nil
			exit()
		}
	}
}

func TestResourcesSurviveAnUpstreamThatPanics(t *testing.T) {
	for how, exit := range abruptExits {
		for name, top := range map[string]layer{"cache": cached, "limit": limitedTo(2 * mib), "budget": budgeted(2 * mib), "debug": debugged} {
			t.Run(how+" under "+name, func(t *testing.T) {
				dev := gputest.Device(t)
				s, user := gputest.Stream(t, dev), &userResource{upstream: stacked(byDefault)(t, dev)}
				from := alloc.From(testutil.Must(top(dev, user))(t))
				exitOnce(user, "Allocate", exit)
				assert.False(t, returns(func() { _, _ = alloc.Make[byte](s, 2*mib, from) }))
				exitOnce(user, "Allocate", exit)
				assert.False(t, returns(func() { _, _ = alloc.MakeContext[byte](patient(t), s, 2*mib, from) }))

				buf := uninitialized(t, s, 2*mib, from)
				exitOnce(user, "Free", exit)
				assert.Equal(t, name == "cache", returns(func() { _ = buf.Close() }))
				user.before = nil
				require.NoError(t, uninitialized(t, s, 2*mib, from).Close())
			})
		}
	}
}

func TestTrimGoesOnAfterAPanic(t *testing.T) {
	for _, exit := range abruptExits {
		dev := gputest.Device(t)
		s, user := gputest.Stream(t, dev), &userResource{upstream: stacked(byDefault)(t, dev)}
		cache := testutil.Must(alloc.NewCache(dev, user))(t)
		a, b := uninitialized(t, s, 2*mib, alloc.From(cache)), uninitialized(t, s, 2*mib, alloc.From(cache))
		require.NoError(t, errors.Join(a.Close(), b.Close()))
		exitOnce(user, "Free", exit)
		assert.False(t, returns(func() { _ = cache.Trim() }))
		require.NoError(t, cache.Trim())
		assert.Zero(t, cache.Stats().Cached)
	}
}

func TestDeviceClosesThoughAFreePanics(t *testing.T) {
	for how, exit := range abruptExits {
		for _, withCache := range []bool{false, true} {
			dev := testutil.Must(testutil.Must(cudatest.New())(t).Open(0))(t)
			user := &userResource{upstream: stacked(supplied(alloc.DeviceMemory))(t, dev)}
			var r alloc.Resource = user
			if withCache {
				r = testutil.Must(alloc.NewCache(dev, user))(t)
			}
			uninitialized(t, gputest.Stream(t, dev), 100, alloc.From(r))
			exitOnce(user, "Free", exit)
			assert.ErrorContains(t, dev.Close(), how)
			assert.Zero(t, liveObjects(dev))
		}
	}
}

func TestFreeingDeviceMemoryDoesNotStall(t *testing.T) {
	dev := gputest.Device(t)
	s, supplier := gputest.Stream(t, dev), stacked(supplied(alloc.DeviceMemory))(t, dev)
	cache := testutil.Must(alloc.DefaultCache(dev))(t)
	buffers := []alloc.Buffer[uint32]{
		testutil.Must(alloc.New[uint32](dev, alloc.DeviceMemory, 100))(t),
		uninitialized(t, s, 100, alloc.From(supplier)), uninitialized(t, s, 100), uninitialized(t, s, 64*mib),
	}
	if runtime.GOOS == "linux" {
		buffers = append(buffers,
			testutil.Must(alloc.New[uint32](dev, alloc.DeviceMemory, 100, alloc.ShareByHandle()))(t),
			testutil.Must(alloc.New[uint32](dev, alloc.DeviceMemory, 100, alloc.ShareByFile()))(t))
	}
	// On a GPU, a call that waits for all work would wait for this.
	ctx := patient(t)
	context.AfterFunc(ctx, gputest.Stall(t, gputest.Stream(t, dev)))
	for _, buf := range buffers {
		require.NoError(t, buf.Close())
	}
	require.NoError(t, cache.Trim())
	assert.NoError(t, ctx.Err())
	assert.Zero(t, cache.Stats().Cached)
	if sim := cudatest.SimulatorOf(dev); sim != nil {
		assert.Zero(t, sim.Calls("cuMemFree"))
	}
}

func TestFreeingWithoutTheStreamOrderedAllocator(t *testing.T) {
	dev, sim := gputest.Simulated(t, cudatest.Attribute(cu.DeviceAttributeMemoryPoolsSupported, 0))
	require.NoError(t, testutil.Must(alloc.New[byte](dev, alloc.DeviceMemory, 100))(t).Close())
	assert.Equal(t, []int{1, 0}, []int{sim.Calls("cuMemFree"), sim.Calls("cuMemFreeAsync")})
}

func TestDisabledCacheAllocatesEachBlockExactly(t *testing.T) {
	t.Setenv("PURECUDA_NO_CACHE", "1")
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	cache := testutil.Must(alloc.DefaultCache(dev))(t)
	table, c := gputest.Calls(dev)
	for _, size := range []int{1, 1000, 1000, 40*mib + 1} {
		buf := testutil.Must(alloc.Make[byte](s, size))(t)
		base, length, err := table.MemGetAddressRange(c, buf.Addr())
		require.NoError(t, err)
		assert.Equal(t, buf.Addr(), base)
		assert.Equal(t, size, length)
		require.NoError(t, errors.Join(s.Wait(t.Context()), buf.Close()))
		assert.Zero(t, cache.Stats().Cached)
	}

	release := gputest.Stall(t, s)
	first := testutil.Must(alloc.Make[byte](s, 1000))(t)
	require.NoError(t, first.Close()) // which does not wait
	assert.NotEqual(t, first.Addr(), gputest.Make[byte](t, s, 1000).Addr())
	release()

	t.Setenv("PURECUDA_NO_CACHE", "please")
	assert.ErrorContains(t, testutil.ErrOf(alloc.NewCache(dev, cache)), `PURECUDA_NO_CACHE is "please"`)
}

func TestDisabledCacheKeepsTheRules(t *testing.T) {
	t.Setenv("PURECUDA_NO_CACHE", "true")
	for _, sub := range subjects()[:4] {
		for _, check := range []func(*testing.T, subject){checkBlocks, checkData, checkNoEarlyReuse, checkCapture, checkDeviceClose, checkExhaustion} {
			t.Run(sub.name, func(t *testing.T) { check(t, sub) })
		}
	}
}

func liveObjects(dev *driver.Device) sim.Objects {
	table, _ := gputest.Calls(dev)
	return table.(*sim.Sim).Live()
}
