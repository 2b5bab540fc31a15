package async_test

import (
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
	"github.com/purecuda/purecuda/internal/testutil"
)

// drawRanges cuts disjoint ranges from the arenas, some of which touch, and
// returns them with the bytes that they should hold.
func drawRanges(t *rapid.T, arenas []arena) (buffers []alloc.Buffer[byte], want [][]byte) {
	random, count := drawRand(t, "ranges"), drawSize(t, "count", 600)
	longest := pick(t, "longest", []int{40, 3000, 400 << 10})
	for _, a := range arenas[:rapid.IntRange(1, len(arenas)).Draw(t, "arenas")] {
		for at, i := 0, 0; i < count; i++ {
			at += random.IntN(2) * random.IntN(20)
			end := at + random.IntN(longest)>>random.IntN(4)
			if end > a.Len() {
				break
			}
			buffers, want, at = append(buffers, a.Slice(at, end)), append(want, a.want[at:end]), end
		}
	}
	if rapid.Bool().Draw(t, "shuffle") {
		random.Shuffle(len(want), func(i, j int) { buffers[i], buffers[j], want[i], want[j] = buffers[j], buffers[i], want[j], want[i] })
	}
	return buffers, want
}

// rowsLike cuts data into rows as long as those of model.
func rowsLike(model [][]byte, data []byte) [][]byte {
	rows := make([][]byte, len(model))
	for i, row := range model {
		rows[i], data = data[:len(row)], data[len(row):]
	}
	return rows
}

func TestBatchTransfers(t *testing.T) {
	r := newFixture(t)
	arenas, copiers := r.arenas(1<<20), r.copiers()
	rapid.Check(t, func(t *rapid.T) {
		c := pick(t, "copier", copiers)
		buffers, want := drawRanges(t, arenas)
		rows := rowsLike(want, drawBytes(t, len(slices.Concat(want...))))
		require.NoError(t, async.UploadBatch(r.ctx, c, buffers, rows))
		for i := range rows {
			copy(want[i], rows[i])
		}

		buffers, want = drawRanges(t, arenas)
		all := slices.Concat(want...)
		got := make([]byte, len(all))
		require.NoError(t, async.DownloadBatch(r.ctx, c, rowsLike(want, got), buffers))
		r.finish(t, c)
		for _, a := range arenas {
			a.verify(t, r)
		}
		requireSame(t, all, got)
	})
}

func TestBatchBetweenBuffers(t *testing.T) {
	r := newFixture(t)
	targets, sources, copiers := r.arenas(1<<20), r.arenas(401<<10), r.copiers()
	rapid.Check(t, func(t *rapid.T) {
		c, random := pick(t, "copier", copiers), drawRand(t, "sources")
		dst, want := drawRanges(t, targets)
		src := make([]alloc.Buffer[byte], len(dst))
		for i := range dst {
			a, n := sources[random.IntN(3)], dst[i].Len()
			if n > a.Len() {
				a = sources[0]
			}
			at := random.IntN(a.Len() - n + 1)
			src[i] = a.Slice(at, at+n)
			copy(want[i], a.want[at:])
		}
		require.NoError(t, async.CopyBatch(r.ctx, c, dst, src))
		r.finish(t, c)
		for _, a := range targets {
			a.verify(t, r)
		}
	})
}

