package alloc_test

import (
	"errors"
	"runtime"
	"sync"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/plain"
	"github.com/purecuda/purecuda/internal/testutil"
)

func isPinned(t *testing.T, dev *driver.Device, memory []float32) bool {
	table, ctx := gputest.Calls(dev)
	return !testutil.Must(table.Pageable(ctx, plain.Bytes(memory)))(t)
}

func TestKernelsWorkOnARegisteredSlice(t *testing.T) {
	dev := gputest.Device(t)
	x := gputest.Floats(1, 5000)[3:]
	want := timesTwo(x)
	buf := keep(alloc.Register(dev, x, alloc.SameAddress()))(t)
	assert.Equal(t, alloc.PinnedMemory, buf.Kind())
	assert.Same(t, &x[0], &testutil.Must(buf.Host())(t)[0])
	assert.True(t, isPinned(t, dev, x))

	checkCloseWaits(t, buf)
	assert.Equal(t, want, x)
	assert.False(t, isPinned(t, dev, x))

	assert.Zero(t, keep(alloc.Register[float32](dev, nil))(t).Len())
	assert.ErrorContains(t, testutil.ErrOf(alloc.Register(dev, make([]*int, 1))), "refers to Go memory")
}

func TestRegisteredSliceLivesUntilClose(t *testing.T) {
	dev := gputest.Device(t)
	var first weak.Pointer[float32]
	func() {
		x := make([]float32, 5000)
		first = weak.Make(&x[0])
		testutil.Must(alloc.Register(dev, x))(t) // and the buffer is dropped
	}()
	runtime.GC()
	assert.NotNil(t, first.Value())
	require.NoError(t, dev.Close())
	if !dev.Simulated() { // the simulator keeps freed memory, to notice its use
		runtime.GC()
		assert.Nil(t, first.Value())
	}
}

func TestOverlappingRegistrations(t *testing.T) {
	dev := gputest.Device(t)
	x := make([]float32, 5000)
	outer := keep(alloc.Register(dev, x[100:200]))(t)
	for _, part := range [][]float32{x[99:101], x[199:201], x} {
		assert.ErrorContains(t, testutil.ErrOf(alloc.Register(dev, part)), "overlap 400 registered")
	}
	before, after := keep(alloc.Register(dev, x[:100]))(t), keep(alloc.Register(dev, x[200:]))(t)
	inner, same := keep(alloc.Register(dev, x[150:160]))(t), keep(alloc.Register(dev, x[100:200]))(t)

	require.NoError(t, outer.Close())
	require.NoError(t, same.Close())
	s := gputest.Stream(t, dev)
	checkUsable(t, s, inner, inner)
	require.NoError(t, inner.Close())
	assert.False(t, isPinned(t, dev, x[150:]))
	checkUsable(t, s, before, before)
	checkUsable(t, s, after, after)
}

func TestRegistrationOutlivesItsFirstGPU(t *testing.T) {
	first, second := twoGPUs(t)
	x := make([]float32, 100)
	keep(alloc.Register(first, x))(t)
	buf := keep(alloc.Register(second, x))(t)
	require.NoError(t, first.Close())
	checkUsable(t, gputest.Stream(t, second), buf, buf)
}

func TestRegisteringAtOnce(t *testing.T) {
	dev, x := gputest.Device(t), make([]float32, 100)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 25 {
				buf, err := alloc.Register(dev, x)
				assert.NoError(t, err)
				assert.NoError(t, buf.Close())
			}
		})
	}
	group.Wait()
	assert.False(t, isPinned(t, dev, x))
}

