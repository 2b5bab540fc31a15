package alloc_test

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	simulator "github.com/purecuda/purecuda/internal/sim"
	"github.com/purecuda/purecuda/internal/testutil"
)

// subject is a resource, or a stack of them, that must keep the rules of alloc.Resource.
type subject struct {
	name  string
	kind  alloc.Kind
	waits bool // Free waits for its fence
	build func(testing.TB, *driver.Device) alloc.Resource
}

// layer puts a resource on top of another.
type layer func(*driver.Device, alloc.Resource) (alloc.Resource, error)

func cached(dev *driver.Device, r alloc.Resource) (alloc.Resource, error) {
	return alloc.NewCache(dev, r)
}
func metered(_ *driver.Device, r alloc.Resource) (alloc.Resource, error)  { return alloc.NewMeter(r) }
func debugged(_ *driver.Device, r alloc.Resource) (alloc.Resource, error) { return alloc.NewDebug(r) }
func limitedTo(bytes int64) layer {
	return func(_ *driver.Device, r alloc.Resource) (alloc.Resource, error) { return alloc.NewLimit(r, bytes) }
}

func budgeted(bytes int64) layer {
	return func(_ *driver.Device, r alloc.Resource) (alloc.Resource, error) { return alloc.NewBudget(r, bytes) }
}

func supplied(kind alloc.Kind) layer {
	return func(dev *driver.Device, _ alloc.Resource) (alloc.Resource, error) {
		return alloc.NewSupplier(dev, kind)
	}
}

func pooled(dev *driver.Device, _ alloc.Resource) (alloc.Resource, error) {
	return alloc.NewPool(dev, math.MaxInt64)
}

func byDefault(dev *driver.Device, _ alloc.Resource) (alloc.Resource, error) {
	return alloc.DefaultCache(dev)
}

// stacked builds layers from the bottom up, and leaves them to the device.
func stacked(layers ...layer) func(testing.TB, *driver.Device) alloc.Resource {
	return func(t testing.TB, dev *driver.Device) (r alloc.Resource) {
		for _, l := range layers {
			r = testutil.Must(l(dev, r))(t)
		}
		return r
	}
}

func subjects() []subject {
	device := supplied(alloc.DeviceMemory)
	all := []subject{
		{"default", alloc.DeviceMemory, false, stacked(byDefault)},
		{"pool", alloc.DeviceMemory, false, stacked(pooled)},
		{"cache on pool", alloc.DeviceMemory, false, stacked(pooled, cached)},
		{"cache on cache", alloc.DeviceMemory, false, stacked(byDefault, cached)},
		{"cache on limit", alloc.DeviceMemory, false, stacked(device, limitedTo(1<<30), cached)},
		{"meter on limit on cache", alloc.DeviceMemory, false, stacked(byDefault, limitedTo(1<<30), metered)},
		{"budget on cache", alloc.DeviceMemory, false, stacked(byDefault, budgeted(1<<30))},
		{"cache on budget", alloc.DeviceMemory, false, stacked(device, budgeted(1<<30), cached)},
		{"limit on debug on pool", alloc.DeviceMemory, true, stacked(pooled, debugged, limitedTo(1<<30))},
	}
	for bits := range 8 {
		config := alloc.StackConfig{NoCache: bits&1 != 0, Debug: bits&2 != 0, Managed: bits&4 != 0}
		kinds := []alloc.Kind{alloc.DeviceMemory, alloc.PinnedMemory}
		if config.Managed {
			kinds = []alloc.Kind{alloc.ManagedMemory}
		}
		for _, kind := range kinds {
			name := fmt.Sprintf("%v cache=%t debug=%t", kind, !config.NoCache, config.Debug)
			all = append(all, subject{name, kind, config.NoCache || config.Debug, func(t testing.TB, dev *driver.Device) alloc.Resource {
				stack := testutil.Must(alloc.NewStack(dev, config))(t)
				if kind == alloc.PinnedMemory {
					return stack.Host
				}
				return stack.Main
			}})
		}
	}
	return all
}

