package sim

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestFreshMemoryIsPoisoned(t *testing.T) {
	r := newRig(t, Config{})
	poison := bytes.Repeat([]byte{Poison}, 8)
	managed, _, err := r.MemAllocManaged(r.c, 8)
	r.ok(err)
	pooled := testutil.Must(r.MemAllocFromPoolAsync(r.c, 8, testutil.Must(r.MemPoolCreate(r.c, 0, 0))(t), r.s))(t)
	for _, p := range []cu.DevicePtr{r.alloc(8), managed, pooled, r.alloc(2*heapLimit) + 2*heapLimit - 8} {
		assert.Equal(t, poison, r.read(p, 8))
	}
	assert.Equal(t, poison, testutil.Must(r.MemHostAlloc(r.c, 8, 0))(t))
}

func TestOffsetsBeyond4GiB(t *testing.T) {
	if !canShare || math.MaxInt == math.MaxInt32 {
		t.Skip("large allocations are cheap on 64-bit Linux only")
	}
	r := newRig(t, Config{})
	far := cu.DevicePtr(1<<32 + 5)
	p := r.alloc(int(far) + 1)
	r.ok(r.MemcpyHtoDAsync(r.c, p+far, []byte{1}, r.s))
	assert.Equal(t, []byte{Poison, 1}, r.read(p+far-1, 2))
	assert.Equal(t, []byte{Poison}, r.read(p+5, 1))
	r.ok(r.MemFree(r.c, p))
}

func TestMemoryRunsOutAndComesBack(t *testing.T) {
	r := newRig(t, Config{Memory: 1000, PinnedMemory: 100})
	p, pinned := r.alloc(600), testutil.Must(r.MemHostAlloc(r.c, 60, 0))(t)
	assert.ErrorIs(t, testutil.ErrOf(r.MemAlloc(r.c, 401)), cu.ErrorOutOfMemory)
	assert.ErrorIs(t, r.MemHostRegister(r.c, make([]byte, 41), 0), cu.ErrorOutOfMemory)
	r.ok(r.MemFree(r.c, p))
	r.ok(r.MemFreeHost(r.c, pinned))
	assert.NotEqual(t, p, r.alloc(1000), "addresses are not used again")
	testutil.Must(r.MemHostAlloc(r.c, 100, 0))(t)
}

func TestReleasingWhatQueuedWorkUses(t *testing.T) {
	const inUse = "while queued work still uses it"
	for name, release := range map[string]func(r *rig, p cu.DevicePtr) error{
		"device": func(r *rig, p cu.DevicePtr) error {
			r.ok(r.MemsetAsync(r.c, p, 0, 1, 1, r.s))
			return r.MemFree(r.c, p)
		},
		"pinned": func(r *rig, p cu.DevicePtr) error {
			mem := testutil.Must(r.MemHostAlloc(r.c, 1, 0))(r.t)
			r.ok(r.MemcpyHtoDAsync(r.c, p, mem, r.s))
			return r.MemFreeHost(r.c, mem)
		},
		"registered": func(r *rig, p cu.DevicePtr) error {
			mem := make([]byte, 1)
			r.ok(r.MemHostRegister(r.c, mem, 0))
			r.ok(r.MemcpyDtoHAsync(r.c, mem, p, r.s))
			return r.MemHostUnregister(r.c, mem)
		},
		"kernel argument": func(r *rig, p cu.DevicePtr) error {
			r.ok(r.launch(p))
			return r.MemFree(r.c, p)
		},
		"module": func(r *rig, p cu.DevicePtr) error {
			m := r.load(8)
			r.ok(r.launchIn(m, p))
			return r.ModuleUnload(r.c, m)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, withKernel(t, func(*Grid, []byte) {}))
			resume := r.stall(r.s)
			r.refused(release(r, r.alloc(1)), inUse)
			resume()
			if err := r.sync(); name != "module" {
				assert.ErrorIs(t, err, cu.ErrorIllegalAddress)
				r.violated("freed before this work ran")
			}
		})
	}
}

func TestUseAfterFree(t *testing.T) {
	r := newRig(t, withKernel(t, func(_ *Grid, x []byte) { assert.Nil(t, x) }))
	p, live, pinned := r.alloc(8), r.alloc(8), testutil.Must(r.MemHostAlloc(r.c, 8, 0))(t)
	r.ok(r.StreamBeginCapture(r.c, r.s))
	r.ok(r.MemsetAsync(r.c, p, 0, 1, 1, r.s))
	exec := testutil.Must(r.GraphInstantiate(r.c, testutil.Must(r.StreamEndCapture(r.c, r.s))(t)))(t)
	r.ok(r.MemFree(r.c, p))
	r.ok(r.MemFreeHost(r.c, pinned))

	r.refused(r.MemFree(r.c, p), "double free")
	r.refused(r.MemcpyAsync(r.c, live, p, 1, r.s), "was freed")
	r.refused(r.MemcpyHtoDAsync(r.c, live, pinned, r.s), "was freed")
	r.refused(r.GraphLaunch(r.c, exec, r.s), "was freed")
	r.ok(r.launch(p))
	r.violated("was freed")
	r.ok(r.launch(live + 8)) // as of an empty slice at the end
	r.ok(r.sync())
}