func TestBatchRefusesOverlapAndNothingElse(t *testing.T) {
	r := newFixture(t)
	a, b, host := gputest.Make[byte](t, r.s, 70_000), gputest.Make[byte](t, r.s, 70_000), make([]byte, 70_000)
	rapid.Check(t, func(t *rapid.T) {
		random := drawRand(t, "ranges")
		var scattered, heads []alloc.Buffer[byte]
		var rows, headRows [][]byte
		taken, overlap := make([]bool, a.Len()), false
		for range 1 + random.IntN(30) {
			at, n := random.IntN(69_000), random.IntN(600)
			scattered, heads = append(scattered, a.Slice(at, at+n)), append(heads, b.Slice(0, n))
			rows, headRows = append(rows, host[at:at+n]), append(headRows, host[:n])
			overlap = overlap || slices.Contains(taken[at:at+n], true)
			copy(taken[at:], slices.Repeat([]bool{true}, n))
		}
		for _, err := range []error{
			async.UploadBatch(r.ctx, r.s, scattered, headRows),
			async.DownloadBatch(r.ctx, r.s, rows, heads),
			async.CopyBatch(r.ctx, r.s, scattered, heads),
		} {
			if overlap {
				require.ErrorContains(t, err, "two targets overlap")
			} else {
				require.NoError(t, err)
			}
		}
	})
	type buffers = []alloc.Buffer[byte]
	assert.ErrorIs(t, async.CopyBatch(r.ctx, r.s, buffers{a.Slice(0, 4), b.Slice(0, 4)}, buffers{b.Slice(9, 13), a.Slice(3, 7)}), driver.ErrInvalid)
	assert.NoError(t, async.CopyBatch(r.ctx, r.s, buffers{a.Slice(0, 4), b.Slice(0, 4)}, buffers{b.Slice(9, 13), a.Slice(4, 8)}))
	assert.ErrorContains(t, async.UploadBatch(r.ctx, r.s, buffers{a.Slice(0, 1), b}, [][]byte{{1}, {2}}), "entry 1: ")
	assert.ErrorIs(t, async.UploadBatch(r.ctx, r.s, buffers{a}, nil), driver.ErrInvalid)
	assert.ErrorIs(t, async.CopyBatch(r.ctx, r.s, nil, buffers{a}), driver.ErrInvalid)
}

func TestBatchTakesFewCalls(t *testing.T) {
	const count = 2000
	r := simulatedFixture(t, cudatest.DriverVersion(12, 0))
	sim, buf := cudatest.SimulatorOf(r.dev), gputest.Make[uint32](t, r.s, 2*count)
	calls := func(stride int) (copies, launches int) {
		var dst []alloc.Buffer[uint32]
		for i := range count {
			dst = append(dst, buf.Slice(i*stride, i*stride+1))
		}
		copies, launches = sim.Calls("cuMemcpyAsync"), sim.Calls("cuLaunchKernel")
		require.NoError(t, async.UploadBatch(r.ctx, r.s, dst, slices.Repeat([][]uint32{{7}}, count)))
		return sim.Calls("cuMemcpyAsync") - copies, sim.Calls("cuLaunchKernel") - launches
	}
	copies, launches := calls(1)
	assert.Equal(t, []int{1, 0}, []int{copies, launches}, "rows that touch are one copy")
	copies, launches = calls(2)
	assert.Zero(t, copies)
	assert.Less(t, launches, count/100)
}

// The simulator fails the test if memory is freed while queued work uses it.
func TestPreloadLeavesNothingToLoad(t *testing.T) {
	dev, sim := gputest.Simulated(t)
	s := gputest.Stream(t, dev)
	pinned := testutil.Must(alloc.New[byte](dev, alloc.PinnedMemory, 2))(t)
	defer pinned.Close()

	require.NoError(t, async.Preload(dev))
	assert.Equal(t, 1, sim.Calls("cuModuleLoadData"))
	require.NoError(t, async.Copy(t.Context(), s, pinned.Slice(0, 1), pinned.Slice(1, 2)))
	assert.Equal(t, 1, sim.Calls("cuLaunchKernel"))
	assert.Equal(t, 1, sim.Calls("cuModuleLoadData"))
	assert.ErrorIs(t, async.Preload(nil), driver.ErrInvalid)
}

func TestBatchKeepsClosedBuffersUntilItIsDone(t *testing.T) {
	r := simulatedFixture(t)
	var dst []alloc.Buffer[uint32]
	for range 20 {
		dst = append(dst, ready[uint32](t, r.dev, alloc.DeviceMemory, 1))
	}
	release := gputest.Stall(t, r.s)
	require.NoError(t, async.UploadBatch(r.ctx, r.s, dst, slices.Repeat([][]uint32{{7}}, 20)))
	closed := make(chan error)
	go func() { closed <- dst[19].Close() }()
	select {
	case <-closed:
		t.Error("the buffer was freed under a queued copy")
	case <-gputest.Soon(t).Done():
		release()
		require.NoError(t, <-closed)
	}
}
