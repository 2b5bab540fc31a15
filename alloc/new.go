package alloc

import (
	"math"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/share"
)

// New allocates n zeroed elements straight from the driver. The caller closes
// the buffer.
//
// It is for memory that lives long or needs an option: unlike [Make] it uses no
// cache, and both it and Close may wait for the GPU. When it returns, any stream
// may use the buffer, and so may the CPU if the kind allows. By default the memory
// cannot be shared, and device memory is for the kernels of its own GPU.
func New[T any](dev *driver.Device, kind Kind, n int, options ...Option) (Buffer[T], error) {
	return assemble[T]("allocate "+kind.String()+" memory", dev, options, func(a *assembly) (err error) {
		if err := a.checkForNew(kind); err != nil {
			return err
		}
		if a.size, err = core.ByteCount[T](n); err != nil {
			return err
		}
		a.kind = kind
		switch {
		case a.byHandle:
			return a.newForHandle()
		case a.byFile:
			return a.newForFile()
		case a.size == 0:
			a.region.Everywhere = true
			return nil
		case kind == PinnedMemory:
			return a.newPinned()
		case kind == ManagedMemory:
			return a.newManaged()
		}
		return a.newOnDevice(a.size)
	})
}

// obtain runs the call that takes size bytes from the driver. Only device memory
// can be had by emptying the device's cache.
func (a *assembly) obtain(size int, allocate func() error) error {
	if a.kind == DeviceMemory {
		return retryAfterTrim(a.dev, size, allocate)
	}
	if err := allocate(); err != nil {
		return core.Explain(err, "requested %s", inBytes(int64(size)))
	}
	return nil
}

func (a *assembly) newOnDevice(size int) error {
	var addr cu.DevicePtr
	err := a.obtain(size, func() (err error) {
		addr, err = a.table.MemAlloc(a.ctx, size)
		return err
	})
	if err != nil {
		return err
	}
	a.undo.add(func() error { return a.table.MemFree(a.ctx, addr) })
	a.region = core.Region{Addr: addr, Size: size}
	return a.zero()
}

func (a *assembly) newPinned() error {
	var mem []byte
	err := a.obtain(a.size, func() (err error) {
		mem, err = a.table.MemHostAlloc(a.ctx, a.size, calls.HostPortable|calls.HostDeviceMap)
		return err
	})
	if err != nil {
		return err
	}
	a.undo.add(func() error { return a.table.MemFreeHost(a.ctx, mem) })
	if err := a.mapHost(mem); err != nil {
		return err
	}
	a.region.Everywhere = true // unified addressing maps it for every GPU
	return a.zero()
}

func (a *assembly) newManaged() error {
	for _, d := range a.users() {
		if err := d.Need(cu.DeviceAttributeManagedMemory, "managed memory"); err != nil {
			return err
		}
	}
	a.region = core.Region{Size: a.size, Everywhere: true}
	err := a.obtain(a.size, func() (err error) {
		a.region.Addr, a.region.Host, err = a.table.MemAllocManaged(a.ctx, a.size)
		return err
	})
	if err != nil {
		return err
	}
	a.undo.add(func() error { return a.table.MemFree(a.ctx, a.region.Addr) })
	return a.zero()
}

// handleBlock is the size of the blocks into which the driver packs smaller
// allocations. Opening a handle maps whole blocks, so shared memory fills its own.
const handleBlock = 2 << 20

// ownHandles is the memory that this process has made with ShareByHandle.
var ownHandles share.Exports[ownMemory]

type ownMemory struct {
	region core.Region
	record share.Record
}

func (a *assembly) newForHandle() error {
	total, err := wholeUnits(a.size, handleBlock)
	if err != nil {
		return err
	}
	a.exported = share.Record{Type: share.Memory, Total: total}
	if a.exported.GPU, err = share.UUID(a.dev); err != nil {
		return err
	}
	if err := a.newOnDevice(total); err != nil {
		return err
	}
	if a.exported.Raw, err = a.table.IpcGetMemHandle(a.ctx, a.region.Addr); err != nil {
		return a.orNoHandles(err)
	}
	a.undo = undoList{ownHandles.Add(a.table, a.exported.Raw, ownMemory{a.region, a.exported}, a.undo.run)}
	return nil
}

// wholeUnits rounds size up to a multiple of unit, and to at least one.
func wholeUnits(size, unit int) (int, error) {
	if size > math.MaxInt-unit {
		return 0, core.Invalid("%d bytes overflow an int when rounded up to a multiple of %d", size, unit)
	}
	return max(1, (size+unit-1)/unit) * unit, nil
}

// zero clears the whole region, and waits, because the CPU and other processes
// cannot be ordered after a stream.
func (a *assembly) zero() error {
	if a.kind == PinnedMemory {
		clear(a.region.Host)
		return nil
	}
	s, err := a.dev.Utility()
	if err != nil {
		return err
	}
	err = s.Enqueue("zero memory", func(t calls.Table, c cu.Context, h cu.Stream) error {
		return t.MemsetAsync(c, a.region.Addr, 0, 1, a.region.Size, h)
	})
	if err != nil {
		return err
	}
	if err := s.Tail().Settle(); err != nil {
		return err
	}
	return a.dev.Health()
}
