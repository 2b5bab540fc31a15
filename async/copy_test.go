package async_test

import (
	"bytes"
	"context"
	"math"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

func TestCopyBetweenAnyMemory(t *testing.T) {
	r := newFixture(t)
	targets, sources, copiers := r.arenas(600<<10), r.arenas(700<<10), r.copiers()
	rapid.Check(t, func(t *rapid.T) {
		dst, src, c := pick(t, "dst", targets), pick(t, "src", sources), pick(t, "copier", copiers)
		n := drawSize(t, "n", min(dst.Len(), src.Len()))
		to, from := drawSize(t, "to", dst.Len()-n), drawSize(t, "source", src.Len()-n)
		pad := drawSize(t, "pad", dst.Len()-n-to)
		require.NoError(t, async.Copy(r.ctx, c, dst.Slice(to, to+n+pad), src.Slice(from, from+n), async.PadZero()))
		copy(dst.want[to:], src.want[from:from+n])
		clear(dst.want[to+n : to+n+pad])
		r.finish(t, c)
		dst.verify(t, r)
	})
}

func TestTransferOnAnyCopier(t *testing.T) {
	r := newFixture(t)
	arenas, copiers := r.arenas(2<<20), r.copiers()
	rapid.Check(t, func(t *rapid.T) {
		a, c := pick(t, "arena", arenas), pick(t, "copier", copiers)
		n := drawSize(t, "n", a.Len())
		at := drawSize(t, "at", a.Len()-n)
		src, back := drawBytes(t, n-drawSize(t, "pad", n)), make([]byte, n)
		require.NoError(t, async.Upload(r.ctx, c, a.Slice(at, at+n), src, async.PadZero()))
		require.NoError(t, async.Download(r.ctx, c, back, a.Slice(at, at+n)))
		r.finish(t, c)
		clear(a.want[at : at+n])
		copy(a.want[at:], src)
		a.verify(t, r)
		requireSame(t, a.want[at:at+n], back)
	})
}

func fillCase[T any](t *rapid.T, r *fixture, c async.Copier, a arena) {
	var value T
	width, align := int(unsafe.Sizeof(value)), int(unsafe.Alignof(value))
	pattern := unsafe.Slice((*byte)(unsafe.Pointer(&value)), width)
	period := pick(t, "period", []int{width, width, 1, 2, 4})
	copy(pattern, bytes.Repeat(drawBytes(t, period), width))
	n := drawSize(t, "n", (a.Len()-64)/width)
	at := rapid.IntRange(0, 63).Draw(t, "at") / align * align
	dst, err := alloc.View[T](a.Slice(at, at+n*width))
	require.NoError(t, err)
	require.NoError(t, async.Fill(r.ctx, c, dst, value))
	copy(a.want[at:], bytes.Repeat(pattern, n))
}

func TestFillWithAnyElement(t *testing.T) {
	r := newFixture(t)
	arenas, copiers := r.arenas(1<<20), r.copiers()
	for _, fill := range []func(*rapid.T, *fixture, async.Copier, arena){
		fillCase[byte], fillCase[uint16], fillCase[uint32], fillCase[uint64],
		fillCase[[2]byte], fillCase[[3]byte], fillCase[[4]byte], fillCase[[3]uint16], fillCase[[5]uint32],
	} {
		rapid.Check(t, func(t *rapid.T) {
			a, c := pick(t, "arena", arenas), pick(t, "copier", copiers)
			fill(t, r, c, a)
			r.finish(t, c)
			a.verify(t, r)
		})
	}
}

func padsWithNaN[T comparable](t *testing.T, r *fixture, one T, value func(T) float64) {
	for _, c := range r.copiers() {
		a, b := ready[T](t, r.dev, alloc.DeviceMemory, 5), ready[T](t, r.dev, alloc.DeviceMemory, 9)
		require.NoError(t, async.Upload(r.ctx, c, a, []T{one, one}, async.PadNaN()))
		require.NoError(t, async.Copy(r.ctx, c, b, a.Slice(1, 4), async.PadNaN()))
		r.finish(t, c)
		for i, v := range gputest.Download(t, r.s, b) {
			assert.True(t, i == 0 && v == one || i > 0 && math.IsNaN(value(v)), "element %d is %v", i, v)
		}
	}
}

func TestPadWithNaN(t *testing.T) {
	type celsius float32
	r := newFixture(t)
	padsWithNaN(t, r, 1, func(v float64) float64 { return v })
	padsWithNaN(t, r, 1, func(v celsius) float64 { return float64(v) })
	padsWithNaN(t, r, alloc.ToFloat16(1), func(v alloc.Float16) float64 { return float64(v.Float32()) })
	padsWithNaN(t, r, alloc.ToBFloat16(1), func(v alloc.BFloat16) float64 { return float64(v.Float32()) })

	err := async.Upload(r.ctx, r.s, gputest.Make[uint16](t, r.s, 1), []uint16{1}, async.PadNaN())
	assert.ErrorIs(t, err, driver.ErrInvalid)
	assert.ErrorContains(t, err, "uint16 has no NaN")
}

func TestCopiesBetweenGPUs(t *testing.T) {
	for _, access := range []bool{false, true} {
		r := simulatedFixture(t, cudatest.Devices(2))
		peer, err := cudatest.SimulatorOf(r.dev).Open(1)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, peer.Close()) })
		near, far := r.arena(alloc.DeviceMemory, 400), fixtureOf(t, peer).arena(alloc.DeviceMemory, 401)
		if access {
			require.NoError(t, r.dev.EnablePeerAccess(peer))
			require.NoError(t, async.Fill(r.ctx, r.s, far.Slice(400, 401), 7))
			far.want[400] = 7
		} else {
			assert.ErrorContains(t, async.Fill(r.ctx, r.s, far.Buffer, 7), "EnablePeerAccess")
		}

		require.NoError(t, async.Copy(r.ctx, r.s, far.Slice(0, 50), near.Slice(0, 50)))
		copy(far.want, near.want[:50])
		require.NoError(t, async.Copy2D(r.ctx, r.s, near.Slice(0, 50), far.Slice(50, 100), async.Rect{Rows: 2, Cols: 3, DstStride: 9}))
		copy(near.want, far.want[50:53])
		copy(near.want[9:], far.want[53:56])
		var dst, src []alloc.Buffer[byte]
		var rows [][]byte
		for i := 100; i < 300; i += 10 {
			dst, src, rows = append(dst, far.Slice(i, i+5)), append(src, near.Slice(i, i+5)), append(rows, make([]byte, 5))
			copy(far.want[i:], near.want[i:i+5])
		}
		require.NoError(t, async.CopyBatch(r.ctx, r.s, dst, src))
		require.NoError(t, async.DownloadBatch(r.ctx, r.s, rows, dst))
		assert.Equal(t, near.want[290:295], rows[19])
		near.verify(t, r)
		far.verify(t, r)
	}
}

