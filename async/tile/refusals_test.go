package tile

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

func TestBadOperationsAreRefused(t *testing.T) {
	s := gputest.Stream(t, cudatest.Device(t))
	values := randomValues[int32](newRand(1), 24)
	a, b := gputest.Upload(t, s, values), gputest.Make[int32](t, s, 24)
	dst, src := Of(a, 4, 6), Of(b, 4, 6)
	out := src.Box([]int{1, 0}, []int{4, 6})

	for _, c := range []struct {
		err  error
		want string
	}{
		{Copy(nil, dst, src), "stream is nil"},
		{Preload(nil), "device is nil"},
		{Copy(s, Tensor[int32]{}, src), "the destination: the tensor is the zero value"},
		{Copy(s, dst, Tensor[int32]{}.Box(nil, nil).PadNaN()), "the source: the tensor is the zero value"},
		{Copy(s, dst, Of(alloc.Buffer[int32]{}, 0)), "the source: the buffer is"},
		{Copy(s, dst, Of(b.Slice(0, 25), 25)), "out of range"},
		{Of(a).Err(), "1 to 5 dimensions, not 0"},
		{Of(a, 1, 1, 1, 1, 1, 24).Err(), "1 to 5 dimensions, not 6"},
		{Of(a, -4, -6).Err(), "negative"},
		{Of(a, 5, 5).Err(), "shape [5 5] does not have the buffer's 24 elements"},
		{Of(a.Slice(0, 0), maxExtent/2+1, maxExtent/2+1).Err(), "does not have the buffer's 0 elements"},
		{src.Box([]int{0}, []int{1, 1}).Err(), "needs 2 numbers"},
		{src.Box([]int{0, 0}, []int{1, -1}).Err(), "negative side"},
		{src.Box([]int{math.MinInt, 0}, []int{1, 1}).Err(), "too large"},
		{src.PadNaN().Err(), "int32 has no NaN"},
		{Copy(s, dst, Of(b, 6, 4)), "shape [4 6], and a source of shape [6 4] needs [6 4]"},
		{Copy(s, dst, Of(b, 24)), "needs [24]"},
		{Copy(s, out, dst), "the destination: the box of shape [4 6] sticks out of its tensor in dimension 0"},
		{Reduce(s, Add, dst, out), "the source: the box of shape [4 6] sticks out"},
		{Transpose(s, Of(a, 6, 4), out), "sticks out"},
		{Reduce(s, 0, dst, src), "Op(0) is not Add, Min or Max"},
		{Copy(s, dst, src, Prefer(9)), "Path(9) is not Plain, Pipelined or Bulk"},
		{Transpose(s, dst, src), "needs [6 4]"},
		{Transpose(s, Of(a, 24), Of(b, 24)), "needs 2 or 3 dimensions"},
		{Copy(s, dst, dst), "overlap"},
		{Reduce(s, Add, Of(a.Slice(0, 12), 12), Of(a.Slice(11, 23), 12)), "overlap"},
		{Transpose(s, Of(a, 6, 4), dst), "different strides"},
	} {
		assert.ErrorIs(t, c.err, driver.ErrInvalid, c.want)
		assert.ErrorContains(t, c.err, c.want)
	}

	require.NoError(t, b.Close())
	assert.ErrorIs(t, Copy(s, dst, src), driver.ErrClosed)
	assert.ErrorIs(t, src.Err(), driver.ErrClosed)
	assert.Equal(t, values, gputest.Download(t, s, a), "nothing was written")
	assert.Equal(t, []int{4, 6}, dst.Shape())
	assert.Nil(t, Of(a, 5).Shape())
}

func TestOverlapIsExactForOneTensor(t *testing.T) {
	s := gputest.Stream(t, cudatest.Device(t))
	whole := []int{3, 4, 5}
	buf, r := gputest.Make[int16](t, s, dense(whole...).bufferLen()), newRand(1)
	seen := map[bool]int{}
	for range 3000 {
		var boxes [2]place
		for i := range boxes {
			boxes[i] = place{r.IntN(guard), whole, make([]int, 3), make([]int, 3)}
			for d, n := range whole {
				boxes[i].Origin[d], boxes[i].Shape[d] = r.IntN(n+1)-1, 1+r.IntN(n)
			}
		}
		first := boxes[0].indices()
		want := slices.ContainsFunc(boxes[1].indices(), func(at int) bool { return at >= 0 && slices.Contains(first, at) })
		a, b := tensorAt(buf, boxes[0]), tensorAt(buf, boxes[1])
		require.Equal(t, want, checkDisjoint(&a.w, &b.w) != nil, "%+v", boxes)
		seen[want]++
	}
	assert.Greater(t, min(seen[true], seen[false]), 300)
}

