package async_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

func requireSameRows[T comparable](t require.TestingT, want, got [][]T) {
	require.Len(t, got, len(want))
	for i := range want {
		requireSame(t, want[i], got[i])
	}
}

func drawRows(t *rapid.T, count, longest int) [][]uint32 {
	random, rows := drawRand(t, "rows"), make([][]uint32, count)
	for i := range rows {
		rows[i] = words(random.Uint64(), random.IntN(longest+1))
	}
	return rows
}

func TestJaggedThroughAKernel(t *testing.T) {
	r := newFixture(t)
	copiers := r.copiers()
	rapid.Check(t, func(t *rapid.T) {
		c, count, longest := pick(t, "copier", copiers), drawSize(t, "count", 400), drawSize(t, "longest", 900)
		rows := drawRows(t, count, longest)
		tight, err := async.JaggedOf(r.ctx, r.s, rows)
		require.NoError(t, err)
		defer tight.Close()
		roomy, err := async.MakeJagged[uint32](r.ctx, r.s, slices.Repeat([]int{longest}, count))
		require.NoError(t, err)
		defer roomy.Close()
		require.Equal(t, count, roomy.Rows())

		got := drawRows(t, drawSize(t, "old rows", 400), longest)
		check := func(j async.Jagged[uint32]) {
			require.NoError(t, j.Download(r.ctx, c, &got))
			r.finish(t, c)
			requireSameRows(t, rows, got)
		}
		require.NoError(t, roomy.CopyFrom(r.ctx, c, tight))
		check(tight)
		check(roomy)

		rows = drawRows(t, count, longest)
		require.NoError(t, roomy.Upload(r.ctx, c, rows))
		check(roomy)

		require.NoError(t, r.launch(r.s, "sum_rows", driver.Cover(count, 1), roomy.Offsets(), roomy.Lengths(), roomy.Data()))
		r.finish(t, r.s)
		for i, row := range rows {
			rows[i] = []uint32{sum(row)}[:min(len(row), 1)]
		}
		check(roomy)
	})
}

func TestJaggedIsOneTransfer(t *testing.T) {
	r := simulatedFixture(t)
	sim := cudatest.SimulatorOf(r.dev)
	j, err := async.JaggedOf(r.ctx, r.s, [][]byte{{1, 2}, nil, {3}, {4, 5, 6}, {7}, {8}, {9}})
	require.NoError(t, err)
	defer j.Close()
	assert.Equal(t, 1, sim.Calls("cuMemcpyAsync")+sim.Calls("cuMemcpyHtoDAsync")+sim.Calls("cuLaunchKernel"))
	assert.Equal(t, []uint64{0, 2, 2, 3, 6, 7, 8, 9}, gputest.Download(t, r.s, j.Offsets()))
	assert.Equal(t, []uint64{2, 0, 1, 3, 1, 1, 1}, gputest.Download(t, r.s, j.Lengths()))
	assert.Equal(t, []byte{1, 2, 3, 4, 5, 6, 7, 8, 9}, gputest.Download(t, r.s, j.Data()))
	assert.Zero(t, j.Data().Addr()%256)

	shared := make([]byte, 20)
	got := [][]byte{shared[:1], shared[1:2], shared[1:2]}
	require.NoError(t, j.Download(r.ctx, r.s, &got))
	assert.Equal(t, [][]byte{{1, 2}, nil, {3}, {4, 5, 6}, {7}, {8}, {9}}, got, "old rows that would collide are not reused")
}

func TestJaggedWaitsForItsMaking(t *testing.T) {
	r := simulatedFixture(t)
	p, rows := r.pipeline(), [][]int16{{1, 2}, {3}}
	require.NoError(t, gputest.Make[byte](t, r.s, 1<<10).Close()) // so that the cache has memory
	release := gputest.Stall(t, r.s)
	j, err := async.JaggedOf(r.ctx, r.s, rows)
	require.NoError(t, err)
	defer j.Close()
	var got [][]int16
	require.NoError(t, j.Download(r.ctx, p, &got))
	assert.Error(t, p.WaitAll(gputest.Soon(t)))
	release()
	require.NoError(t, p.WaitAll(r.ctx))
	assert.Equal(t, rows, got)
}

