package alloc

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/plain"
)

// Borrow wraps n elements that another library allocated, of any kind, and
// leaves them as they are. They must lie within one allocation that the driver
// knows, and device memory must be on dev's GPU.
//
// Kernels on other GPUs can use pool or virtual memory, such as that of
// cudaMallocAsync or of PyTorch's expandable segments, only if its owner has mapped
// it for them. [driver.Device.EnablePeerAccess] does not.
//
// Closing the buffer frees nothing, but waits for the work that uses it. Close it,
// and any graph that uses it, before the memory's owner frees it.
func Borrow[T any](dev *driver.Device, addr cu.DevicePtr, n int) (Buffer[T], error) {
	return buildBuffer[T]("borrow memory", dev, nil, func(b *builder) (err error) {
		b.foreign = true
		if b.size, err = plain.ByteCount[T](n); err != nil || b.size == 0 {
			return err
		}
		if addr == 0 {
			return cudaerr.Invalid("the address is 0")
		}
		info, err := b.table.PointerGetAttributes(b.ctx, uintptr(addr))
		switch {
		case err != nil:
			return err
		case !info.Known:
			return cudaerr.Invalid("the driver knows no memory at %#x; for ordinary host memory, use Register", addr)
		case !info.OnHost && !info.Managed && info.Ordinal != b.dev.Ordinal():
			return cudaerr.Invalid("the memory is on GPU %d, not %d", info.Ordinal, b.dev.Ordinal())
		case info.Device == 0:
			return cudaerr.Invalid("the memory at %#x is not mapped for GPU %d", addr, b.dev.Ordinal())
		}
		if err := b.checkWithin(info, uintptr(addr)); err != nil {
			return err
		}
		b.kind, b.region = kindAt(info), core.Region{Addr: info.Device, Size: b.size, AllGPUs: info.Managed, Virtual: info.Virtual}
		if b.kind != DeviceMemory && info.Host != 0 {
			b.region.Host = hostBytes(info.Host, b.size)
		}
		return nil
	})
}

func kindAt(info calls.PointerInfo) Kind {
	switch {
	case info.Managed:
		return ManagedMemory
	case info.OnHost:
		return PinnedMemory
	}
	return DeviceMemory
}

// checkWithin returns an error if the buffer, were it at addr, would overrun the
// allocation that info describes.
func (b *builder) checkWithin(info calls.PointerInfo, addr uintptr) error {
	room := 0
	// Where the two sides' addresses differ, the start may be either side's.
	for _, at := range []uintptr{addr, uintptr(info.Device), info.Host} {
		if offset := at - info.Start; offset < uintptr(info.Size) {
			room = info.Size - int(offset)
			break
		}
	}
	if b.size > room {
		return cudaerr.Invalid("%d bytes at %#x overrun the driver's allocation there by %d", b.size, addr, b.size-room)
	}
	// With virtual memory management, the allocation is a range of addresses that
	// need not all have memory behind them.
	last, err := b.table.PointerGetAttributes(b.ctx, addr+uintptr(b.size-1))
	if err == nil && !last.Known {
		return cudaerr.Invalid("%d bytes at %#x overrun the memory that is mapped there", b.size, addr)
	}
	return err
}