func TestBoxOfABoxPadsAtTheInnerEdge(t *testing.T) {
	s := gputest.Stream(t, cudatest.Device(t))
	src := Of(gputest.Upload(t, s, []int32{1, 2, 3, 4, 5, 6}), 6).Box([]int{2}, []int{2}).Box([]int{-1}, []int{4})
	dst := gputest.Upload(t, s, []int32{9, 9, 9, 9})
	require.NoError(t, Copy(s, Of(dst, 4), src))
	assert.Equal(t, []int32{0, 3, 4, 0}, gputest.Download(t, s, dst))
}

func TestBadMapsAreExplained(t *testing.T) {
	dev := cudatest.Device(t)
	needCapability(t, dev, 90)
	s := gputest.Stream(t, dev)
	buf := gputest.Make[float32](t, s, 64*64)
	good := Of(buf, 64, 64)
	try := func(tensor Tensor[float32], box []int, options ...TensorMapOption) error {
		_, err := NewTensorMap(tensor, box, options...)
		return err
	}
	_, oddType := NewTensorMap(Of(gputest.Make[[3]byte](t, s, 16), 16), []int{16})
	box := []int{8, 8}
	require.NoError(t, try(good, box))

	for _, c := range []struct {
		err  error
		want string
	}{
		{try(Tensor[float32]{}, box), "zero value"},
		{oddType, "[3]uint8 has 3"},
		{try(Of(buf.Slice(0, 0), 0, 8), box), "is empty"},
		{try(good.Box([]int{-1, 0}, box), box), "sticks out"},
		{try(good.Box([]int{0, 1}, box), box), "4 bytes past a multiple of 16"},
		{try(Of(buf.Slice(0, 60), 6, 10), box), "stride of dimension 0 is 40 bytes, which is not a multiple of 16; allocate rows of 12"},
		{try(good, nil), "a side for each dimension"},
		{try(good, []int{0, 8}), "between 1 and 256"},
		{try(good, []int{257, 8}), "between 1 and 256"},
		{try(good, []int{8, 6}), "has 24 bytes, which is not a multiple of 16"},
		{try(good, []int{256, 256}), "262144 bytes, and a block's shared memory holds"},
		{try(good, box, Swizzle(16)), "32, 64 or 128 bytes, not 16"},
		{try(good, []int{8, 16}, Swizzle(32)), "64 bytes, and must have the swizzle's span of 32"},
		{try(good, box, Swizzle(128)), "32 bytes, and must have the swizzle's span of 128"},
		{try(good, box, Prefetch(32)), "64, 128 or 256 bytes, not 32"},
		{try(good, box, Every()), "one for each dimension"},
		{try(good, box, Every(9, 1)), "between 1 and 8"},
		{try(good, box, Every(1, 2)), "must be 1"},
	} {
		assert.ErrorIs(t, c.err, driver.ErrInvalid, c.want)
		assert.ErrorContains(t, c.err, c.want)
	}

	// No buffer is big enough to break these rules for real.
	if huge := maxSide + 1; int64(int(huge)) == huge {
		long, far := good, good
		long.w.dims[1].n, long.w.dims[1].length = int(huge), int(huge)
		far.w.dims[1].stride = int(huge-1) << 8
		assert.ErrorContains(t, try(long, box), "the most is 2^32")
		assert.ErrorContains(t, try(far, box), "less than 2^40")
	}

	require.NoError(t, buf.Close())
	assert.ErrorIs(t, try(good, box), driver.ErrClosed)
}

// What NewTensorMap lets through, the driver must accept.
func TestMapChecksAreComplete(t *testing.T) {
	dev := cudatest.Device(t)
	needCapability(t, dev, 90)
	buf, r := gputest.Make[uint16](t, gputest.Stream(t, dev), 1<<16), newRand(1)
	pick := func(choices ...int) int { return choices[r.IntN(len(choices))] }
	checkConstructed := 0
	for range 4000 {
		rank := 1 + r.IntN(maxRank)
		shape, box, steps := make([]int, rank), make([]int, rank), make([]int, rank)
		for i := range shape {
			shape[i], box[i], steps[i] = pick(1, 3, 8), pick(1, 1, 2, 7, 100, 227, 256), pick(1, 1, 1, 2, 8)
		}
		shape[rank-1], box[rank-1], steps[rank-1] = pick(1, 8, 12, 16), pick(4, 8, 16, 32, 64, 256), 1
		tensor := Of(buf.Slice(0, product(shape)), shape...)
		_, err := NewTensorMap(tensor, box, Every(steps...), Swizzle(pick(0, 0, 32, 64, 128)), Prefetch(pick(0, 64, 128, 256)))
		if err == nil {
			checkConstructed++
		} else {
			require.ErrorIs(t, err, driver.ErrInvalid, "shape %v, box %v, steps %v", shape, box, steps)
		}
	}
	assert.Greater(t, checkConstructed, 400)
}