func TestRegisterBorrowsWhatIsPinnedAlready(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	table, ctx := gputest.Calls(dev)
	x := make([]float32, 5000)
	require.NoError(t, table.MemHostRegister(ctx, plain.Bytes(x[100:200]), 2))
	defer func() { assert.NoError(t, table.MemHostUnregister(ctx, plain.Bytes(x[100:200]))) }()

	assert.ErrorContains(t, testutil.ErrOf(alloc.Register(dev, x[150:201])), "overrun the driver's allocation there by 4")
	assert.ErrorIs(t, testutil.ErrOf(alloc.Register(dev, x[:150])), cu.ErrorHostMemoryAlreadyRegistered)
	buf := keep(alloc.Register(dev, x[150:200]))(t)
	checkUsable(t, s, buf, buf)
	require.NoError(t, buf.Close())
	assert.True(t, isPinned(t, dev, x[150:]))

	forRecipes(t, []recipe{recipes[1], pinnedByFile}, func(t *testing.T, r recipe) {
		pinned := keep(r.new(dev, 100))(t)
		checkUsable(t, s, keep(alloc.Register(dev, testutil.Must(pinned.Host())(t)))(t), pinned)
	})
	managed := keep(alloc.New[float32](dev, alloc.ManagedMemory, 100))(t)
	assert.ErrorContains(t, testutil.ErrOf(alloc.Register(dev, testutil.Must(managed.Host())(t))), "use Borrow")
}

func TestBorrow(t *testing.T) {
	forRecipes(t, recipes, func(t *testing.T, r recipe) {
		dev := gputest.Device(t)
		owner := keep(r.new(dev, 2<<20/4))(t)
		tail := owner.Slice(owner.Len()-100, owner.Len())
		buf := keep(alloc.Borrow[float32](dev, tail.Addr(), 100))(t)
		assert.Equal(t, r.kind, buf.Kind())
		s := gputest.Stream(t, dev)
		checkUsable(t, s, tail, buf)
		checkCloseWaits(t, buf)
		checkUsable(t, s, tail, tail)

		assert.ErrorContains(t, testutil.ErrOf(alloc.Borrow[float32](dev, tail.Addr(), 101)), "overrun")
		assert.ErrorContains(t, testutil.ErrOf(alloc.Borrow[float32](dev, tail.Addr()+1, 1)), "not aligned")
	})
}

func TestBorrowStopsAtTheEndOfAMapping(t *testing.T) {
	needSharing(t)
	const unit = 2 << 20
	dev := gputest.Device(t)
	table, ctx := gputest.Calls(dev)
	addr := testutil.Must(table.MemAddressReserve(ctx, 2*unit, 0))(t)
	physical := testutil.Must(table.MemCreate(ctx, unit, calls.PhysicalProps{}))(t)
	require.NoError(t, errors.Join(table.MemMap(ctx, addr, unit, physical), table.MemSetAccess(ctx, addr, unit, []calls.Location{{}})))

	require.NoError(t, keep(alloc.Borrow[byte](dev, addr, unit))(t).Close())
	assert.ErrorContains(t, testutil.ErrOf(alloc.Borrow[byte](dev, addr, unit+1)), "overrun")
	require.NoError(t, errors.Join(table.MemUnmap(ctx, addr, unit), table.MemRelease(ctx, physical), table.MemAddressFree(ctx, addr, 2*unit)))
}

func TestBorrowRefusesWhatKernelsWouldFaultOn(t *testing.T) {
	dev := gputest.Device(t)
	assert.ErrorContains(t, testutil.ErrOf(alloc.Borrow[byte](dev, 0, 1)), "address is 0")
	assert.ErrorContains(t, testutil.ErrOf(alloc.Borrow[byte](dev, 4096, 1)), "knows no memory")
	assert.Zero(t, keep(alloc.Borrow[byte](dev, 0, 0))(t).Len())

	first, second := twoGPUs(t)
	elsewhere := keep(alloc.New[byte](second, alloc.DeviceMemory, 1))(t)
	assert.ErrorContains(t, testutil.ErrOf(alloc.Borrow[byte](first, elsewhere.Addr(), 1)), "on GPU 1, not 0")
}