func TestConformance(t *testing.T) {
	for _, rule := range []struct {
		name  string
		check func(*testing.T, subject)
	}{
		{"blocks are sound", checkBlocks},
		{"buffers are zeroed and keep their data", checkData},
		{"nothing is reused early", checkNoEarlyReuse},
		{"goroutines share it", checkGoroutines},
		{"a capture stays valid", checkCapture},
		{"simulated peers", checkPeers},
		{"bad calls are refused", checkRefusals},
		{"the device takes all back", checkDeviceClose},
		{"simulated exhaustion", checkExhaustion},
		{"simulated failures", checkFailures},
		{"simulated fault", checkFault},
	} {
		for _, r := range subjects() {
			t.Run(rule.name+"/"+r.name, func(t *testing.T) { rule.check(t, r) })
		}
	}
}

func overlap(a cu.DevicePtr, aSize int, b cu.DevicePtr, bSize int) bool {
	return a < b+cu.DevicePtr(bSize) && b < a+cu.DevicePtr(aSize)
}

func checkBlocks(t *testing.T, sub subject) {
	dev := cudatest.Device(t)
	r, s := sub.build(t, dev), gputest.Stream(t, dev)
	var blocks []alloc.Block
	for _, size := range []int{1, 255, 256, 257, 1, 4097, mib + 1} {
		b := testutil.Must(r.Allocate(s, size))(t)
		assert.Equal(t, size, b.Size)
		assert.Equal(t, sub.kind, b.Kind)
		assert.Zero(t, b.Addr%256)
		if sub.kind == alloc.DeviceMemory {
			assert.Nil(t, b.Host)
		} else {
			assert.Equal(t, []int{size, size}, []int{len(b.Host), cap(b.Host)})
		}
		assert.False(t, slices.ContainsFunc(blocks, func(o alloc.Block) bool { return overlap(o.Addr, o.Size, b.Addr, b.Size) }))
		blocks = append(blocks, b)
	}
	for _, b := range blocks {
		require.NoError(t, r.Free(b, alloc.Fence{}))
	}
	if r, ok := r.(interface{ Stats() alloc.Stats }); ok {
		stats := r.Stats()
		assert.Equal(t, alloc.Stats{Allocations: 7, Frees: 7, Cached: stats.Cached, Peak: stats.Peak}, stats)
		assert.Greater(t, stats.Peak, int64(mib))
	}
}

func checkData(t *testing.T, sub subject) {
	dev := cudatest.Device(t, withPaint()...)
	from, p := alloc.From(sub.build(t, dev)), newPainters(t, dev, 1)[0]
	for value := range uint32(3) {
		buf := testutil.Must(alloc.Make[uint32](p.s, 1001, from))(t)
		assert.Equal(t, sub.kind, buf.Kind())
		if host, err := buf.Host(); err == nil {
			assert.Equal(t, make([]uint32, 1001), host, "without waiting")
		}
		require.NoError(t, errors.Join(p.verify(buf, 0), p.paint(buf, value+1)))
		assert.Equal(t, slices.Repeat([]uint32{value + 1}, 1001), gputest.Download(t, p.s, buf))
		require.NoError(t, buf.Close())
	}
	assert.Zero(t, p.mistakes(t))
}

func checkNoEarlyReuse(t *testing.T, sub subject) {
	dev := cudatest.Device(t, withPaint()...)
	r, painters := sub.build(t, dev), newPainters(t, dev, 2)
	from := alloc.From(r)
	home, reader := painters[0], painters[1]
	old := uninitialized(t, home.s, 4096, from)
	require.NoError(t, errors.Join(home.paint(old, 1), home.s.Wait(t.Context())))
	release := gputest.Stall(t, reader.s)
	require.NoError(t, reader.verify(old, 1))

	closed := make(chan error, 1)
	go func() { closed <- old.Close() }()
	if sub.waits {
		select {
		case <-closed:
			require.Fail(t, "Close did not wait")
		case <-gputest.Soon(t).Done():
		}
		release()
		require.NoError(t, <-closed)
	} else {
		require.NoError(t, <-closed)
	}
	next := uninitialized(t, home.s, 4096, from)
	defer next.Close()
	require.NoError(t, home.paint(next, 2))
	if dev.Simulated() && next.Addr() != old.Addr() {
		require.NoError(t, home.s.Wait(t.Context()))
	}
	if _, pool := r.(*alloc.Pool); !sub.waits && !pool { // the driver may have home wait instead
		assert.False(t, overlap(old.Addr(), 4096, next.Addr(), 4096))
	}
	release()
	assert.Zero(t, reader.mistakes(t))
}

