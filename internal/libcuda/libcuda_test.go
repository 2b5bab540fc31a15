package libcuda

import (
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cfixture"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/loader"
)

// ctx is the one context that testdata/old_driver.c accepts.
const ctx cu.Context = 77

var (
	fixture calls.Table
	seen    *byte // the fixture's account of the latest call

	launchContext *cu.Context // what was current in the latest launch
)

// oldDriver opens the fixture. A process loads one driver for good, so this is
// also where each way to fail is tried, and seen not to be remembered.
func oldDriver(t testing.TB) calls.Table {
	if fixture != nil {
		return fixture
	}
	fails := func(library string, reasons ...error) {
		t.Setenv("PURECUDA_LIBCUDA", library)
		table, err := Open()
		assert.Nil(t, table)
		assert.ErrorContains(t, err, filepath.Base(library))
		for _, reason := range append(reasons, loader.ErrUnavailable) {
			assert.ErrorIs(t, err, reason)
		}
	}
	path := cfixture.Build(t, "testdata/old_driver.c")
	handle, err := ffi.Open(path)
	require.NoError(t, err)
	initStatus := (*cu.Result)(ffi.Pointer(ffi.Lookup(handle, "init_status")))
	seen = (*byte)(ffi.Pointer(ffi.Lookup(handle, "seen")))
	launchContext = (*cu.Context)(ffi.Pointer(ffi.Lookup(handle, "launch_context")))

	fails(path+".absent", loader.ErrOverride)
	fails(cfixture.Build(t, "testdata/stub_driver.c"), loader.ErrStub, cu.ErrorStubLibrary)
	*initStatus = cu.ErrorNoDevice
	fails(path, cu.ErrorNoDevice)
	*initStatus = cu.Success

	fixture, err = Open()
	require.NoError(t, err)
	return fixture
}

func TestOpenReturnsOneTable(t *testing.T) {
	table := oldDriver(t)
	again, err := Open()
	require.NoError(t, err)
	assert.Same(t, table, again)
	assert.Equal(t, 12000, table.DriverVersion())
	assert.False(t, table.Simulated())
}

func TestADriverBeforeCUDA12IsRefused(t *testing.T) {
	_, err := start(&loader.Info{Path: "libcuda.so.520", Version: 11080})
	assert.ErrorIs(t, err, loader.ErrUnavailable)
	assert.ErrorIs(t, err, ErrTooOld)
	assert.ErrorContains(t, err, "libcuda.so.520 supports CUDA 11.8, and 12.0 or later is needed")
}

func TestOlderEntryPointsStandIn(t *testing.T) {
	table := oldDriver(t)

	require.NoError(t, table.MemPrefetchAsync(ctx, 1, 1, calls.Location{Host: true}, 0))
	assert.Equal(t, "prefetch to -1", ffi.GoString(seen))
	require.NoError(t, table.MemAdvise(ctx, 1, 1, calls.SetAccessedBy, calls.Location{ID: 3}))
	assert.Equal(t, "advice 5 at 3", ffi.GoString(seen))

	ms, err := table.EventElapsedTime(ctx, 1, 2)
	require.NoError(t, err)
	assert.Equal(t, float32(1.5), ms)

	_, _, err = table.FuncGetParamInfo(ctx, 1, 0)
	assert.ErrorIs(t, err, cu.ErrorNotSupported)
	assert.ErrorContains(t, err, "needs CUDA 12.4")
}

func TestAQueryLeavesTheThreadAsItWas(t *testing.T) {
	table := oldDriver(t)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	for _, mode := range []cu.StreamCaptureMode{cu.StreamCaptureModeThreadLocal, cu.StreamCaptureModeRelaxed, cu.StreamCaptureModeGlobal} {
		exchanged := mode
		require.NoError(t, cu.ThreadExchangeStreamCaptureMode(&exchanged).Err())
		for event, want := range map[cu.Event]error{1: nil, 2: nil, 3: cu.ErrorIllegalAddress} {
			done, err := table.EventQuery(ctx, event)
			assert.Equal(t, want, err)
			assert.Equal(t, event == 1, done)
		}
		require.NoError(t, cu.ThreadExchangeStreamCaptureMode(&exchanged).Err())
		assert.Equal(t, mode, exchanged)
		assert.Equal(t, cu.ErrorInvalidContext, cu.EventQuery(1))
	}
}

func TestLaunch(t *testing.T) {
	table := oldDriver(t)
	l := &calls.Launch{Grid: [3]uint32{1, 2, 3}, Block: [3]uint32{4, 5, 6}, Shared: 7}
	launch := func() string {
		require.NoError(t, table.LaunchKernel(ctx, l, 8))
		return ffi.GoString(seen)
	}

	assert.Equal(t, "1 2 3, 4 5 6, 7, 8, - -", launch())
	l.Args = [][]byte{[]byte("x\x00"), []byte("y\x00")}
	assert.Equal(t, "1 2 3, 4 5 6, 7, 8, x y", launch())
	l.Cluster = [3]uint32{9, 10, 11}
	assert.Equal(t, "1 2 3, 4 5 6, 7, 8, x y, 4: 9 10 11", launch())
	l.Cooperative = true
	assert.Equal(t, "1 2 3, 4 5 6, 7, 8, x y, 2: 1 0 0, 4: 9 10 11", launch())
}

