package gputest

import (
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/libcuda"
	"github.com/purecuda/purecuda/internal/testutil"
)

const emptyPTX = ".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry empty() { ret; }\n\x00"

// gpu is the first GPU, with a stream and some memory.
type gpu struct {
	calls.Table
	dev    cu.Device
	ctx    cu.Context
	stream cu.Stream
	mem    cu.DevicePtr
}

const memSize = 4 << 20

func open(t testing.TB) *gpu {
	table, err := libcuda.Open()
	if err != nil {
		require.Empty(t, os.Getenv("PURECUDA_REQUIRE_GPU"), err.Error())
		t.Skip(err)
	}
	g := &gpu{Table: table}
	g.dev = testutil.Must(g.DeviceGet(0))(t)
	g.ctx = testutil.Must(g.DevicePrimaryCtxRetain(g.dev))(t)
	g.stream = testutil.Must(g.StreamCreate(g.ctx, 0))(t)
	g.mem = testutil.Must(g.MemAlloc(g.ctx, memSize))(t)
	t.Cleanup(func() {
		assert.NoError(t, g.MemFree(g.ctx, g.mem))
		assert.NoError(t, g.StreamDestroy(g.ctx, g.stream))
		assert.NoError(t, g.DevicePrimaryCtxRelease(g.dev))
	})
	return g
}

// duringCapture runs work while another thread captures a stream in global mode,
// and returns the status with which that capture ends.
func (g *gpu) duringCapture(t *testing.T, work func()) (ended cu.Result) {
	captured := testutil.Must(g.StreamCreate(g.ctx, 0))(t)
	status, end := make(chan cu.Result), make(chan struct{})
	go func() {
		runtime.LockOSThread() // and never unlock, so that the thread ends too
		_ = cu.CtxSetCurrent(g.ctx)
		status <- cu.StreamBeginCaptureV2(captured, cu.StreamCaptureModeGlobal)
		<-end
		var graph cu.Graph
		r := cu.StreamEndCapture(captured, &graph)
		if r == cu.Success {
			r = cu.GraphDestroy(graph)
		}
		status <- r
	}()
	defer func() {
		close(end)
		ended = <-status
		assert.NoError(t, g.StreamDestroy(g.ctx, captured))
	}()
	require.NoError(t, (<-status).Err())
	work()
	return cu.Success
}

// This is the harm that the next test looks for.
func TestARawAllocationSpoilsAGlobalCapture(t *testing.T) {
	g := open(t)
	ended := g.duringCapture(t, func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		require.NoError(t, g.CtxPushCurrent(g.ctx))
		assert.Equal(t, cu.ErrorStreamCaptureUnsupported, cu.MemAllocV2(new(cu.DevicePtr), 1))
		testutil.Must(g.CtxPopCurrent())(t)
	})
	assert.Equal(t, cu.ErrorStreamCaptureInvalidated, ended)
}

