package async_test

import (
	"context"
	"errors"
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

type wordChunk = async.Chunk[uint32, uint32]

func (r *fixture) affineChunk(c wordChunk) error { return r.affine(r.s, c.Out, c.In) }

// mapCases draws slices of Go or pinned memory, and options for them.
func mapCases(r *fixture) func(*rapid.T) (dst, src []uint32, chunk int, options []async.MapOption) {
	const most = 400_000
	memories := func() [][]uint32 {
		return [][]uint32{make([]uint32, most), hostOf(r.t, ready[uint32](r.t, r.dev, alloc.PinnedMemory, most))}
	}
	targets, sources := memories(), memories()
	return func(t *rapid.T) (dst, src []uint32, chunk int, options []async.MapOption) {
		n := drawSize(t, "n", most-9)
		src = pick(t, "src", sources)[rapid.IntRange(0, 9).Draw(t, "offset"):][:n]
		dst = pick(t, "dst", append(targets, src))[:n]
		copy(src, words(rapid.Uint64().Draw(t, "seed"), n))
		chunk = n/rapid.IntRange(1, 12).Draw(t, "chunks") + 1
		return dst, src, chunk, []async.MapOption{async.ChunkLen(chunk), async.Stages(rapid.IntRange(1, 5).Draw(t, "stages"))}
	}
}

func TestMap(t *testing.T) {
	r := newFixture(t)
	draw := mapCases(r)
	rapid.Check(t, func(t *rapid.T) {
		dst, src, chunk, options := draw(t)
		want, next := affine(src), 0
		require.NoError(t, async.Map(r.ctx, r.s, dst, src, func(c wordChunk) error {
			require.Equal(t, next, c.Offset)
			require.Equal(t, min(chunk, len(src)-next), c.In.Len())
			next += c.Out.Len()
			return r.affineChunk(c)
		}, options...))
		require.Len(t, src, next)
		requireSame(t, want, dst)
	})
}

func TestMapStopsAtAnyPoint(t *testing.T) {
	r := newFixture(t)
	draw := mapCases(r)
	errCompute := errors.New("compute failed")
	rapid.Check(t, func(t *rapid.T) {
		dst, src, _, options := draw(t)
		ctx, cancel := cancelAfterChecks(r.ctx, drawCheckCount(t, 200))
		defer cancel(nil)
		want, calls := affine(src), drawRand(t, "calls").IntN(12)
		err := async.Map(ctx, r.s, dst, src, func(c wordChunk) error {
			if calls--; calls < 0 {
				cancel(errBoom) // a later cause
				return errCompute
			}
			return r.affineChunk(c)
		}, options...)
		switch {
		case calls < 0:
			require.Same(t, errCompute, err)
		case err != nil:
			require.ErrorIs(t, err, context.Canceled)
			require.ErrorIs(t, err, errBoom)
		default:
			requireSame(t, want, dst)
		}
		clear(dst)
		r.finish(t, r.s)
		requireSame(t, make([]uint32, len(dst)), dst)
	})
}

func TestMapCanBeCancelledBehindAStalledKernel(t *testing.T) {
	r := simulatedFixture(t)
	pinned := hostOf(t, ready[uint32](t, r.dev, alloc.PinnedMemory, 1000))
	for _, data := range [][]uint32{pinned, make([]uint32, 1000)} {
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		var release func()
		err := async.Map(ctx, r.s, data, data, func(c wordChunk) error {
			if c.Offset == 0 {
				release = gputest.Stall(t, r.s)
				context.AfterFunc(gputest.Soon(t), cancel)
			}
			return r.affineChunk(c)
		}, async.ChunkLen(100))
		assert.ErrorIs(t, err, context.Canceled)
		release()
		r.finish(t, r.s)
		assert.Equal(t, make([]uint32, 1000), data)
	}
}

// While one chunk's kernel is held up, later ones are uploaded and the one before
// is downloaded, but no more than the stages allow.
func TestMapOverlapsItsStages(t *testing.T) {
	r := simulatedFixture(t)
	sim, data := cudatest.SimulatorOf(r.dev), hostOf(t, ready[uint32](t, r.dev, alloc.PinnedMemory, 9))
	copy(data, words(1, 9))
	copies := func() [2]int { return [2]int{sim.Calls("cuMemcpyHtoDAsync"), sim.Calls("cuMemcpyDtoHAsync")} }
	var release func()
	require.NoError(t, async.Map(r.ctx, r.s, data, data, func(c wordChunk) error {
		switch c.Offset {
		case 1:
			release = gputest.Stall(t, r.s)
		case 3:
			<-gputest.Soon(t).Done()
			assert.Equal(t, [2]int{4, 1}, copies())
			release()
		}
		return r.affineChunk(c)
	}, async.ChunkLen(1)))
	assert.Equal(t, affine(words(1, 9)), data)
}

func TestMapOfMoreThanTheGPUHolds(t *testing.T) {
	r := simulatedFixture(t, cudatest.Memory(4<<20))
	src := words(1, 2<<20)
	_, err := alloc.Make[uint32](r.s, len(src))
	require.ErrorIs(t, err, driver.ErrOutOfMemory)
	dst := make([]uint32, len(src))
	assert.ErrorIs(t, async.Map(r.ctx, r.s, dst, src, r.affineChunk, async.ChunkLen(1<<19)), driver.ErrOutOfMemory)
	require.NoError(t, async.Map(r.ctx, r.s, dst, src, r.affineChunk))
	requireSame(t, affine(src), dst)
}

func TestMapWithUnequalSides(t *testing.T) {
	r := newFixture(t)
	src := words(1, 40)

	firsts := make([]uint32, 10)
	require.NoError(t, async.Map(r.ctx, r.s, firsts, src, func(c wordChunk) error {
		return async.Copy2D(r.ctx, r.s, c.Out, c.In, async.Rect{Rows: c.Out.Len(), Cols: 1, SrcStride: 4})
	}, async.ChunkLen(12)))
	spread := make([]uint32, 40)
	require.NoError(t, async.Map(r.ctx, r.s, spread, firsts, func(c wordChunk) error {
		return errors.Join(async.Fill(r.ctx, r.s, c.Out, 0),
			async.Copy2D(r.ctx, r.s, c.Out, c.In, async.Rect{Rows: c.In.Len(), Cols: 1, DstStride: 4}))
	}, async.ChunkLen(3)))
	for i, v := range spread {
		assert.Equal(t, src[i]*uint32(1-min(i%4, 1)), v)
	}

	kept := gputest.Make[uint32](t, r.s, len(src))
	require.NoError(t, async.Map(r.ctx, r.s, nil, src, func(c wordChunk) error {
		return async.Copy(r.ctx, r.s, kept.Slice(c.Offset, c.Offset+c.In.Len()), c.In)
	}, async.ChunkLen(7)))
	assert.Equal(t, src, gputest.Download(t, r.s, kept))

	generated := make([]int16, 5)
	require.NoError(t, async.Map(r.ctx, r.s, generated, nil, func(c async.Chunk[byte, int16]) error {
		return async.Fill(r.ctx, r.s, c.Out, int16(c.Offset))
	}, async.ChunkLen(2), async.Stages(math.MaxInt)))
	assert.Equal(t, []int16{0, 0, 2, 2, 4}, generated)
}

func TestMapChecksItsArguments(t *testing.T) {
	r := newFixture(t)
	x, y := words(1, 12), make([]uint32, 12)
	never := func(wordChunk) error { return errBoom }
	for i, err := range []error{
		async.Map(r.ctx, r.s, y[:5], x, never),
		async.Map(r.ctx, r.s, x[1:], x[:11], never),
		async.Map(r.ctx, r.s, x[:6], x, never),
		async.Map(r.ctx, r.s, y[:4], x, never, async.ChunkLen(4)),
		async.Map(r.ctx, r.s, y, x, never, async.ChunkLen(0)),
		async.Map(r.ctx, r.s, y, x, never, async.Stages(0)),
		async.Map(r.ctx, r.s, y, x, nil),
		async.Map(r.ctx, nil, y, x, never),
		async.Map(r.ctx, r.s, []string{""}, x, func(async.Chunk[uint32, string]) error { return errBoom }),
	} {
		assert.ErrorIs(t, err, driver.ErrInvalid, "case %d", i)
	}
	assert.NoError(t, async.Map(r.ctx, r.s, nil, nil, never))
	assert.True(t, slices.Equal(words(1, 12), x))

	// The end of the test finds any buffer or goroutine that a panic leaves.
	assert.PanicsWithValue(t, "oh", func() { _ = async.Map(r.ctx, r.s, y, x, func(wordChunk) error { panic("oh") }) })
}