func TestALaunchMakesItsContextCurrentUnlessTheStreamGivesIt(t *testing.T) {
	const givesContext, refuses = 9, 8 // the fixture's streams
	old, recent := oldDriver(t), &table{version: contextFromStreamSince}
	for name, c := range map[string]struct {
		table  calls.Table
		stream cu.Stream
		first  bool
		want   cu.Context
	}{
		"usual":                 {recent, givesContext, false, 0},
		"first launch":          {recent, givesContext, true, ctx},
		"default stream":        {recent, lastDefaultStream, false, ctx},
		"a driver that refuses": {recent, refuses, false, ctx},
		"an older driver":       {old, givesContext, false, ctx},
	} {
		require.NoError(t, c.table.LaunchKernel(ctx, &calls.Launch{First: c.first}, c.stream), name)
		assert.Equal(t, c.want, *launchContext, name)
	}
}

func TestOldDriverReadsZerosForMissingArguments(t *testing.T) {
	table := oldDriver(t) // whose kernel takes two
	l := &calls.Launch{Args: [][]byte{[]byte("x\x00"), []byte("stale\x00")}}
	require.NoError(t, table.LaunchKernel(ctx, l, 0))
	l.Args = l.Args[:1]
	require.NoError(t, table.LaunchKernel(ctx, l, 0))
	assert.Equal(t, "0 0 0, 0 0 0, 0, 0, x ", ffi.GoString(seen))
}

func TestAModuleIsAlignedAndItsLogReturned(t *testing.T) {
	table := oldDriver(t)
	room := make([]byte, 16)
	for offset := range 8 {
		_, log, err := table.ModuleLoadData(ctx, append(room[offset:offset], "this\x00"...))
		assert.Equal(t, cu.ErrorInvalidPtx, err)
		assert.Equal(t, "cannot parse this", log)
	}
	for _, unterminated := range []string{"", "this"} {
		_, _, err := table.ModuleLoadData(ctx, []byte(unterminated))
		assert.Equal(t, cu.ErrorInvalidValue, err)
	}
}

func TestALinkStaysOnOneThread(t *testing.T) {
	table := oldDriver(t)
	inputs := slices.Repeat([]calls.LinkInput{{Data: []byte("code\x00"), Name: "input"}}, 8)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	var links sync.WaitGroup
	for range 16 {
		links.Go(func() {
			for range 4 {
				image, _, err := table.LinkComplete(ctx, inputs)
				assert.NoError(t, err)
				assert.Equal(t, "linked", string(image))
				runtime.GC() // which stops the other goroutines, and starts them on any thread
			}
		})
	}
	links.Wait()
}

func TestHostFunctionsShareOneCallback(t *testing.T) {
	table := oldDriver(t)
	const count = 2500 // more than a process can have callbacks
	ran := 0
	for range count {
		f := calls.NewHostFunc(func() { ran++ })
		require.NoError(t, table.LaunchHostFunc(ctx, 0, f))
		f.Delete()
	}
	assert.Equal(t, count, ran)
}

func TestFrequentCallsDoNotAllocate(t *testing.T) {
	table := oldDriver(t)
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes sync.Pool drop its contents")
	}
	mem := make([]byte, 8)
	plain := &calls.Launch{Args: [][]byte{mem, mem}}
	cluster := &calls.Launch{Args: plain.Args, Cluster: [3]uint32{2, 1, 1}, Cooperative: true}
	for name, call := range map[string]func() error{
		"LaunchKernel":          func() error { return table.LaunchKernel(ctx, plain, 0) },
		"LaunchKernelEx":        func() error { return table.LaunchKernel(ctx, cluster, 0) },
		"EventRecord":           func() error { return table.EventRecord(ctx, 1, 0) },
		"EventQuery":            func() error { _, err := table.EventQuery(ctx, 2); return err },
		"StreamQuery":           func() error { _, err := table.StreamQuery(ctx, 0); return err },
		"StreamWaitEvent":       func() error { return table.StreamWaitEvent(ctx, 0, 1) },
		"MemcpyAsync":           func() error { return table.MemcpyAsync(ctx, 1, 2, 3, 0) },
		"MemcpyHtoDAsync":       func() error { return table.MemcpyHtoDAsync(ctx, 1, mem, 0) },
		"MemcpyDtoHAsync":       func() error { return table.MemcpyDtoHAsync(ctx, mem, 1, 0) },
		"Memcpy2DAsync":         func() error { return table.Memcpy2DAsync(ctx, 1, 2, 3, 4, 1, 1, 0) },
		"MemsetAsync":           func() error { return table.MemsetAsync(ctx, 1, 2, 4, 1, 0) },
		"MemsetD2D32Async":      func() error { return table.MemsetD2D32Async(ctx, 1, 4, 0, 1, 1, 0) },
		"Pageable":              func() error { _, err := table.Pageable(ctx, mem); return err },
		"MemAllocFromPoolAsync": func() error { _, err := table.MemAllocFromPoolAsync(ctx, 1, 1, 0); return err },
		"MemFreeAsync":          func() error { return table.MemFreeAsync(ctx, 1, 0) },
	} {
		require.NoError(t, call(), name)
		assert.Zero(t, testing.AllocsPerRun(100, func() { _ = call() }), name)
	}
}
