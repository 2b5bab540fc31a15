package alloc

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

// Borrow wraps n elements that another library allocated, of any kind, and
// leaves them as they are. They must lie within one allocation that the driver
// knows, and device memory must be on dev's GPU.
//
// Closing the buffer frees nothing, but waits for the work that uses it. Close it,
// and any graph that uses it, before the memory's owner frees it.
func Borrow[T any](dev *driver.Device, addr cu.DevicePtr, n int) (Buffer[T], error) {
	return assemble[T]("borrow memory", dev, nil, func(a *assembly) (err error) {
		a.foreign = true
		if a.size, err = core.ByteCount[T](n); err != nil || a.size == 0 {
			return err
		}
		if addr == 0 {
			return core.Invalid("the address is 0")
		}
		info, err := a.table.PointerGetAttributes(a.ctx, uintptr(addr))
		switch {
		case err != nil:
			return err
		case !info.Known:
			return core.Invalid("the driver knows no memory at %#x; for ordinary host memory, use Register", addr)
		case !info.OnHost && !info.Managed && info.Ordinal != a.dev.Ordinal():
			return core.Invalid("the memory is on GPU %d, not %d", info.Ordinal, a.dev.Ordinal())
		case info.Device == 0:
			return core.Invalid("the memory at %#x is not mapped for GPU %d", addr, a.dev.Ordinal())
		}
		if err := a.checkWithin(info, uintptr(addr)); err != nil {
			return err
		}
		a.kind, a.region = kindAt(info), core.Region{Addr: info.Device, Size: a.size, Everywhere: info.Managed}
		if a.kind != DeviceMemory && info.Host != 0 {
			a.region.Host = hostBytes(info.Host, a.size)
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
func (a *assembly) checkWithin(info calls.PointerInfo, addr uintptr) error {
	room := 0
	// Where the two sides' addresses differ, the start may be either side's.
	for _, at := range []uintptr{addr, uintptr(info.Device), info.Host} {
		if offset := at - info.Start; offset < uintptr(info.Size) {
			room = info.Size - int(offset)
			break
		}
	}
	if a.size > room {
		return core.Invalid("%d bytes at %#x overrun the driver's allocation there by %d", a.size, addr, a.size-room)
	}
	// With virtual memory management, the allocation is a range of addresses that
	// need not all have memory behind them.
	last, err := a.table.PointerGetAttributes(a.ctx, addr+uintptr(a.size-1))
	if err == nil && !last.Known {
		return core.Invalid("%d bytes at %#x overrun the memory that is mapped there", a.size, addr)
	}
	return err
}