func TestCopiesCanBeCaptured(t *testing.T) {
	r := newFixture(t)
	src := gputest.Make[uint64](t, r.s, 1000)
	for _, kind := range []alloc.Kind{alloc.DeviceMemory, alloc.PinnedMemory} {
		dst := ready[uint64](t, r.dev, kind, 40_000)
		const wide = 0x0102030405060708
		graph, err := r.dev.Capture(func(s *driver.Stream) error {
			require.NoError(t, async.Fill(r.ctx, s, dst, wide))
			require.NoError(t, async.Copy(r.ctx, s, dst.Slice(0, 1010), src, async.PadZero()))
			require.NoError(t, async.Copy2D(r.ctx, s, dst.Slice(2000, 3000), src, async.Rect{Rows: 10, Cols: 1, SrcStride: 100}))
			var to, from []alloc.Buffer[uint64]
			for i := range 400 {
				to, from = append(to, dst.Slice(3000+i, 3001+i)), append(from, src.Slice(999-i, 1000-i))
			}
			require.NoError(t, async.CopyBatch(r.ctx, s, to, from))

			host := make([]uint64, 1000)
			_, checkpointErr := async.Checkpoint(s)
			for _, err := range []error{
				checkpointErr,
				async.After(r.ctx, s, new(async.Completion)),
				async.Fill(r.ctx, async.Blocking(s), dst, 0),
				async.Upload(r.ctx, s, dst, host, async.PadZero()),
				async.Download2D(r.ctx, s, host, src, async.Rect{Rows: 1, Cols: 1}),
				async.UploadBatch(r.ctx, s, to[:1], [][]uint64{{1}}),
			} {
				assert.ErrorIs(t, err, driver.ErrCapturing)
			}
			return nil
		})
		require.NoError(t, err)
		for replay := range uint64(2) {
			data, want := make([]uint64, 1000), slices.Repeat([]uint64{wide}, dst.Len())
			for i := range data {
				data[i] = uint64(i) + replay<<40
			}
			clear(want[copy(want, data):1010])
			for i := range 10 {
				want[2000+i] = data[100*i]
			}
			for i := range 400 {
				want[3000+i] = data[999-i]
			}
			require.NoError(t, async.Upload(r.ctx, r.s, src, data))
			require.NoError(t, r.s.LaunchGraph(graph))
			requireSame(t, want, gputest.Download(t, r.s, dst))
		}
		require.NoError(t, graph.Close())
	}
}

// The driver makes a copy from host memory to host memory wait for its stream.
func TestCopiesWithinHostMemoryDoNotWait(t *testing.T) {
	r := newFixture(t)
	a, b := ready[uint64](t, r.dev, alloc.PinnedMemory, 1<<16), ready[uint64](t, r.dev, alloc.PinnedMemory, 1<<16)
	queue := func(value uint64) {
		require.NoError(t, async.Fill(r.ctx, r.s, a, value))
		require.NoError(t, async.Copy(r.ctx, r.s, b, a))
		require.NoError(t, async.Copy2D(r.ctx, r.s, b, a, async.Rect{Rows: 3, Cols: 2, DstStride: 5}))
	}
	queue(1) // loads what the driver loads on first use
	require.NoError(t, r.s.Wait(r.ctx))
	release := gputest.Stall(t, r.s)
	queue(2)
	assert.ErrorIs(t, r.s.Wait(gputest.Soon(t)), context.DeadlineExceeded)
	release()
	require.NoError(t, r.s.Wait(r.ctx))
	requireSame(t, slices.Repeat([]uint64{2}, b.Len()), hostOf(t, b))
}

func TestBlockingCopierWaits(t *testing.T) {
	r := newFixture(t)
	buf := ready[int32](t, r.dev, alloc.PinnedMemory, 100)
	require.NoError(t, async.Fill(r.ctx, async.Blocking(r.s), buf, 5))
	assert.Equal(t, int32(5), hostOf(t, buf)[99])

	release := gputest.Stall(t, r.s)
	assert.ErrorIs(t, async.Fill(gputest.Soon(t), async.Blocking(r.s), buf, 6), context.DeadlineExceeded)
	release()
}
