package alloc_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestACaptureReusesItsTemporaries(t *testing.T) {
	const size = 8 << 20
	dev := gputest.Device(t)
	cache := testutil.Must(alloc.DefaultCache(dev))(t)
	for _, options := range [][]alloc.MakeOption{nil, {alloc.Temporary()}} {
		g, err := dev.Capture(func(s *driver.Stream) error {
			for range 32 {
				// Halves are cut from the whole, and make a whole again.
				require.NoError(t, testutil.Must(alloc.Make[byte](s, size, options...))(t).Close())
				a, b := testutil.Must(alloc.Make[byte](s, size/2-1, options...))(t), testutil.Must(alloc.Make[byte](s, size/2, options...))(t)
				require.EqualValues(t, size/2, b.Addr()-a.Addr())
				require.NoError(t, errors.Join(b.Close(), a.Close()))
			}
			return nil
		})
		require.NoError(t, err)
		assert.EqualValues(t, size, cache.Stats().Live)
		require.NoError(t, g.Close())
		assert.Zero(t, cache.Stats().Live)
	}
}

func TestMemoryThatMattersBetweenReplaysIsNotReused(t *testing.T) {
	dev := gputest.Device(t)
	outside := gputest.Stream(t, dev)
	pinned := testutil.Must(alloc.NewSupplier(dev, alloc.PinnedMemory))(t)
	type buffer = alloc.Buffer[byte]
	for name, c := range map[string]struct {
		first, second []alloc.MakeOption
		use           func(buffer) error
	}{
		"written outside the graph": {use: func(b buffer) error { return async.Upload(t.Context(), outside, b, make([]byte, 8)) }},
		"used by another graph": {use: func(b buffer) error {
			return testutil.ErrOf(dev.Capture(func(s *driver.Stream) error { return s.Use(b) }))
		}},
		"may be written before a replay": {second: []alloc.MakeOption{alloc.Uninitialized()}},
		"visible to the host":            {first: []alloc.MakeOption{alloc.From(pinned)}, second: []alloc.MakeOption{alloc.From(pinned)}},
		"from another resource":          {second: []alloc.MakeOption{alloc.From(pinned)}},
	} {
		testutil.Must(dev.Capture(func(s *driver.Stream) error {
			first := testutil.Must(alloc.Make[byte](s, 8, c.first...))(t)
			if c.use != nil {
				require.NoError(t, c.use(first))
			}
			require.NoError(t, first.Close())
			second := testutil.Must(alloc.Make[byte](s, 8, c.second...))(t)
			assert.NotEqual(t, first.Addr(), second.Addr(), name)
			return second.Close()
		}))(t)
	}
}

func TestABufferMayOutliveTheGraphWhoseMemoryItShares(t *testing.T) {
	dev := gputest.Device(t)
	s, cache := gputest.Stream(t, dev), testutil.Must(alloc.DefaultCache(dev))(t)
	var result alloc.Buffer[uint32]
	g := testutil.Must(dev.Capture(func(s *driver.Stream) error {
		scratch := testutil.Must(alloc.Make[uint32](s, 1))(t)
		require.NoError(t, scratch.Close())
		result = testutil.Must(alloc.Make[uint32](s, 1))(t)
		require.Equal(t, scratch.Addr(), result.Addr())
		return async.Fill(t.Context(), s, result, 7)
	}))(t)
	require.NoError(t, errors.Join(s.LaunchGraph(g), g.Close()))
	require.NoError(t, testutil.Must(alloc.Make[uint32](s, 1))(t).Close())
	assert.Equal(t, []uint32{7}, gputest.Download(t, s, result))
	require.NoError(t, result.Close())
	assert.Zero(t, cache.Stats().Live)
}

// Branches fork and join at random. Each temporary is filled with its own number, and
// copied to the results later. Replays run the branches in any order, so memory that
// was reused too early shows as a wrong result.
func TestReuseIsSafeAcrossBranches(t *testing.T) {
	const count = 60
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	results := gputest.Make[uint32](t, s, count)
	want := make([]uint32, count)
	for i := range want {
		want[i] = uint32(i + 1)
	}
	for seed := range uint64(10) {
		r, addresses := rand.New(rand.NewPCG(seed, 0)), map[uint64]bool{}
		g := testutil.Must(dev.Capture(func(origin *driver.Stream) error {
			streams := []*driver.Stream{origin}
			for i := range count {
				s := streams[r.IntN(len(streams))]
				temporary := testutil.Must(alloc.Make[uint32](s, 1+r.IntN(200), alloc.Temporary()))(t)
				addresses[uint64(temporary.Addr())] = true
				require.NoError(t, async.Fill(t.Context(), s, temporary, want[i]))
				if r.IntN(4) == 0 { // it is last used on another stream than it was made on
					s = testutil.Must(s.Fork())(t)
					streams = append(streams, s)
				}
				read := func(s *driver.Stream) error {
					return async.Copy(t.Context(), s, results.Slice(i, i+1), temporary.Slice(0, 1))
				}
				if r.IntN(4) == 0 {
					require.NoError(t, s.Updatable(read))
				} else {
					require.NoError(t, read(s))
				}
				require.NoError(t, temporary.Close())
				if j := r.IntN(2 * len(streams)); j > 0 && j < len(streams) {
					require.NoError(t, streams[r.IntN(j)].Join(streams[j]))
					streams = slices.Delete(streams, j, j+1)
				}
			}
			for _, branch := range streams[1:] {
				require.NoError(t, origin.Join(branch))
			}
			return nil
		}))(t)
		assert.Less(t, len(addresses), count/2)
		for range 5 {
			require.NoError(t, errors.Join(async.Fill(t.Context(), s, results, 0), s.LaunchGraph(g)))
			require.Equal(t, want, gputest.Download(t, s, results), "seed %d", seed)
		}
		require.NoError(t, g.Close())
	}
}
