package async_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/measure"
)

// randomData is random data that tests only read. It is longer than the slots that
// one transfer may have, so that they are used again.
var randomData = sync.OnceValue(func() []byte { return measure.Random(1, 41<<20) })

func sameBytes(t testing.TB, want, got []byte) {
	t.Helper()
	assert.True(t, bytes.Equal(want, got), "%d bytes changed on their way", len(want))
}

func TestTransferAnyLengthAndAlignment(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	r := rand.New(rand.NewPCG(1, 1))
	sizes := []int{1, 2, 3, 40<<20 + 1}
	for _, edge := range []int{4 << 10, 64 << 10, 256 << 10, 1 << 20, 2 << 20} {
		sizes = append(sizes, edge-1, edge, edge+1)
	}
	for range 8 {
		sizes = append(sizes, 1+r.IntN(1<<r.IntN(24)))
	}
	for _, size := range sizes {
		margin := 1 + r.IntN(64)
		buf := gputest.Make[byte](t, s, size+2*margin)
		want := randomData()[r.IntN(64):][:size]
		if r.IntN(2) == 0 {
			require.NoError(t, s.Wait(t.Context())) // an idle stream takes another path
		}
		src := bytes.Clone(want)
		require.NoError(t, async.Upload(t.Context(), s, buf.Slice(margin, margin+size), src))
		clear(src) // it is the caller's again

		got := gputest.Download(t, s, buf)
		sameBytes(t, want, got[margin:][:size])
		assert.Equal(t, make([]byte, 2*margin), append(got[:margin], got[margin+size:]...), "the neighbours of %d bytes", size)
		require.NoError(t, buf.Close())
	}
}

func TestTransferOnAnyNumberOfCores(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, cores := range []int{1, 2, 16} {
		runtime.GOMAXPROCS(cores)
		want := randomData()[cores:][:9<<20]
		sameBytes(t, want, gputest.Download(t, s, gputest.Upload(t, s, want)))
	}
}

func TestTransferOver4GiB(t *testing.T) {
	dev := cudatest.GPU(t) // the simulator would take too long
	size := int64(4<<30 + 12345)
	if free, _, _ := dev.MemoryInfo(); free < size*5/4 || size > math.MaxInt {
		t.Skip("not enough memory")
	}
	s := gputest.Stream(t, dev)
	period := randomData()[:1_000_003] // a prime, so that no wrapped offset lands on the same bytes
	data := make([]byte, size)
	for rest := data; len(rest) > 0; {
		rest = rest[copy(rest, period):]
	}
	buf := gputest.Upload(t, s, data)
	sameBytes(t, data[size-1000:], gputest.Download(t, s, buf.Slice(len(data)-1000, len(data))))
	clear(data)
	require.NoError(t, async.Download(t.Context(), s, data, buf))
	for part := range slices.Chunk(data, len(period)) {
		require.True(t, bytes.Equal(period[:len(part)], part))
	}
}