func TestJaggedRefusesWhatDoesNotFit(t *testing.T) {
	r := newFixture(t)
	rows := [][]int32{{1, 2}, {3}}
	j, err := async.JaggedOf(r.ctx, r.s, rows)
	require.NoError(t, err)
	defer j.Close()
	larger, err := async.MakeJagged[int32](r.ctx, r.s, []int{2, 2})
	require.NoError(t, err)
	defer larger.Close()

	assert.ErrorContains(t, j.Upload(r.ctx, r.s, [][]int32{{9}, {9, 9}}), "row 1: ")
	assert.ErrorIs(t, j.Upload(r.ctx, r.s, [][]int32{{9}}), driver.ErrInvalid)
	assert.ErrorIs(t, j.CopyFrom(r.ctx, r.s, larger), driver.ErrInvalid)
	assert.ErrorIs(t, j.CopyFrom(r.ctx, r.s, j), driver.ErrInvalid)
	assert.ErrorIs(t, j.Download(r.ctx, r.s, nil), driver.ErrInvalid)
	var got [][]int32
	require.NoError(t, j.Download(r.ctx, r.s, &got))
	assert.Equal(t, rows, got)

	require.NoError(t, async.Fill(r.ctx, r.s, j.Lengths(), math.MaxUint64))
	assert.ErrorContains(t, j.Download(r.ctx, r.s, &got), "room for 2")
	assert.Equal(t, rows, got)

	for _, capacities := range [][]int{{-1}, {math.MaxInt, 1}, {math.MaxInt / 2}, {math.MaxInt / 4}} {
		_, err := async.MakeJagged[int32](r.ctx, r.s, capacities)
		assert.ErrorIs(t, err, driver.ErrInvalid, "%v", capacities)
	}
	_, err = async.JaggedOf(r.ctx, r.s, [][]string{{"a"}})
	assert.ErrorIs(t, err, driver.ErrInvalid)
}

func TestCountedTakesItsLengthFromAKernel(t *testing.T) {
	r := newFixture(t)
	data := words(1, 5000)
	in := gputest.Upload(t, r.s, data)
	want := slices.Sorted(slices.Values(slices.DeleteFunc(data, func(v uint32) bool { return v%2 == 0 })))
	counted := func(capacity int) async.Counted[uint32] {
		b, err := async.MakeCounted[uint32](r.s, capacity)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, b.Close()) })
		return b
	}
	keepOdd := func(s *driver.Stream, b async.Counted[uint32], in alloc.Buffer[uint32]) error {
		return r.launch(s, "keep_odd", driver.Cover(in.Len(), 128), b.Count(), b.Data(), int64(b.Data().Len()), in, int64(in.Len()))
	}

	a, b := counted(len(want)), counted(len(want)+1)
	graph, err := r.dev.Capture(func(s *driver.Stream) error {
		require.NoError(t, async.Fill(r.ctx, s, a.Count(), 0))
		require.NoError(t, keepOdd(s, a, in))
		return b.CopyFrom(r.ctx, s, a)
	})
	require.NoError(t, err)
	defer graph.Close()
	for _, c := range r.copiers() {
		require.NoError(t, r.s.LaunchGraph(graph))
		computed, err := async.Checkpoint(r.s)
		require.NoError(t, err)
		require.NoError(t, async.After(r.ctx, c, computed))
		var got []uint32
		require.NoError(t, b.Download(r.ctx, c, &got))
		r.finish(t, c)
		slices.Sort(got)
		requireSame(t, want, got)

		first := &got[0]
		for _, short := range [][]uint32{{4, 5}, {}} {
			require.NoError(t, b.Upload(r.ctx, c, short))
			require.NoError(t, b.Download(r.ctx, c, &got))
			r.finish(t, c)
			assert.Equal(t, short, got)
			assert.Same(t, first, &got[:1][0])
		}
	}

	small, got := counted(10), []uint32{42}
	require.NoError(t, keepOdd(r.s, small, in))
	assert.ErrorContains(t, small.Download(r.ctx, r.s, &got), "room for 10")
	assert.Equal(t, []uint32{42}, got)
	assert.ErrorIs(t, small.Upload(r.ctx, r.s, want), driver.ErrInvalid)
	assert.ErrorIs(t, small.CopyFrom(r.ctx, r.s, a), driver.ErrInvalid)
}
