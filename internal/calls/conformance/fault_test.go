package conformance

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

// faulty is a context with one of everything, none of which is released, and a
// kernel that can be made to fault.
type faulty struct {
	*gpu
	other  cu.Stream
	event  cu.Event
	memory cu.DevicePtr
	pinned []byte
	module cu.Module
	affine cu.Function
}

func openFaulty(t *testing.T, table calls.Table) faulty {
	c := testutil.Must(table.DevicePrimaryCtxRetain(0))(t)
	m, log, err := table.ModuleLoadData(c, []byte(kernelsPTX+"\x00"))
	require.NoError(t, err, log)
	return faulty{
		gpu:   &gpu{Table: table, t: t, c: c, s: testutil.Must(table.StreamCreate(c, 0))(t)},
		other: testutil.Must(table.StreamCreate(c, 0))(t), event: testutil.Must(table.EventCreate(c, 0))(t),
		memory: testutil.Must(table.MemAlloc(c, 8))(t), pinned: testutil.Must(table.MemHostAlloc(c, 8, 0))(t),
		module: m, affine: testutil.Must(table.ModuleGetFunction(c, m, "affine"))(t),
	}
}

func TestAFaultSticksToTheContext(t *testing.T) {
	alone(t, func(t *testing.T, table calls.Table) {
		g := openFaulty(t, table)
		c := g.c
		var fired atomic.Bool
		resume := g.stall(g.s)
		g.ok(g.LaunchKernel(c, launch(g.affine, 1, uint64(0x10000), uint32(1), uint32(1)), g.s))
		g.hostFunc(g.s, func() { fired.Store(true) })
		g.ok(g.EventRecord(c, g.event, g.s))
		resume()

		const fault = cu.ErrorIllegalAddress
		g.is(fault, g.StreamSynchronize(c, g.s), "synchronise")
		g.is(fault, testutil.ErrOf(g.EventQuery(c, g.event)), "query an event")
		g.is(fault, testutil.ErrOf(g.StreamQuery(c, g.other)), "query an idle stream")
		g.is(fault, g.EventRecord(c, g.event, g.other), "record")
		g.is(fault, g.MemsetAsync(c, g.memory, 0, 1, 1, g.other), "fill")
		g.is(fault, g.LaunchKernel(c, launch(g.affine, 1, g.memory, uint32(1), uint32(1)), g.other), "launch")
		g.is(fault, testutil.ErrOf(g.MemAlloc(c, 1)), "allocate")
		g.is(fault, testutil.ErrOf2(g.MemGetInfo(c)), "read memory info")
		g.is(cu.Success, testutil.ErrOf(g.Pageable(c, g.pinned)), "ask about a pointer")
		g.is(fault, testutil.ErrOf(g.StreamCreate(c, 0)), "make a stream")
		g.is(fault, testutil.ErrOf(g.EventCreate(c, 0)), "make an event")
		g.is(fault, g.MemFree(c, g.memory), "free")
		g.is(fault, g.MemFreeHost(c, g.pinned), "free pinned memory")
		g.is(fault, g.EventDestroy(c, g.event), "destroy an event")
		g.is(fault, g.StreamDestroy(c, g.other), "destroy a stream")
		g.is(fault, g.ModuleUnload(c, g.module), "unload")

		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		g.is(cu.Success, testutil.ErrOf(g.DeviceGetAttribute(0, cu.DeviceAttributeWarpSize)), "describe the device")
		g.is(cu.Success, g.CtxPushCurrent(c), "push")
		g.is(cu.Success, testutil.ErrOf(g.CtxPopCurrent()), "pop")
		if g.is(cu.Success, testutil.ErrOf(g.DevicePrimaryCtxRetain(0)), "retain again") {
			g.ok(g.DevicePrimaryCtxRelease(0))
		}
		g.is(cu.Success, g.DevicePrimaryCtxRelease(0), "release")
		assert.False(t, fired.Load(), "a host function ran after the fault")
		g.is(fault, testutil.ErrOf(g.DevicePrimaryCtxRetain(0)), "start afresh")
	})
}

func TestAMisalignedPointerFaults(t *testing.T) {
	alone(t, func(t *testing.T, table calls.Table) {
		g := openFaulty(t, table)
		g.ok(g.LaunchKernel(g.c, launch(g.affine, 1, g.memory+1, uint32(1), uint32(1)), g.s))
		g.is(cu.ErrorMisalignedAddress, g.MemcpyDtoHAsync(g.c, random(4), g.memory, g.s), "download")
		g.ok(g.DevicePrimaryCtxRelease(0))
	})
}
