package alloc_test

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestLimitCountsLiveBytes(t *testing.T) {
	dev := gputest.Device(t)
	s, limit := gputest.Stream(t, dev), testutil.Must(alloc.NewLimit(stacked(byDefault)(t, dev), 1000))(t)
	first := testutil.Must(alloc.Make[byte](s, 600, alloc.From(limit)))(t)

	var shortage *alloc.OutOfMemoryError
	require.ErrorAs(t, testutil.ErrOf(alloc.Make[byte](s, 401, alloc.From(limit))), &shortage)
	assert.Equal(t, alloc.OutOfMemoryError{Requested: 401, Live: 600, Cached: 2*mib - 768, Free: 400, Limited: true}, *shortage)
	assert.ErrorIs(t, shortage, driver.ErrOutOfMemory)

	defer testutil.Must(alloc.Make[byte](s, 400, alloc.From(limit)))(t).Close()
	require.NoError(t, first.Close())
	assert.Equal(t, alloc.Stats{Live: 400, Cached: 2*mib - 512, Peak: 1000, Allocations: 2, Frees: 1, Failures: 1}, limit.Stats())
}

func TestLimitHoldsAcrossGoroutines(t *testing.T) {
	dev := gputest.Device(t)
	s, limit := gputest.Stream(t, dev), testutil.Must(alloc.NewLimit(stacked(byDefault)(t, dev), 10))(t)
	var granted atomic.Int32
	var wg sync.WaitGroup
	for range 32 {
		wg.Go(func() {
			if testutil.ErrOf(limit.Allocate(s, 1)) == nil {
				granted.Add(1)
			}
		})
	}
	wg.Wait()
	assert.EqualValues(t, 10, granted.Load())
}

// faultyResource is a user's resource that changes the blocks it passes on.
type faultyResource struct {
	alloc.Resource
	change func(*alloc.Block)
	freed  int
}

func (r *faultyResource) Allocate(s *driver.Stream, size int) (alloc.Block, error) {
	b, err := r.Resource.Allocate(s, size)
	r.change(&b)
	return b, err
}

func (r *faultyResource) Free(alloc.Block, alloc.Fence) error {
	r.freed++
	return nil
}

func TestBadBlocksAreCaught(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	for want, change := range map[string]func(*alloc.Block){
		"when asked for":            func(b *alloc.Block) { b.Size-- },
		"not aligned to 256":        func(b *alloc.Block) { b.Addr += 16 },
		"address 0x0":               func(b *alloc.Block) { b.Addr = 0 },
		"pinned memory with a host": func(b *alloc.Block) { b.Kind = alloc.PinnedMemory },
		"device memory with a host": func(b *alloc.Block) { b.Host = make([]byte, b.Size) },
		"Kind(7)":                   func(b *alloc.Block) { b.Kind = 7 },
	} {
		r := &faultyResource{Resource: stacked(byDefault)(t, dev), change: change}
		for _, from := range []alloc.Resource{r, testutil.Must(alloc.NewCache(dev, r))(t), testutil.Must(alloc.NewDebug(r))(t)} {
			err := testutil.ErrOf(alloc.Make[byte](s, 1000, alloc.From(from)))
			assert.ErrorIs(t, err, driver.ErrInvalid)
			assert.ErrorContains(t, err, want)
		}
		assert.Equal(t, 3, r.freed)
	}
}

func TestNilAndZeroResources(t *testing.T) {
	dev := gputest.Device(t)
	s, supplier := gputest.Stream(t, dev), stacked(supplied(alloc.DeviceMemory))(t, dev)
	errs := []error{
		testutil.ErrOf(alloc.Make[byte](s, 1, alloc.From(nil))),
		testutil.ErrOf(alloc.NewSupplier(nil, alloc.DeviceMemory)), testutil.ErrOf(alloc.NewSupplier(dev, 7)),
		testutil.ErrOf(alloc.NewPool(nil, 0)), testutil.ErrOf(alloc.NewPool(dev, -1)),
		testutil.ErrOf(alloc.NewCache(nil, supplier)), testutil.ErrOf(alloc.NewCache(dev, nil)), testutil.ErrOf(alloc.DefaultCache(nil)),
		testutil.ErrOf(alloc.NewLimit(nil, 1)), testutil.ErrOf(alloc.NewLimit(supplier, -1)),
		testutil.ErrOf(alloc.NewMeter(nil)), testutil.ErrOf(alloc.NewDebug(nil)), testutil.ErrOf(alloc.NewStack(nil, alloc.StackConfig{})),
		(*alloc.Stack)(nil).Trim(), (*alloc.Stack)(nil).Close(), (*alloc.Debug)(nil).Err(), new(alloc.Debug).Leaks(),
	}
	for _, r := range []alloc.Resource{
		(*alloc.Supplier)(nil), (*alloc.Pool)(nil), (*alloc.Cache)(nil), (*alloc.Limit)(nil), (*alloc.Meter)(nil), (*alloc.Debug)(nil),
		new(alloc.Supplier), new(alloc.Pool), new(alloc.Cache), new(alloc.Limit), new(alloc.Meter), new(alloc.Debug),
	} {
		errs = append(errs, testutil.ErrOf(alloc.Make[byte](s, 1, alloc.From(r))), r.Free(alloc.Block{}, alloc.FenceOn(nil)))
		if r, ok := r.(interface{ Stats() alloc.Stats }); ok {
			assert.Zero(t, r.Stats())
		}
		if r, ok := r.(interface {
			Trim() error
			Close() error
		}); ok {
			errs = append(errs, r.Trim(), r.Close())
		}
	}
	for i, err := range errs {
		assert.ErrorIs(t, err, driver.ErrInvalid, i)
	}
}

