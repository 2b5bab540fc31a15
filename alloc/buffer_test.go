package alloc_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestMakeZeroesUsedMemory(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	require.NoError(t, gputest.Upload(t, s, gputest.Floats(1, 1001)).Close())
	buf := gputest.Make[float32](t, s, 1001)
	assert.Equal(t, make([]float32, 1001), gputest.Download(t, s, buf))
	assert.Equal(t, 1001, buf.Len())
	assert.Equal(t, 4004, buf.Size())
	assert.Same(t, s.Device(), buf.Device())
}

func TestMakeRefusesBadTypesAndLengths(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	for want, err := range map[string]error{
		"negative":       testutil.ErrOf(alloc.Make[byte](s, -1)),
		"overflow":       testutil.ErrOf(alloc.Make[[16]byte](s, math.MaxInt/8)),
		"*int refers":    testutil.ErrOf(alloc.Make[*int](s, 1)),
		"holds a string": testutil.ErrOf(alloc.Make[[2]struct{ S string }](s, 1)),
		"has no size":    testutil.ErrOf(alloc.Make[struct{}](s, 1)),
		"stream is nil":  testutil.ErrOf(alloc.Make[byte](nil, 1)),
	} {
		assert.ErrorIs(t, err, driver.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestEmptyBufferWorks(t *testing.T) {
	dev := gputest.Device(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	buf := gputest.Upload(t, s, []float32{})
	assert.NoError(t, s.Launch(k.Scale, driver.Cover(0, 256), buf, float32(2), int64(0)))
	assert.Empty(t, gputest.Download(t, s, buf.Slice(0, 0)))
}

func TestSlicesShareOneAllocation(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	buf := gputest.Upload(t, s, []int16{0, 1, 2, 3, 4, 5})
	inner := buf.Slice(1, 5).Slice(1, 3)
	require.NoError(t, async.Upload(t.Context(), s, inner, []int16{-2, -3}))
	assert.Equal(t, []int16{0, 1, -2, -3, 4, 5}, gputest.Download(t, s, buf))

	for _, bounds := range [][2]int{{-1, 1}, {2, 1}, {0, 3}, {math.MaxInt, math.MaxInt}} {
		bad := inner.Slice(bounds[0], bounds[1])
		assert.ErrorIs(t, bad.Err(), driver.ErrInvalid, "%v", bounds)
		assert.ErrorIs(t, async.Upload(t.Context(), s, bad, nil), driver.ErrInvalid, "it is not merely empty")
		assert.NoError(t, bad.Close())
	}
	require.NoError(t, buf.Err())
	require.NoError(t, inner.Close())
	assert.ErrorIs(t, buf.Err(), driver.ErrClosed)
}

func TestZeroBuffer(t *testing.T) {
	var buf alloc.Buffer[struct{}]
	assert.Zero(t, buf.Len())
	assert.Nil(t, buf.Device())
	assert.ErrorIs(t, buf.Slice(0, 0).Err(), driver.ErrInvalid)
	assert.NoError(t, buf.Close())
}

func TestView(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	buf := gputest.Upload(t, s, []float32{1, -2})
	bits, err := alloc.View[uint32](buf)
	require.NoError(t, err)
	assert.Equal(t, []uint32{0x3f800000, 0xc0000000}, gputest.Download(t, s, bits))

	raw, err := alloc.View[byte](buf)
	require.NoError(t, err)
	_, err = alloc.View[uint32](raw.Slice(0, 6))
	assert.ErrorContains(t, err, "not a whole number")
	_, err = alloc.View[uint32](raw.Slice(2, 6))
	assert.ErrorContains(t, err, "not aligned")
	_, err = alloc.View[*byte](raw)
	assert.ErrorIs(t, err, driver.ErrInvalid)
	require.NoError(t, buf.Close())
	_, err = alloc.View[byte](buf)
	assert.ErrorIs(t, err, driver.ErrClosed)
}

func TestFirstUseOnAnotherStreamWaitsForTheZeroing(t *testing.T) {
	dev := gputest.Device(t)
	home, other := gputest.Stream(t, dev), gputest.Stream(t, dev)
	release := gputest.Stall(t, home)
	buf := gputest.Make[int32](t, home, 1)
	require.NoError(t, async.Upload(t.Context(), other, buf, []int32{7}))
	assert.ErrorIs(t, other.Wait(gputest.Soon(t)), context.DeadlineExceeded)
	release()
	require.NoError(t, home.Wait(t.Context()))
	assert.Equal(t, []int32{7}, gputest.Download(t, other, buf))
}
