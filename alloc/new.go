package alloc

import (
	"context"
	"math"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/plain"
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
	return buildBuffer[T]("allocate "+kind.String()+" memory", dev, options, func(b *builder) (err error) {
		if err := b.checkForNew(kind); err != nil {
			return err
		}
		if b.size, err = plain.ByteCount[T](n); err != nil {
			return err
		}
		b.kind = kind
		switch {
		case b.byHandle:
			return b.newForHandle()
		case b.byFile:
			return b.newForFile()
		case b.size == 0:
			b.region.AllGPUs = true
			return nil
		case kind == PinnedMemory:
			return b.newPinned()
		case kind == ManagedMemory:
			return b.newManaged()
		}
		return b.newOnDevice(b.size)
	})
}

// allocate runs the driver call that allocates size bytes, and tries again with
// the memory of the GPU's caches if there is no room.
func (b *builder) allocate(size int, allocate func() error) error {
	err := b.dev.RetryOutOfMemory(allocate)
	if b.kind == DeviceMemory {
		return explainGPUFull(b.dev, retryWithCaches(context.Background(), b.dev, nil, err, allocate), size)
	}
	if err != nil {
		return cudaerr.Explain(err, "requested %s", formatBytes(int64(size)))
	}
	return nil
}

func (b *builder) newOnDevice(size int) error {
	var addr cu.DevicePtr
	var free func() error
	err := b.allocate(size, func() (err error) {
		addr, free, err = allocateOnDevice(b.dev, size)
		return err
	})
	if err != nil {
		return err
	}
	b.undo.add(free)
	b.region = core.Region{Addr: addr, Size: size}
	return b.zero()
}

func (b *builder) newPinned() error {
	var mem []byte
	err := b.allocate(b.size, func() (err error) {
		mem, err = b.table.MemHostAlloc(b.ctx, b.size, calls.HostPortable|calls.HostDeviceMap)
		return err
	})
	if err != nil {
		return err
	}
	b.undo.add(func() error { return b.table.MemFreeHost(b.ctx, mem) })
	if err := b.mapHost(mem); err != nil {
		return err
	}
	b.region.AllGPUs = true // unified addressing maps it for every GPU
	return b.zero()
}

func (b *builder) newManaged() error {
	for _, d := range b.devices() {
		if err := d.Require(cu.DeviceAttributeManagedMemory, "managed memory"); err != nil {
			return err
		}
	}
	b.region = core.Region{Size: b.size, AllGPUs: true}
	err := b.allocate(b.size, func() (err error) {
		b.region.Addr, b.region.Host, err = b.table.MemAllocManaged(b.ctx, b.size)
		return err
	})
	if err != nil {
		return err
	}
	b.undo.add(func() error { return b.table.MemFree(b.ctx, b.region.Addr) })
	return b.zero()
}

// handleBlock is the size of the blocks into which the driver packs smaller
// allocations. Opening a handle maps whole blocks, so shared memory fills its own.
const handleBlock = 2 << 20

// localHandles is the memory that this process has made with ShareByHandle.
var localHandles share.Exports[localMemory]

type localMemory struct {
	region core.Region
	record share.Record
}

func (b *builder) newForHandle() error {
	total, err := roundUpSize(b.size, handleBlock)
	if err != nil {
		return err
	}
	b.exported = share.Record{Type: share.Memory, Total: total}
	if b.exported.GPU, err = share.UUID(b.dev); err != nil {
		return err
	}
	if err := b.newOnDevice(total); err != nil {
		return err
	}
	if b.exported.Raw, err = b.table.IpcGetMemHandle(b.ctx, b.region.Addr); err != nil {
		return b.explainNoIPC(err)
	}
	b.undo = undoList{localHandles.Add(b.table, b.exported.Raw, localMemory{b.region, b.exported}, b.undo.run)}
	return nil
}

// roundUpSize rounds size up to a multiple of unit, and to at least one unit.
func roundUpSize(size, unit int) (int, error) {
	if size > math.MaxInt-unit {
		return 0, cudaerr.Invalid("%d bytes overflow an int when rounded up to a multiple of %d", size, unit)
	}
	return max(1, (size+unit-1)/unit) * unit, nil
}

// zero clears the whole region, and waits, because the CPU and other processes
// cannot be ordered after a stream.
func (b *builder) zero() error {
	if b.kind == PinnedMemory {
		clear(b.region.Host)
		return nil
	}
	s, err := b.dev.UtilityStream()
	if err != nil {
		return err
	}
	err = s.Enqueue("zero memory", func(t calls.Table, c cu.Context, h cu.Stream) error {
		return t.MemsetAsync(c, b.region.Addr, 0, 1, b.region.Size, h)
	})
	if err != nil {
		return err
	}
	if err := s.Tail().WaitUninterruptibly(); err != nil {
		return err
	}
	return b.dev.Health()
}