func TestTransferIsOrderedWithKernels(t *testing.T) {
	dev := gputest.Device(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	for _, n := range []int{100, 100_000, 3_000_000} {
		x := gputest.Floats(1, n)
		buf := gputest.Make[float32](t, s, n)
		require.NoError(t, s.Launch(k.Spin, driver.Cover(1, 1), 2*time.Millisecond))
		require.NoError(t, s.Launch(k.Scale, driver.Cover(n, 256), buf, float32(0), int64(n)))
		require.NoError(t, async.Upload(t.Context(), s, buf, x))
		require.NoError(t, s.Launch(k.Spin, driver.Cover(1, 1), 2*time.Millisecond))
		require.NoError(t, s.Launch(k.Scale, driver.Cover(n, 256), buf, float32(2), int64(n)))
		got := gputest.Download(t, s, buf)
		assert.True(t, slices.EqualFunc(x, got, func(a, b float32) bool { return 2*a == b }), "%d elements", n)
	}
}

func TestTransferFromManyGoroutines(t *testing.T) {
	dev := gputest.Device(t)
	streams := []*driver.Stream{gputest.Stream(t, dev), gputest.Stream(t, dev), gputest.Stream(t, dev)}
	var wg sync.WaitGroup
	for g := range 40 { // more than the ring has slots
		r, s := rand.New(rand.NewPCG(2, uint64(g))), streams[g%len(streams)]
		buf := gputest.Make[byte](t, s, 1+r.IntN(1<<(16+g%7)))
		wg.Go(func() {
			got := make([]byte, buf.Len())
			for range 3 {
				want := randomData()[r.IntN(1<<20):][:len(got)]
				assert.NoError(t, async.Upload(t.Context(), s, buf, want))
				assert.NoError(t, async.Download(t.Context(), s, got, buf))
				sameBytes(t, want, got)
			}
		})
	}
	wg.Wait()
	if sim := cudatest.SimulatorOf(dev); sim != nil {
		assert.LessOrEqual(t, sim.Calls("cuMemHostAlloc"), 16, "slots of 4 MiB")
	}
}

func TestUploadFromPinnedMemoryIsReadAtOnce(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	table, c := gputest.Calls(dev)
	pinned, err := table.MemHostAlloc(c, 32<<10, calls.HostDeviceMap)
	require.NoError(t, err)
	for _, size := range []int{100, len(pinned)} {
		buf := gputest.Make[byte](t, s, size)
		copy(pinned, randomData())
		release := gputest.Stall(t, s)
		require.NoError(t, async.Upload(t.Context(), s, buf, pinned[:size]))
		clear(pinned)
		release()
		sameBytes(t, randomData()[:size], gputest.Download(t, s, buf))
	}
	require.NoError(t, table.MemFreeHost(c, pinned))
}

func TestUploadIsReadAtOnceWhereTheGPUSharesPageTables(t *testing.T) {
	dev, _ := gputest.Simulated(t, cudatest.Attribute(cu.DeviceAttributePageableMemoryAccessUsesHostPageTables, 1))
	s := gputest.Stream(t, dev)
	for _, size := range []int{100, 32 << 10} {
		buf, src := gputest.Make[byte](t, s, size), slices.Clone(randomData()[:size])
		release := gputest.Stall(t, s)
		require.NoError(t, async.Upload(t.Context(), s, buf, src))
		clear(src)
		release()
		sameBytes(t, randomData()[:size], gputest.Download(t, s, buf))
	}
}

func TestCancelledTransferLetsGoOfTheSlice(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	want := randomData()[:20<<20]
	buf := gputest.Upload(t, s, want)
	for _, size := range []int{10, len(want)} {
		release := gputest.Stall(t, s)
		got := make([]byte, size)
		assert.ErrorIs(t, async.Download(gputest.Soon(t), s, got, buf.Slice(0, size)), context.DeadlineExceeded)
		release()
		require.NoError(t, s.Wait(t.Context()))
		sameBytes(t, make([]byte, size), got)
	}

	release := gputest.Stall(t, s)
	src := bytes.Clone(want)
	assert.ErrorIs(t, async.Upload(gputest.Soon(t), s, buf, src), context.DeadlineExceeded)
	clear(src)
	release()
	sameBytes(t, want, gputest.Download(t, s, buf))
}

// countdown is a context that ends after it has been looked at n times.
type countdown struct {
	context.Context
	cancel context.CancelFunc
	left   *int
}

func (c countdown) Err() error {
	if *c.left--; *c.left < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestTransferCancelledAtAnyPoint(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	want := randomData()[:3<<20]
	buf, host := gputest.Upload(t, s, want), make([]byte, len(want))
	for point := range 25 {
		after := func() context.Context {
			ctx, cancel := context.WithCancel(t.Context())
			t.Cleanup(cancel)
			left := point
			return countdown{ctx, cancel, &left}
		}
		// With -race, each write to host finds a goroutine that still touches it.
		copy(host, want)
		if err := async.Upload(after(), s, buf, host); err != nil {
			require.ErrorIs(t, err, context.Canceled)
		}
		clear(host)
		if err := async.Download(after(), s, host, buf); err != nil {
			require.ErrorIs(t, err, context.Canceled)
		}
		clear(host)
		sameBytes(t, want, gputest.Download(t, s, buf))
		sameBytes(t, make([]byte, len(host)), host)
	}
}

func TestSmallUploadsCannotBlockBeyondCancelling(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	buf := gputest.Make[byte](t, s, 64<<10)
	for _, size := range []int{1, buf.Len()} {
		release := gputest.Stall(t, s)
		ctx, err := gputest.Soon(t), error(nil)
		queued := 0
		for ; err == nil; queued++ {
			err = async.Upload(ctx, s, buf.Slice(0, size), randomData()[:size])
		}
		release()
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Less(t, queued, 500, "the driver's queue takes about a thousand")
		assert.Less(t, queued*size, 2<<20, "or 4 MiB")
		require.NoError(t, s.Wait(t.Context()))
	}
}

func TestStalledStreamsLeaveTheRingToOthers(t *testing.T) {
	dev, _ := gputest.Simulated(t) // on a GPU, streams can hold each other up in its queues
	var stalled sync.WaitGroup
	var releases []func()
	want := randomData()[:1<<20+1]
	for i := range 20 {
		s := gputest.Stream(t, dev)
		buf := gputest.Upload(t, s, want)
		require.NoError(t, s.Wait(t.Context()))
		releases = append(releases, gputest.Stall(t, s))
		stalled.Go(func() {
			got := make([]byte, len(want))
			if i%2 == 0 {
				assert.NoError(t, async.Upload(t.Context(), s, buf, want))
			}
			assert.NoError(t, async.Download(t.Context(), s, got, buf))
			sameBytes(t, want, got)
		})
	}
	time.Sleep(20 * time.Millisecond) // for them to take what they can
	s := gputest.Stream(t, dev)
	sameBytes(t, randomData(), gputest.Download(t, s, gputest.Upload(t, s, randomData())))
	for _, release := range releases {
		release()
	}
	stalled.Wait()
}

func TestTransferChecksItsArguments(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	buf, closed := gputest.Make[int32](t, s, 3), gputest.Make[int32](t, s, 3)
	require.NoError(t, closed.Close())
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range []struct {
		ctx  context.Context
		s    *driver.Stream
		buf  alloc.Buffer[int32]
		n    int
		want error
	}{
		{t.Context(), s, buf, 2, driver.ErrInvalid},
		{t.Context(), s, buf, 4, driver.ErrInvalid},
		{t.Context(), nil, buf, 3, driver.ErrInvalid},
		{t.Context(), s, alloc.Buffer[int32]{}, 0, driver.ErrInvalid},
		{t.Context(), s, closed, 3, driver.ErrClosed},
		{nil, s, buf, 3, driver.ErrInvalid},
		{ended, s, buf, 3, context.Canceled},
	} {
		x := slices.Repeat([]int32{7}, c.n)
		assert.ErrorIs(t, async.Upload(c.ctx, c.s, c.buf, x), c.want)
		assert.ErrorIs(t, async.Download(c.ctx, c.s, x, c.buf), c.want)
		assert.Equal(t, slices.Repeat([]int32{7}, c.n), x)
	}
	assert.Equal(t, []int32{0, 0, 0}, gputest.Download(t, s, buf))
}

func TestTransferSurvivesEachFailingCall(t *testing.T) {
	want := randomData()[:300<<10] // in four chunks
	for nth := 1; ; nth++ {
		dev, sim := gputest.Simulated(t)
		s := gputest.Stream(t, dev)
		buf, got := gputest.Make[byte](t, s, len(want)), make([]byte, len(want))
		roundTrip := func() error {
			if err := async.Upload(t.Context(), s, buf, want); err != nil {
				return err
			}
			return async.Download(t.Context(), s, got, buf)
		}
		stop, err := sim.Fail(cudatest.AnyCall, nth, cu.ErrorOperatingSystem)
		require.NoError(t, err)
		err = roundTrip()
		failed := stop()
		if err != nil {
			require.ErrorIs(t, err, cu.ErrorOperatingSystem, failed)
			require.NoError(t, roundTrip(), "after %s failed", failed)
		}
		sameBytes(t, want, got)
		require.NoError(t, errors.Join(buf.Close(), dev.Close()))
		if failed == "" || nth == 40 { // by then it is only polling
			return
		}
	}
}
