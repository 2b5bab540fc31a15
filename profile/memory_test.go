package profile_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
	"github.com/purecuda/purecuda/profile"
)

const mib = 1 << 20

type buffer = alloc.Buffer[byte]

func fromCache(r *rig) (buffer, error) { return alloc.Make[byte](r.s, 3*mib) }
func fromShard(r *rig) (buffer, error) { return alloc.Make[byte](r.s, 3*mib, alloc.Uninitialized()) }
func dedicated(r *rig) (buffer, error) { return alloc.New[byte](r.dev, alloc.DeviceMemory, 2*mib) }
func pinned(r *rig) (buffer, error)    { return alloc.New[byte](r.dev, alloc.PinnedMemory, 5000) }
func managed(r *rig) (buffer, error)   { return alloc.New[byte](r.dev, alloc.ManagedMemory, 6000) }

func fromPool(r *rig) (buffer, error) {
	return alloc.Make[byte](r.s, 7000, alloc.From(testutil.Must(alloc.NewPool(r.dev, 0))(r.t)))
}

// A supplier is called on another goroutine, so that the context can end the wait.
func withDeadline(r *rig) (buffer, error) {
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	return alloc.MakeContext[byte](ctx, r.s, 8000, alloc.From(testutil.Must(alloc.NewSupplier(r.dev, alloc.PinnedMemory))(r.t)))
}

func TestEveryKindOfBufferHasItsStack(t *testing.T) {
	dev := gputest.Device(t)
	older := gputest.Make[byte](t, gputest.Stream(t, dev), 1000)
	r := newRig(t, dev)
	for range 2 {
		require.NoError(t, testutil.Must(fromCache(r))(t).Close())
	}
	for _, make := range []func(*rig) (buffer, error){fromShard, dedicated, pinned, managed, fromPool, withDeadline} {
		defer testutil.Must(make(r))(t).Close()
	}
	require.NoError(t, async.Upload(t.Context(), r.s, older, make([]byte, 1000)))

	p := parse(t, r.WriteMemory)
	assert.Equal(t, "inuse_space", p.DefaultSampleType)
	assert.Subset(t, byFrame(t, p, "inuse_space", 0),
		map[string]int64{"fromShard": 3 * mib, "dedicated": 2 * mib, "fromPool": 7000, "[buffers made before the profiler]": 1000})
	assert.NotContains(t, byFrame(t, p, "inuse_space", 0), "fromCache")
	assert.Equal(t, map[string]int64{"fromCache": 6 * mib, "fromShard": 3 * mib, "dedicated": 2 * mib, "fromPool": 7000}, byFrame(t, p, "alloc_space", 0))
	assert.Equal(t, map[string]int64{"pinned": 5000, "withDeadline": 8000}, byFrame(t, p, "pinned_alloc_space", 0))
	assert.Equal(t, map[string]int64{"managed": 6000}, byFrame(t, p, "managed_inuse_space", 0))
	assert.EqualValues(t, 2, byFrame(t, p, "alloc_objects", 0)["fromCache"])
	assert.Equal(t, dev.Simulated(), p.Comments[0][:9] == "SIMULATED")
}

func TestTheTotalIsWhatTheDriverReports(t *testing.T) {
	dev, _ := gputest.Simulated(t) // nobody else uses its memory
	r := newRig(t, dev)
	table, c := gputest.Calls(dev)
	foreign := testutil.Must(table.MemAlloc(c, 10*mib))(t)
	defer func() { assert.NoError(t, table.MemFree(c, foreign)) }()

	// A second Device of the GPU, a buffer that is borrowed from another, and a graph whose
	// closed temporaries share their memory.
	other := bridge.PublicDevice(testutil.Must(core.Open(table, 0))(t))
	defer other.Close()
	big := testutil.Must(alloc.Make[byte](gputest.Stream(t, other), 16*mib))(t)
	defer testutil.Must(alloc.Borrow[byte](dev, big.Addr(), mib))(t).Close()
	require.NoError(t, async.Upload(t.Context(), r.s, big, make([]byte, 16*mib)))
	testutil.Must(dev.Capture(func(s *driver.Stream) error {
		return errors.Join(testutil.Must(alloc.Make[byte](s, 4*mib))(t).Close(), testutil.Must(alloc.Make[byte](s, 4*mib))(t).Close())
	}))(t)
	require.NoError(t, testutil.Must(alloc.Make[byte](r.s, 32*mib))(t).Close())

	p := parse(t, r.WriteMemory)
	idle := testutil.Must(alloc.DefaultCache(dev))(t).Stats().Cached + testutil.Must(alloc.DefaultCache(other))(t).Stats().Cached
	assert.GreaterOrEqual(t, idle, int64(32*mib))
	assert.Equal(t, map[string]int64{
		t.Name(): 16 * mib, t.Name() + ".func2": 4 * mib, "[idle in caches]": idle,
		"[context, modules, other libraries and processes]": 10*mib + 4, // and a module's variable
	}, byFrame(t, p, "inuse_space", 0))
	free, total, err := dev.MemoryInfo()
	require.NoError(t, err)
	assert.Equal(t, total-free, 30*mib+4+idle)
	assert.GreaterOrEqual(t, byFrame(t, p, "pinned_inuse_space", 0)["[staging for transfers]"], int64(4*mib))
}

func TestMisuse(t *testing.T) {
	dev := gputest.Device(t)
	r := newRig(t, dev)
	assert.ErrorContains(t, testutil.ErrOf(profile.New(dev)), "already has a profiler")
	running := testutil.Must(r.Record())(t)
	for _, p := range []*profile.Profiler{nil, new(profile.Profiler)} {
		for _, err := range []error{p.Close(), p.WriteMemory(io.Discard), testutil.ErrOf(p.Record())} {
			assert.ErrorIs(t, err, driver.ErrInvalid)
		}
	}
	for _, rec := range []*profile.Recording{nil, new(profile.Recording)} {
		assert.ErrorIs(t, rec.Stop(t.Context()), driver.ErrInvalid)
		assert.Zero(t, rec.Dropped())
	}
	for _, err := range []error{
		testutil.ErrOf(profile.New(nil)), r.WriteMemory(nil), testutil.ErrOf(r.Record()), testutil.ErrOf(r.Record(profile.MaxOperations(-1))),
		running.WriteTime(io.Discard), running.WriteTimeline(io.Discard), (*profile.Recording)(nil).WriteTime(io.Discard),
	} {
		assert.ErrorIs(t, err, driver.ErrInvalid)
	}

	require.NoError(t, errors.Join(r.Close(), r.Close(), running.Stop(t.Context()), running.WriteTime(io.Discard)))
	assert.ErrorIs(t, running.WriteTimeline(nil), driver.ErrInvalid)
	assert.ErrorIs(t, r.WriteMemory(io.Discard), driver.ErrClosed)
	assert.ErrorIs(t, testutil.ErrOf(r.Record()), driver.ErrClosed)
	assert.NoError(t, testutil.ErrOf(profile.New(dev)), "the GPU is free for another")
}
