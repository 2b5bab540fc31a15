package alloc

import (
	"errors"
	"sync"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Supplier is a [Resource] that takes each block straight from the driver. That is
// slow, and freeing pinned or managed memory waits for all the work on the GPU, so
// it belongs under a [Cache]. It needs no closing: its device frees the blocks
// that are left.
type Supplier struct {
	dev  *core.Device
	kind Kind

	mu    sync.Mutex
	live  map[cu.DevicePtr]*core.Hook // frees the block
	bytes int64
}

// NewSupplier returns a supplier of one kind of memory for the streams of dev.
func NewSupplier(dev *driver.Device, kind Kind) (*Supplier, error) {
	const op = "create supplier"
	d := bridge.CoreDevice(dev)
	if err := d.Check(op); err != nil {
		return nil, err
	}
	if kind > ManagedMemory {
		return nil, cudaerr.Wrap(op, cudaerr.Invalid("%v is not a kind of memory", kind))
	}
	return &Supplier{dev: d, kind: kind, live: map[cu.DevicePtr]*core.Hook{}}, nil
}

// Allocate implements [Resource].
func (r *Supplier) Allocate(s *driver.Stream, size int) (b Block, err error) {
	if r == nil || r.dev == nil {
		return Block{}, cudaerr.Wrap(allocateOp, errNoResource)
	}
	req := newRequest(s, size)
	if err := req.checkOn(r.dev); err != nil {
		return Block{}, err
	}
	err = r.dev.Call(allocateOp, func(calls.Table, cu.Context) error {
		var free func() error
		err := r.dev.RetryOutOfMemoryNested(func() (err error) {
			b, free, err = allocateFromDriver(r.dev, r.kind, size)
			return err
		})
		r.mu.Lock()
		defer r.mu.Unlock()
		if err != nil {
			return explainOutOfMemory(r.dev, err, size, Stats{Live: r.bytes})
		}
		r.bytes += int64(size)
		r.live[b.Addr] = r.dev.OnClose(core.Suppliers, func() error {
			r.mu.Lock()
			r.bytes -= int64(size)
			r.mu.Unlock()
			return free()
		})
		return nil
	})
	if err != nil {
		return Block{}, err
	}
	return b, nil
}

func allocateFromDriver(d *core.Device, kind Kind, size int) (_ Block, free func() error, err error) {
	t, c := d.Calls()
	b := Block{Size: size, Kind: kind}
	switch kind {
	case DeviceMemory:
		b.Addr, free, err = allocateOnDevice(d, size)
	case ManagedMemory:
		b.Addr, b.Host, err = t.MemAllocManaged(c, size)
		free = func() error { return t.MemFree(c, b.Addr) }
	case PinnedMemory:
		if b.Host, err = t.MemHostAlloc(c, size, calls.HostPortable|calls.HostDeviceMap); err != nil {
			break
		}
		free = func() error { return t.MemFreeHost(c, b.Host) }
		if b.Addr, err = t.MemHostGetDevicePointer(c, b.Host); err != nil {
			err = errors.Join(err, free())
		}
	}
	return b, free, err
}

// Free implements [Resource]. It waits for the fence.
func (r *Supplier) Free(b Block, after Fence) error {
	if r == nil || r.dev == nil {
		return cudaerr.Wrap(freeOp, errNoResource)
	}
	if err := after.fence.WaitUninterruptibly(); err != nil {
		return cudaerr.Wrap(freeOp, err) // the device frees it when it closes
	}
	r.mu.Lock()
	hook := r.live[b.Addr]
	delete(r.live, b.Addr)
	r.mu.Unlock()
	if hook == nil {
		return cudaerr.Wrap(freeOp, errNotLive(b))
	}
	return cudaerr.Wrap(freeOp, hook.Run())
}
