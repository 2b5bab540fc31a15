package async_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// machine is several simulated GPUs with a stream each.
type machine []*driver.Stream

func newMachine(t *testing.T, gpus int, peerAccess bool) (m machine) {
	first, simulator := gputest.Simulated(t, cudatest.Devices(gpus))
	m = machine{gputest.Stream(t, first)}
	for ordinal := 1; ordinal < gpus; ordinal++ {
		dev := testutil.Must(simulator.Open(ordinal))(t)
		t.Cleanup(func() { assert.NoError(t, dev.Close()) })
		m = append(m, gputest.Stream(t, dev))
	}
	for _, a := range m {
		for _, b := range m {
			if peerAccess {
				require.NoError(t, a.Device().EnablePeerAccess(b.Device()))
			}
		}
	}
	return m
}

type memoryKind func(t *testing.T, s *driver.Stream, n int) (alloc.Buffer[byte], error)

func memoryKinds() map[string]memoryKind {
	dedicated := func(kind alloc.Kind, options ...alloc.Option) memoryKind {
		return func(_ *testing.T, s *driver.Stream, n int) (alloc.Buffer[byte], error) {
			return alloc.New[byte](s.Device(), kind, n, options...)
		}
	}
	borrowed := func(kind memoryKind) memoryKind {
		return func(t *testing.T, s *driver.Stream, n int) (alloc.Buffer[byte], error) {
			owner := kind.filled(t, s, make([]byte, n))
			return alloc.Borrow[byte](s.Device(), owner.Addr(), n)
		}
	}
	kinds := map[string]memoryKind{
		"plain": dedicated(alloc.DeviceMemory), "pinned": dedicated(alloc.PinnedMemory), "managed": dedicated(alloc.ManagedMemory),
		"pool": func(t *testing.T, s *driver.Stream, n int) (alloc.Buffer[byte], error) {
			return alloc.Make[byte](s, n, alloc.From(testutil.Must(alloc.NewPool(s.Device(), 0))(t)))
		},
	}
	kinds["borrowed pool"] = borrowed(kinds["pool"])
	if runtime.GOOS == "linux" {
		kinds["mapped"] = dedicated(alloc.DeviceMemory, alloc.ShareByFile())
		kinds["mapped pinned"] = dedicated(alloc.PinnedMemory, alloc.ShareByFile())
		kinds["borrowed mapped"] = borrowed(kinds["mapped"])
	}
	return kinds
}

// filled returns a buffer of data, which every stream may use at once.
func (k memoryKind) filled(t *testing.T, s *driver.Stream, data []byte) alloc.Buffer[byte] {
	buf := testutil.Must(k(t, s, len(data)))(t)
	t.Cleanup(func() { assert.NoError(t, buf.Close()) })
	require.NoError(t, async.Upload(t.Context(), async.Blocking(s), buf, data))
	return buf
}

func numbered(n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(1 + i%251)
	}
	return data
}

// inFifths returns five parts that together make a whole, and of which no two in a row adjoin.
func inFifths[S any](n int, slice func(low, high int) S) (parts []S) {
	for _, i := range []int{0, 2, 4, 1, 3} {
		parts = append(parts, slice(i*n/5, (i+1)*n/5))
	}
	return parts
}

// inHalves copies rows of 50 elements as two rectangles.
func inHalves(n int, copyFrom func(offset int, rect async.Rect) error) error {
	rect := async.Rect{Rows: n / 50, Cols: 25, DstStride: 50, SrcStride: 50}
	return errors.Join(copyFrom(0, rect), copyFrom(25, rect))
}

var bufferCopies = map[string]func(context.Context, *driver.Stream, alloc.Buffer[byte], alloc.Buffer[byte]) error{
	"Copy": func(ctx context.Context, s *driver.Stream, dst, src alloc.Buffer[byte]) error {
		return async.Copy(ctx, s, dst, src)
	},
	"CopyBatch": func(ctx context.Context, s *driver.Stream, dst, src alloc.Buffer[byte]) error {
		return async.CopyBatch(ctx, s, inFifths(dst.Len(), dst.Slice), inFifths(src.Len(), src.Slice))
	},
	"Copy2D": func(ctx context.Context, s *driver.Stream, dst, src alloc.Buffer[byte]) error {
		return inHalves(dst.Len(), func(offset int, rect async.Rect) error {
			return async.Copy2D(ctx, s, dst.Slice(offset, dst.Len()), src.Slice(offset, src.Len()), rect)
		})
	},
}