func TestWhatWorksOnlyByLuck(t *testing.T) {
	r := newRig(t, Config{})
	p, goMemory := r.alloc(8), make([]byte, 8)
	r.refused(r.MemcpyAsync(r.c, p+1, p, 2, r.s), "overlap")
	r.refused(r.MemcpyAsync(r.c, p, cu.DevicePtr(addressOf(goMemory)), 8, r.s), "in no allocation")
	r.refused(r.MemsetAsync(r.c, p, 0, 4, -1, r.s), "past the end")
	r.ok(r.StreamBeginCapture(r.c, r.s))
	r.refused(r.MemcpyHtoDAsync(r.c, p, goMemory, r.s), "pageable memory")
	assert.ErrorIs(t, testutil.ErrOf(r.StreamEndCapture(r.c, r.s)), cu.ErrorStreamCaptureInvalidated)
}

func TestPoolMemoryIsOrderedByItsStream(t *testing.T) {
	setUp := func(t *testing.T) (r *rig, other cu.Stream, alloc func() cu.DevicePtr) {
		r = newRig(t, Config{})
		pool := testutil.Must(r.MemPoolCreate(r.c, 0, 0))(t)
		return r, r.stream(), func() cu.DevicePtr { return testutil.Must(r.MemAllocFromPoolAsync(r.c, 8, pool, r.s))(t) }
	}
	t.Run("used too early", func(t *testing.T) {
		r, other, alloc := setUp(t)
		r.stall(r.s)
		r.ok(r.MemsetAsync(r.c, alloc(), 0, 1, 1, other))
		assert.ErrorIs(t, r.StreamSynchronize(r.c, other), cu.ErrorIllegalAddress)
		r.violated("before its stream has allocated it")
	})
	t.Run("freed too early", func(t *testing.T) {
		r, other, alloc := setUp(t)
		p := alloc()
		r.stall(other)
		r.ok(r.MemsetAsync(r.c, p, 0, 1, 1, other))
		r.ok(r.MemFreeAsync(r.c, p, r.s))
		r.ok(r.sync())
		r.violated("while queued work still uses it")
		r.ok(r.Fault(0, cu.ErrorLaunchFailed)) // drops the fill
	})
	t.Run("used with its free queued", func(t *testing.T) {
		r, _, alloc := setUp(t)
		r.stall(r.s)
		p := alloc()
		r.ok(r.MemFreeAsync(r.c, p, r.s))
		r.refused(r.MemsetAsync(r.c, p, 0, 1, 1, r.s), "was freed")
		r.refused(r.MemFreeAsync(r.c, p, r.s), "double free")
	})
}

func TestHandlesFindTheirDeviceInAnotherSimulator(t *testing.T) {
	if !canShare {
		t.Skip("sharing is simulated on Linux only")
	}
	r := newRig(t, Config{Devices: 2}).on(1)
	swapped, blind := newRig(t, Config{Devices: 2, Visible: []int{1, 0}}), newRig(t, Config{})
	p := r.alloc(2)
	r.ok(r.MemsetAsync(r.c, p, 1, 1, 1, r.s))
	r.ok(r.sync())
	resume := r.stall(r.s)
	r.ok(r.MemsetAsync(r.c, p+1, 2, 1, 1, r.s)) // queued before the export, run after it
	h := testutil.Must(r.IpcGetMemHandle(r.c, p))(t)
	resume()
	r.ok(r.sync())

	opened := testutil.Must(swapped.IpcOpenMemHandle(swapped.c, h))(t)
	r.ok(r.MemFree(r.c, p))
	assert.Equal(t, []byte{1, 2}, swapped.read(opened, 2), "the importer keeps the memory")
	assert.ErrorIs(t, testutil.ErrOf(blind.IpcOpenMemHandle(blind.c, h)), cu.ErrorInvalidDevice)
	for i := range h {
		garbled := h
		garbled[i] ^= 1
		assert.ErrorIs(t, testutil.ErrOf(swapped.IpcOpenMemHandle(swapped.c, garbled)), cu.ErrorInvalidValue)
	}
}

func TestAFillUsesEveryMappingThatItCrosses(t *testing.T) {
	if !canShare {
		t.Skip("virtual memory management is simulated on Linux only")
	}
	r := newRig(t, Config{})
	p := testutil.Must(r.MemAddressReserve(r.c, 3*granularity, 0))(t)
	for i := range cu.DevicePtr(3) {
		r.ok(r.MemMap(r.c, p+i*granularity, granularity, testutil.Must(r.MemCreate(r.c, granularity, calls.PhysicalProps{}))(t)))
	}
	r.ok(r.MemSetAccess(r.c, p, 3*granularity, []calls.Location{{}}))
	r.stall(r.s)
	r.ok(r.MemsetAsync(r.c, p+1, 0, 1, granularity, r.s))
	r.ok(r.MemUnmap(r.c, p+2*granularity, granularity))
	r.refused(r.MemUnmap(r.c, p+granularity, granularity), "still uses it")
	r.ok(r.Fault(0, cu.ErrorLaunchFailed)) // drops the fill
}

func TestMappedMemoryNeedsAccess(t *testing.T) {
	if !canShare {
		t.Skip("virtual memory management is simulated on Linux only")
	}
	r := newRig(t, Config{})
	p := testutil.Must(r.MemAddressReserve(r.c, granularity, 0))(t)
	r.ok(r.MemMap(r.c, p, granularity, testutil.Must(r.MemCreate(r.c, granularity, calls.PhysicalProps{}))(t)))
	r.refused(r.MemsetAsync(r.c, p, 0, 1, 1, r.s), "not given access")
	r.ok(r.MemSetAccess(r.c, p, granularity, []calls.Location{{}}))
	assert.Equal(t, []byte{Poison}, r.read(p, 1))
	assert.Equal(t, Objects{Contexts: 1, Streams: 1, Physical: 1, Reservations: 1, Mappings: 1}, r.Live())
}