func TestTheTableLeavesAGlobalCaptureAlone(t *testing.T) {
	g := open(t)
	c, s := g.ctx, g.stream
	for name, work := range map[string]func(*testing.T){
		"device memory": func(t *testing.T) {
			p := testutil.Must(g.MemAlloc(c, 1<<20))(t)
			testutil.Must(g.PointerGetAttributes(c, uintptr(p)))(t)
			_, _, err := g.MemGetAddressRange(c, p)
			require.NoError(t, err)
			require.NoError(t, g.MemFree(c, p))
		},
		"pinned memory": func(t *testing.T) {
			mem := testutil.Must(g.MemHostAlloc(c, 1<<20, calls.HostDeviceMap))(t)
			testutil.Must(g.MemHostGetDevicePointer(c, mem))(t)
			assert.False(t, testutil.Must(g.Pageable(c, mem))(t))
			require.NoError(t, g.MemFreeHost(c, mem))
		},
		"registered memory": func(t *testing.T) {
			mem := make([]byte, 1<<20)
			assert.True(t, testutil.Must(g.Pageable(c, mem))(t))
			require.NoError(t, g.MemHostRegister(c, mem, 0))
			require.NoError(t, g.MemHostUnregister(c, mem))
		},
		"pool": func(t *testing.T) {
			pool := testutil.Must(g.MemPoolCreate(c, g.dev, 0))(t)
			require.NoError(t, g.MemFreeAsync(c, testutil.Must(g.MemAllocFromPoolAsync(c, 1<<20, pool, s))(t), s))
			require.NoError(t, g.StreamSynchronize(c, s))
			require.NoError(t, g.MemPoolTrimTo(c, pool, 0))
			require.NoError(t, g.MemPoolDestroy(c, pool))
		},
		"small pageable upload": func(t *testing.T) { require.NoError(t, g.MemcpyHtoDAsync(c, g.mem, make([]byte, 8), s)) },
		"large pageable upload": func(t *testing.T) { require.NoError(t, g.MemcpyHtoDAsync(c, g.mem, make([]byte, memSize), s)) },
		"pageable download":     func(t *testing.T) { require.NoError(t, g.MemcpyDtoHAsync(c, make([]byte, memSize), g.mem, s)) },
		"copies on the device": func(t *testing.T) {
			require.NoError(t, g.MemsetAsync(c, g.mem, 1, 2, 512, s))
			require.NoError(t, g.MemsetD2D32Async(c, g.mem, 64, 1, 4, 4, s))
			require.NoError(t, g.MemcpyAsync(c, g.mem+4096, g.mem, 1024, s))
			require.NoError(t, g.Memcpy2DAsync(c, g.mem+4096, 64, g.mem, 64, 16, 4, s))
		},
		"events and queries": func(t *testing.T) {
			e := testutil.Must(g.EventCreate(c, 0))(t)
			require.NoError(t, g.EventRecord(c, e, s))
			require.NoError(t, g.StreamWaitEvent(c, s, e))
			require.NoError(t, g.StreamSynchronize(c, s))
			assert.True(t, testutil.Must(g.EventQuery(c, e))(t))
			assert.True(t, testutil.Must(g.StreamQuery(c, s))(t))
			testutil.Must(g.EventElapsedTime(c, e, e))(t)
			require.NoError(t, g.EventDestroy(c, e))
		},
		"host function": func(t *testing.T) {
			f := calls.NewHostFunc(func() {})
			defer f.Delete()
			require.NoError(t, g.LaunchHostFunc(c, s, f))
			require.NoError(t, g.StreamSynchronize(c, s))
		},
		"module and launch": func(t *testing.T) {
			m, _, err := g.ModuleLoadData(c, []byte(emptyPTX))
			require.NoError(t, err)
			f := testutil.Must(g.ModuleGetFunction(c, m, "empty"))(t)
			testutil.Must(g.OccupancyMaxActiveBlocksPerMultiprocessor(c, f, 32, 0))(t)
			require.NoError(t, g.LaunchKernel(c, &calls.Launch{Function: f, Grid: [3]uint32{1, 1, 1}, Block: [3]uint32{1, 1, 1}}, s))
			require.NoError(t, g.StreamSynchronize(c, s))
			require.NoError(t, g.ModuleUnload(c, m))
		},
		"graph": func(t *testing.T) {
			require.NoError(t, g.StreamBeginCapture(c, s))
			require.NoError(t, g.MemsetAsync(c, g.mem, 1, 1, 1, s))
			graph := testutil.Must(g.StreamEndCapture(c, s))(t)
			exec := testutil.Must(g.GraphInstantiate(c, graph))(t)
			require.NoError(t, g.GraphLaunch(c, exec, s))
			require.NoError(t, g.StreamSynchronize(c, s))
			require.NoError(t, g.GraphExecDestroy(c, exec))
			require.NoError(t, g.GraphDestroy(c, graph))
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.NoError(t, g.duringCapture(t, func() { work(t) }).Err())
		})
	}
}

// BenchmarkEventQuery shows what the context and relaxed mode add to a call.
func BenchmarkEventQuery(b *testing.B) {
	g := open(b)
	e := testutil.Must(g.EventCreate(g.ctx, calls.EventDisableTiming))(b)
	require.NoError(b, g.EventRecord(g.ctx, e, g.stream))
	require.NoError(b, g.StreamSynchronize(g.ctx, g.stream))

	b.Run("table", func(b *testing.B) {
		for b.Loop() {
			if done, err := g.EventQuery(g.ctx, e); !done {
				b.Fatal("not done: ", err)
			}
		}
	})
	b.Run("raw", func(b *testing.B) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		require.NoError(b, g.CtxPushCurrent(g.ctx))
		for b.Loop() {
			if r := cu.EventQuery(e); r != cu.Success {
				b.Fatal(r)
			}
		}
		testutil.Must(g.CtxPopCurrent())(b)
	})
	require.NoError(b, g.EventDestroy(g.ctx, e))
}
