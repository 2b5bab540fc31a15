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
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

func copyRect[T any](dst, src []T, rect async.Rect) {
	for i := range rect.Rows {
		copy(dst[i*max(rect.DstStride, rect.Cols):][:rect.Cols], src[i*max(rect.SrcStride, rect.Cols):])
	}
}

// drawRect draws a rectangle that fits in room on both sides.
func drawRect(t *rapid.T, room int) async.Rect {
	rect := async.Rect{Cols: drawSize(t, "cols", room/2)}
	stride := func(label string) int {
		if rapid.IntRange(0, 4).Draw(t, label) == 4 {
			return 0
		}
		return rect.Cols + rapid.IntRange(0, 70).Draw(t, label)
	}
	rect.DstStride, rect.SrcStride = stride("dst gap"), stride("src gap")
	most := min(room/max(rect.DstStride, rect.SrcStride, rect.Cols, 1), 3000)
	rect.Rows = most - drawSize(t, "fewer rows", most)
	return rect
}

func TestRectangles(t *testing.T) {
	r := newFixture(t)
	targets, sources, copiers := r.arenas(1200<<10), r.arenas(1201<<10), r.copiers()
	rapid.Check(t, func(t *rapid.T) {
		dst, src, c := pick(t, "dst", targets), pick(t, "src", sources), pick(t, "copier", copiers)
		room := min(dst.Len(), src.Len()) - 40
		to, from := rapid.IntRange(0, 40).Draw(t, "to"), rapid.IntRange(0, 40).Draw(t, "from")
		target, source := dst.Slice(to, to+room), src.Slice(from, from+room)

		rect := drawRect(t, room)
		require.NoError(t, async.Copy2D(r.ctx, c, target, source, rect))
		copyRect(dst.want[to:], src.want[from:], rect)
		r.finish(t, c)
		dst.verify(t, r)

		rect, data := drawRect(t, room), drawBytes(t, room)
		require.NoError(t, async.Upload2D(r.ctx, c, target, data, rect))
		copyRect(dst.want[to:], data, rect)
		r.finish(t, c)
		dst.verify(t, r)

		rect, want := drawRect(t, room), slices.Clone(data)
		require.NoError(t, async.Download2D(r.ctx, c, data, source, rect))
		copyRect(want, src.want[from:], rect)
		r.finish(t, c)
		requireSame(t, want, data)
	})
}

func TestRectanglesInOneBufferOverlapOnlyIfElementsDo(t *testing.T) {
	r := newFixture(t)
	buf := gputest.Make[uint32](t, r.s, 200)
	rapid.Check(t, func(t *rapid.T) {
		small := func(label string, most int) int { return drawRand(t, label).IntN(most) }
		rect := async.Rect{Rows: 1 + small("rows", 5), Cols: 1 + small("cols", 4)}
		rect.DstStride, rect.SrcStride = rect.Cols+small("dst gap", 12), rect.Cols+small("source gap", 12)
		to, from := small("to", 20), small("from", 20)
		overlap := false
		for i := range rect.Rows * rect.Cols {
			for j := range rect.Rows * rect.Cols {
				overlap = overlap || to+i/rect.Cols*rect.DstStride+i%rect.Cols == from+j/rect.Cols*rect.SrcStride+j%rect.Cols
			}
		}
		want, got := words(1, 200), make([]uint32, 200)
		require.NoError(t, async.Upload(r.ctx, r.s, buf, want))
		if err := async.Copy2D(r.ctx, r.s, buf.Slice(to, 200), buf.Slice(from, 200), rect); overlap {
			require.ErrorIs(t, err, driver.ErrInvalid)
		} else {
			require.NoError(t, err)
			copyRect(want[to:], want[from:], rect)
		}
		require.NoError(t, async.Download(r.ctx, r.s, got, buf))
		requireSame(t, want, got)
	})
}

func TestRectangleMustFit(t *testing.T) {
	r := newFixture(t)
	a, b, host := gputest.Make[int64](t, r.s, 23), gputest.Make[int64](t, r.s, 23), make([]int64, 23)
	for rect, fits := range map[async.Rect]bool{
		{Rows: 3, Cols: 3, DstStride: 10}:           true, // the last row needs no gap
		{Rows: 1, Cols: 23, SrcStride: math.MaxInt}: true,
		{Rows: math.MaxInt}:                         true,
		{Cols: math.MaxInt}:                         true,
		{Rows: 3, Cols: 4, DstStride: 10}:           false,
		{Rows: 3, Cols: 4, SrcStride: 10}:           false,
		{Rows: 2, Cols: 4, SrcStride: 3}:            false,
		{Rows: 1, Cols: 24}:                         false,
		{Rows: -1}:                                  false,
		{Rows: 1, Cols: 1, DstStride: -1}:           false,
		{Rows: math.MaxInt/2 + 2, Cols: 4}:          false,
		{Rows: 3, Cols: 1, DstStride: math.MaxInt}:  false,
	} {
		for _, err := range []error{
			async.Copy2D(r.ctx, r.s, a, b, rect), async.Upload2D(r.ctx, r.s, a, host, rect), async.Download2D(r.ctx, r.s, host, a, rect),
		} {
			if fits {
				assert.NoError(t, err, "%+v", rect)
			} else {
				assert.ErrorIs(t, err, driver.ErrInvalid, "%+v", rect)
			}
		}
	}
}

func TestRectangleBeyondTheDriversPitch(t *testing.T) {
	const stride = 1<<28 + 1 // of 8 bytes
	if math.MaxInt < 1<<40 {
		t.Skip("needs a 64-bit system")
	}
	r := newFixture(t)
	if r.dev.Simulated() {
		t.Skip("needs 2 GiB of a real GPU")
	}
	buf, err := alloc.Make[int64](r.s, stride+2, alloc.Uninitialized())
	require.NoError(t, err)
	defer buf.Close()
	require.NoError(t, async.Upload2D(r.ctx, r.s, buf, []int64{1, 2, 3, 4}, async.Rect{Rows: 2, Cols: 2, DstStride: stride}))
	assert.Equal(t, []int64{3, 4}, gputest.Download(t, r.s, buf.Slice(stride, stride+2)))
}

func TestRectangleWhosePitchTheDriverRefuses(t *testing.T) {
	r := simulatedFixture(t, cudatest.Attribute(cu.DeviceAttributeMaxPitch, 8))
	src, dst := gputest.Upload(t, r.s, []int32{1, 2, 3, 4, 5}), gputest.Make[int32](t, r.s, 4)
	require.NoError(t, async.Copy2D(r.ctx, r.s, dst, src, async.Rect{Rows: 2, Cols: 2, SrcStride: 3}))
	assert.Equal(t, []int32{1, 2, 4, 5}, gputest.Download(t, r.s, dst))
}