func checkGoroutines(t *testing.T, sub subject) {
	dev := cudatest.Device(t, withPaint()...)
	rounds := 20
	if dev.Simulated() || sub.waits {
		rounds = 6
	}
	churn(t, newPainters(t, dev, 3), 8, rounds, 10, alloc.From(sub.build(t, dev)))
}

func checkCapture(t *testing.T, sub subject) {
	dev := cudatest.Device(t, withPaint()...)
	r, p := sub.build(t, dev), newPainters(t, dev, 1)[0]
	var scratch alloc.Buffer[uint32]
	graph := testutil.Must(dev.Capture(func(s *driver.Stream) error {
		assert.ErrorIs(t, testutil.ErrOf(r.Allocate(s, 1)), driver.ErrCapturing)
		inside := p
		inside.s = s
		scratch = testutil.Must(alloc.Make[uint32](s, 100, alloc.From(r)))(t)
		beside := testutil.Must(alloc.Make[uint32](p.s, 100, alloc.From(r)))(t)
		err := errors.Join(inside.verify(scratch, 0), inside.paint(scratch, 9), scratch.Close(), beside.Close())
		if r, ok := r.(interface{ Trim() error }); ok {
			return errors.Join(err, r.Trim())
		}
		return err
	}))(t)
	defer graph.Close()

	other := testutil.Must(alloc.Make[uint32](p.s, 100, alloc.From(r)))(t)
	defer other.Close()
	assert.NotEqual(t, scratch.Addr(), other.Addr(), "the graph keeps its memory")
	require.NoError(t, errors.Join(p.s.LaunchGraph(graph), p.s.LaunchGraph(graph), p.verify(other, 0)))
	assert.Zero(t, p.mistakes(t))
}

// checkPeers launches on another GPU, which either works or is refused, and never faults.
func checkPeers(t *testing.T, sub subject) {
	dev := cudatest.Simulated(t, withPaint(cudatest.Devices(2))...)
	peer := testutil.Must(cudatest.SimulatorOf(dev).Open(1))(t)
	t.Cleanup(func() { assert.NoError(t, peer.Close()) })
	p := newPainters(t, peer, 1)[0]
	buf := testutil.Must(alloc.Make[uint32](gputest.Stream(t, dev), 100, alloc.From(sub.build(t, dev))))(t)
	defer buf.Close()

	assert.Equal(t, sub.kind != alloc.DeviceMemory, p.verify(buf, 0) == nil)
	require.NoError(t, peer.EnablePeerAccess(dev))
	assert.Equal(t, !strings.HasSuffix(sub.name, "pool"), p.verify(buf, 0) == nil)
	assert.Zero(t, p.mistakes(t))
}

func checkRefusals(t *testing.T, sub subject) {
	dev := cudatest.Simulated(t, cudatest.Devices(2))
	r, s, closed := sub.build(t, dev), gputest.Stream(t, dev), gputest.Stream(t, dev)
	require.NoError(t, closed.Close())
	assert.ErrorIs(t, testutil.ErrOf(r.Allocate(closed, 1)), driver.ErrClosed)
	assert.ErrorIs(t, testutil.ErrOf(r.Allocate(nil, 1)), driver.ErrInvalid)
	assert.ErrorIs(t, testutil.ErrOf(r.Allocate(s, 0)), driver.ErrInvalid)
	assert.ErrorIs(t, testutil.ErrOf(r.Allocate(s, -1)), driver.ErrInvalid)
	assert.ErrorIs(t, testutil.ErrOf(r.Allocate(s, math.MaxInt)), driver.ErrOutOfMemory)

	b := testutil.Must(r.Allocate(s, 1))(t)
	require.NoError(t, r.Free(b, alloc.FenceOn(s)))
	for ordinal := range 2 {
		other := testutil.Must(cudatest.SimulatorOf(dev).Open(ordinal))(t)
		assert.ErrorContains(t, testutil.ErrOf(alloc.Make[byte](gputest.Stream(t, other), 1, alloc.From(r))), "belongs to one Device")
		require.NoError(t, other.Close())
	}

	live := testutil.Must(r.Allocate(s, 1))(t)
	foreign := testutil.Must(stacked(supplied(sub.kind), cached)(t, dev).Allocate(s, 1))(t)
	for _, bad := range []alloc.Block{b, foreign, {}} {
		assert.ErrorIs(t, r.Free(bad, alloc.Fence{}), driver.ErrInvalid)
	}
	assert.NoError(t, r.Free(live, alloc.Fence{}))
}