func TestEveryKindOfMemoryIsCopiedBetweenGPUs(t *testing.T) {
	data, zeros := numbered(500), make([]byte, 500)
	for _, peerAccess := range []bool{false, true} {
		for dstName, dstKind := range memoryKinds() {
			t.Run(fmt.Sprintf("to %s, peer access %t", dstName, peerAccess), func(t *testing.T) {
				m := newMachine(t, 3, peerAccess)
				dst := dstKind.filled(t, m[0], zeros)
				for srcName, srcKind := range memoryKinds() {
					for _, gpus := range []struct{ src, stream int }{{1, 0}, {1, 1}, {1, 2}, {0, 1}} {
						src, s := srcKind.filled(t, m[gpus.src], data), m[gpus.stream]
						for name, run := range bufferCopies {
							require.NoError(t, async.Upload(t.Context(), async.Blocking(m[0]), dst, zeros))
							require.NoError(t, errors.Join(run(t.Context(), s, dst, src), s.Wait(t.Context())), "%s from %s, %+v", name, srcName, gpus)
							require.Equal(t, data, gputest.Download(t, m[0], dst), "%s from %s, %+v", name, srcName, gpus)
						}
					}
				}
			})
		}
	}
}

func TestEveryKindOfMemoryIsTransferredOnAnotherGPUsStream(t *testing.T) {
	for name, kind := range memoryKinds() {
		for _, peerAccess := range []bool{false, true} {
			for _, n := range []int{500, 10_000, 600_000} { // each takes another path
				t.Run(fmt.Sprint(name, n, peerAccess), func(t *testing.T) {
					m, ctx := newMachine(t, 2, peerAccess), t.Context()
					s, data, got := m[1], numbered(n), make([]byte, n)
					buf := kind.filled(t, m[0], got)
					rows := func(all []byte) [][]byte { return inFifths(n, func(low, high int) []byte { return all[low:high] }) }
					for i, pair := range [][2]func() error{
						{func() error { return async.Upload(ctx, s, buf, data) }, func() error { return async.Download(ctx, s, got, buf) }},
						{
							func() error { return async.UploadBatch(ctx, s, inFifths(n, buf.Slice), rows(data)) },
							func() error { return async.DownloadBatch(ctx, s, rows(got), inFifths(n, buf.Slice)) },
						},
						{func() error {
							return inHalves(n, func(at int, r async.Rect) error { return async.Upload2D(ctx, s, buf.Slice(at, n), data[at:], r) })
						}, func() error {
							return inHalves(n, func(at int, r async.Rect) error { return async.Download2D(ctx, s, got[at:], buf.Slice(at, n), r) })
						}},
						{func() error {
							return testutil.ErrOf(testutil.Must(async.NewCursor(ctx, s, buf))(t).ReadFrom(bytes.NewReader(data)))
						}, func() error {
							return testutil.ErrOf(testutil.Must(async.NewCursor(ctx, s, buf))(t).WriteTo(bytes.NewBuffer(got[:0])))
						}},
					} {
						slices.Reverse(data)
						require.NoError(t, errors.Join(pair[0](), pair[1]()), i)
						require.True(t, bytes.Equal(data, got), i)
					}
				})
			}
		}
	}
}

func TestCapturedCopyOfVirtualMemoryBetweenGPUs(t *testing.T) {
	data, kinds := numbered(300_000), memoryKinds()
	for name, run := range bufferCopies {
		m := newMachine(t, 2, true)
		pooled, plain := kinds["pool"].filled(t, m[0], data), kinds["plain"].filled(t, m[1], make([]byte, len(data)))

		// The refusal leaves the capture valid.
		graph := testutil.Must(m[1].Device().Capture(func(s *driver.Stream) error {
			assert.ErrorIs(t, run(t.Context(), s, plain, pooled), driver.ErrCapturing, name)
			return async.Fill(t.Context(), s, plain, 0)
		}))(t)
		require.NoError(t, graph.Close())

		graph = testutil.Must(m[0].Device().Capture(func(s *driver.Stream) error { return run(t.Context(), s, plain, pooled) }))(t)
		require.NoError(t, errors.Join(m[0].LaunchGraph(graph), m[0].Wait(t.Context()), graph.Close()))
		assert.True(t, bytes.Equal(data, gputest.Download(t, m[1], plain)), name)
	}
}

func TestFillOfMemoryThatIsMappedForAPeer(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the simulator shares memory only on Linux")
	}
	m := newMachine(t, 2, false)
	buf := testutil.Must(alloc.New[[3]byte](m[0].Device(), alloc.DeviceMemory, 1000, alloc.ShareByFile(), alloc.Peers(m[1].Device())))(t)
	defer buf.Close()
	require.NoError(t, async.Fill(t.Context(), m[1], buf, [3]byte{1, 2, 3}))
	assert.Equal(t, slices.Repeat([][3]byte{{1, 2, 3}}, 1000), gputest.Download(t, m[1], buf))
}
