package alloc

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/fit"
)

// deviceHeap allocates plain device memory in one context, and frees it without
// stalling the GPU.
//
// cuMemFree waits for every running kernel, and meanwhile blocks other threads'
// launches and copies. cuMemFreeAsync takes the same memory and does neither.
type deviceHeap struct {
	table calls.Table
	ctx   cu.Context

	// stream never has anything but frees queued, so synchronising it does not
	// wait. It is 0 if the GPU has no stream-ordered allocator.
	stream cu.Stream
}

var deviceHeaps = core.NewPerDevice(func(owner *core.Device) (*deviceHeap, error) {
	h := new(deviceHeap)
	return h, owner.Call(allocateOp, func(t calls.Table, c cu.Context) error {
		h.table, h.ctx = t, c
		supported, err := t.DeviceGetAttribute(owner.GPU(), cu.DeviceAttributeMemoryPoolsSupported)
		if supported == 0 {
			return err
		}
		if h.stream, err = t.StreamCreate(c, 0); err == nil {
			owner.OnClose(core.Suppliers, func() error { return t.StreamDestroy(c, h.stream) })
		}
		return err
	})
})

// allocateOnDevice returns size bytes from cuMemAlloc, and the function that frees
// them once no work uses them. The caller is between d's Enter and Leave.
func allocateOnDevice(d *core.Device, size int) (addr cu.DevicePtr, free func() error, err error) {
	// The stream is made first, because there may be no memory for it later.
	h, err := deviceHeaps.Get(d.ContextOwner())
	if err != nil {
		return 0, nil, err
	}
	if err := checkRoom(d, size); err != nil {
		return 0, nil, err
	}
	if addr, err = h.table.MemAlloc(h.ctx, size); err != nil {
		return 0, nil, err
	}
	return addr, func() error { return h.free(addr) }, nil
}

func (h *deviceHeap) free(addr cu.DevicePtr) error {
	if h.stream == 0 || h.table.MemFreeAsync(h.ctx, addr, h.stream) != nil {
		return h.table.MemFree(h.ctx, addr)
	}
	// The driver releases the memory only when the host synchronises with the free.
	return h.table.StreamSynchronize(h.ctx, h.stream)
}

// checkRoom returns an error if d's GPU surely has no room for size bytes. An
// allocation that fails in the driver first waits for every running kernel, and
// meanwhile blocks other threads' calls, whereas asking does not.
func checkRoom(d *core.Device, size int) error {
	if size < fit.Granularity {
		return nil // it may fit in a block that the driver has already
	}
	t, c := d.Calls()
	free, total, err := t.MemGetInfo(c)
	// Windows makes room by moving memory to the host.
	if err != nil || int64(size) <= free || t.BatchesWork() {
		return err
	}
	if int64(size) > total {
		return driver.ErrOutOfMemory
	}
	// On an integrated GPU, the free memory leaves out the system's page cache, which
	// an allocation would evict.
	if integrated, err := t.DeviceGetAttribute(d.GPU(), cu.DeviceAttributeIntegrated); err != nil || integrated != 0 {
		return err
	}
	if int64(size) > free+idleInDefaultPool(d) {
		return driver.ErrOutOfMemory
	}
	return nil
}

// idleInDefaultPool returns the bytes that the pool behind other libraries'
// cudaMallocAsync keeps for reuse. The driver takes them back when it runs out.
func idleInDefaultPool(d *core.Device) int64 {
	t, c := d.Calls()
	pool, err := t.DeviceGetMemPool(d.GPU())
	if err != nil {
		return 0 // the GPU has no pools
	}
	reserved, used, _ := t.MemPoolUsage(c, pool)
	return max(reserved-used, 0)
}