func checkDeviceClose(t *testing.T, sub subject) {
	dev := gputest.Device(t)
	r, s := sub.build(t, dev), gputest.Stream(t, dev)
	block, buf := testutil.Must(r.Allocate(s, 1000))(t), testutil.Must(alloc.Make[byte](s, 1000, alloc.From(r)))(t)
	require.NoError(t, testutil.Must(alloc.Make[byte](s, 1000, alloc.From(r)))(t).Close())
	require.NoError(t, dev.Close())

	assert.ErrorIs(t, buf.Err(), driver.ErrClosed)
	assert.ErrorIs(t, testutil.ErrOf(r.Allocate(s, 1)), driver.ErrClosed)
	assert.NoError(t, r.Free(block, alloc.Fence{}))
	if r, ok := r.(interface{ Stats() alloc.Stats }); ok {
		assert.Zero(t, r.Stats().Cached)
	}
	if r, ok := r.(interface{ Trim() error }); ok {
		assert.ErrorIs(t, r.Trim(), driver.ErrClosed)
	}
	if r, ok := r.(io.Closer); ok && sub.name != "default" {
		assert.NoError(t, r.Close())
	}
}

func checkExhaustion(t *testing.T, sub subject) {
	const room = 8 * mib
	options := []cudatest.Option{cudatest.Memory(room), cudatest.PinnedMemory(room)}
	if sub.kind == alloc.ManagedMemory { // it may spill to the host
		options = []cudatest.Option{cudatest.Memory(room / 2), cudatest.PinnedMemory(room / 2)}
	}
	dev := cudatest.Simulated(t, options...)
	from, s := alloc.From(sub.build(t, dev)), gputest.Stream(t, dev)
	first := testutil.Must(alloc.Make[byte](gputest.Stream(t, dev), 3*mib, from))(t)

	err := testutil.ErrOf(alloc.Make[byte](s, 6*mib, from))
	require.ErrorIs(t, err, driver.ErrOutOfMemory)
	var shortage *alloc.OutOfMemoryError
	require.ErrorAs(t, err, &shortage)
	assert.InDelta(t, 6*mib, shortage.Requested, 512) // guards count
	assert.InDelta(t, 3*mib, shortage.Live, 512)

	require.NoError(t, first.Close())
	assert.NoError(t, testutil.Must(alloc.Make[byte](s, 6*mib, from))(t).Close(), "what was freed on another stream makes room")
}

func checkFailures(t *testing.T, sub subject) { failEachCall(t, sub.build, 100) }

// failEachCall fails each driver call of making and closing a buffer in turn.
func failEachCall(t *testing.T, build func(testing.TB, *driver.Device) alloc.Resource, size int, options ...alloc.MakeOption) {
	for nth, failed := 1, "any"; failed != ""; nth++ {
		sim := testutil.Must(cudatest.New())(t)
		dev := testutil.Must(sim.Open(0))(t)
		options, s := append(options, alloc.From(build(t, dev))), gputest.Stream(t, dev)
		stop := testutil.Must(sim.Fail(cudatest.AnyCall, nth, cu.ErrorUnknown))(t)
		buf, err := alloc.Make[byte](s, size, options...)
		err = errors.Join(err, buf.Close())
		if failed = stop(); err != nil {
			assert.ErrorIs(t, err, cu.ErrorUnknown, failed)
		}
		assert.NoError(t, testutil.Must(alloc.Make[byte](s, size, options...))(t).Close(), failed)
		assert.NoError(t, dev.Close(), failed)
		assert.Empty(t, sim.Violations(), failed)
		if table, _ := gputest.Calls(dev); !strings.Contains(failed, "Free") && failed != "cuMemRelease" {
			assert.Zero(t, table.(*simulator.Sim).Live(), failed)
		}
	}
}

func checkFault(t *testing.T, sub subject) {
	dev := cudatest.Simulated(t)
	from, s := alloc.From(sub.build(t, dev)), gputest.Stream(t, dev)
	buf := testutil.Must(alloc.Make[byte](s, 1000, from))(t)
	require.NoError(t, cudatest.SimulatorOf(dev).Fault(0, cu.ErrorIllegalAddress))
	require.ErrorIs(t, dev.Health(), cu.ErrorIllegalAddress)
	assert.NoError(t, buf.Close())
	assert.ErrorIs(t, testutil.ErrOf(alloc.Make[byte](s, 1000, from)), cu.ErrorIllegalAddress)
}