func TestDebugReportsBadFrees(t *testing.T) {
	dev := gputest.Device(t)
	below := testutil.Must(alloc.NewMeter(stacked(byDefault)(t, dev)))(t)
	s, debug := gputest.Stream(t, dev), testutil.Must(alloc.NewDebug(below))(t)
	stale := testutil.Must(debug.Allocate(s, 100))(t)
	require.NoError(t, debug.Free(stale, alloc.Fence{}))
	live := testutil.Must(debug.Allocate(s, 100))(t)
	require.Equal(t, stale.Addr, live.Addr)
	require.NoError(t, debug.Err())

	short := live
	short.Size--
	for want, b := range map[string]alloc.Block{"double free": stale, "foreign free": testutil.Must(below.Allocate(s, 100))(t), "wrong size": short} {
		err := debug.Free(b, alloc.Fence{})
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, t.Name())
		assert.ErrorContains(t, debug.Err(), want)
	}
	assert.EqualValues(t, 1, below.Stats().Frees)
	assert.NoError(t, debug.Free(live, alloc.Fence{}))
}

func TestDebugReportsOverlaps(t *testing.T) {
	dev := gputest.Device(t)
	s, cache := gputest.Stream(t, dev), stacked(byDefault)(t, dev)
	base, offset := testutil.Must(cache.Allocate(s, 8192))(t).Addr, 0
	debug := testutil.Must(alloc.NewDebug(&faultyResource{Resource: cache, change: func(b *alloc.Block) { b.Addr = base + cu.DevicePtr(offset) }}))(t)
	at := func(o int) error {
		offset = o
		return testutil.ErrOf(debug.Allocate(s, 768)) // 1024 with its guard
	}
	require.NoError(t, at(2048))
	for _, o := range []int{2048, 1280, 2816} {
		assert.ErrorContains(t, at(o), "overlap", o)
	}
	assert.NoError(t, errors.Join(at(1024), at(3072)))
}

func TestDebugReportsWritesPastTheEnd(t *testing.T) {
	for _, config := range []alloc.StackConfig{{Debug: true}, {Debug: true, Managed: true}, {Debug: true, NoCache: true}} {
		dev := cudatest.Device(t, withPaint()...)
		p, stack := newPainters(t, dev, 1)[0], testutil.Must(alloc.NewStack(dev, config))(t)
		for _, r := range []alloc.Resource{stack.Main, stack.Host} {
			buf := testutil.Must(alloc.Make[uint32](p.s, 100, alloc.From(r)))(t)
			require.NoError(t, p.s.Launch(p.painting, driver.Cover(101, 256), buf, uint32(0), uint32(101)))
			err := buf.Close()
			assert.ErrorContains(t, err, "write past the end, at offset 400, of the block of 400 bytes")
			assert.ErrorContains(t, err, t.Name())
		}
		err := stack.Close()
		assert.ErrorContains(t, err, "write past the end")
		assert.NotContains(t, err.Error(), "leak")
	}
}

func TestDebugWaitsForTheGuardItReads(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.Attribute(cu.DeviceAttributePageableMemoryAccessUsesHostPageTables, 1))
	stack := testutil.Must(alloc.NewStack(dev, alloc.StackConfig{Debug: true}))(t)
	assert.NoError(t, testutil.Must(alloc.Make[byte](gputest.Stream(t, dev), 100, alloc.From(stack.Main)))(t).Close())
	assert.NoError(t, stack.Close())
}

func forgetBuffer(t *testing.T, s *driver.Stream, r alloc.Resource) alloc.Buffer[byte] {
	return testutil.Must(alloc.Make[byte](s, 100, alloc.From(r)))(t)
}

func TestDebugReportsLeaksWithTheirStack(t *testing.T) {
	dev := gputest.Device(t)
	s, stack := gputest.Stream(t, dev), testutil.Must(alloc.NewStack(dev, alloc.StackConfig{Debug: true}))(t)
	var buffers []alloc.Buffer[byte]
	for range 3 {
		buffers = append(buffers, forgetBuffer(t, s, stack.Main))
	}
	require.NoError(t, errors.Join(buffers[0].Close(), stack.Trim()))
	err := stack.Close()
	require.Error(t, err)
	assert.Regexp(t, `^cuda: check for leaks: leak of 200 bytes in 2 blocks, allocated at\n\t\S+forgetBuffer\n\t\t\S+adaptor_test.go:\d+\n`, err.Error())
	assert.Equal(t, 1, strings.Count(err.Error(), "leak of"))

	require.NoError(t, errors.Join(buffers[1].Close(), buffers[2].Close()))
	assert.NoError(t, stack.Close())
}
