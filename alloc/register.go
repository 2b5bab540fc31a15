package alloc

import (
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/gate"
	"github.com/purecuda/purecuda/internal/plain"
)

// Register pins memory that the caller owns, a Go slice or a writable mapping,
// and returns it as a buffer with its contents unchanged. The caller closes the
// buffer, which waits for the work that uses it and unpins the memory. Until
// then a Go slice is kept alive, and a mapping must not be unmapped. A graph that
// uses the buffer puts that off until the graph is closed too.
//
// Memory that lies within an earlier Register's shares that registration, which
// lasts until both are closed. Memory that was pinned in some other way is
// borrowed, as by [Borrow]. Memory that is only partly pinned is an error.
func Register[T any](dev *driver.Device, memory []T, options ...Option) (Buffer[T], error) {
	return buildBuffer[T]("register memory", dev, options, func(b *builder) error {
		mem := plain.Bytes(memory)
		b.foreign, b.kind, b.size = true, PinnedMemory, len(mem)
		if err := b.checkForExisting(); err != nil || len(mem) == 0 {
			return err
		}
		if err := b.dev.RetryOutOfMemory(func() error { return b.pin(mem) }); err != nil {
			return err
		}
		return b.mapHost(mem)
	})
}

// registration is a range that the driver holds, for any number of buffers.
type registration struct {
	table  calls.Table
	mem    []byte
	pinner runtime.Pinner
	refs   int

	dev *core.Device // the first to register it, which may have been closed since
}

// registrations keeps each range reachable even if its device is dropped. The
// lock is held across driver calls, so that the list always agrees with the driver.
var registrations struct {
	sync.Mutex
	live []*registration
}

func (b *builder) pin(mem []byte) error {
	registrations.Lock()
	defer registrations.Unlock()
	r, err := findRegistration(b.table, mem)
	if err != nil {
		return err
	}
	if r == nil {
		info, err := b.table.PointerGetAttributes(b.ctx, addressOf(mem))
		switch {
		case err != nil:
			return err
		case info.Known && !info.OnHost:
			return cudaerr.Invalid("the slice is %v memory, which cannot be registered; use Borrow", kindAt(info))
		case info.Known:
			return b.checkWithin(info, addressOf(mem))
		}
		if r, err = newRegistration(b.dev, mem); err != nil {
			return err
		}
	}
	r.refs++
	b.undo.add(r.unref)
	return nil
}

// findRegistration returns the registration that holds all of mem, or nil if
// none holds any.
func findRegistration(t calls.Table, mem []byte) (*registration, error) {
	low, high := addressOf(mem), addressOf(mem)+uintptr(len(mem))
	for _, r := range registrations.live {
		start, end := addressOf(r.mem), addressOf(r.mem)+uintptr(len(r.mem))
		switch {
		case gate.Unwrap(r.table) != gate.Unwrap(t) || high <= start || end <= low:
		case start <= low && high <= end:
			return r, nil
		default:
			return nil, cudaerr.Invalid("the %d bytes at %#x overlap %d registered at %#x; register the whole range first, or close the other buffer",
				len(mem), low, len(r.mem), start)
		}
	}
	return nil, nil
}

func newRegistration(d *core.Device, mem []byte) (*registration, error) {
	if err := d.Require(cu.DeviceAttributeHostRegisterSupported, "registering host memory"); err != nil {
		return nil, err
	}
	// A registration ends with its context, and its last user may be on another GPU.
	t, c := d.Calls()
	if _, err := t.DevicePrimaryCtxRetain(d.GPU()); err != nil {
		return nil, err
	}
	r := &registration{table: t, mem: mem, dev: d}
	r.pinner.Pin(&mem[0])
	if err := t.MemHostRegister(c, mem, calls.HostPortable|calls.HostDeviceMap); err != nil {
		r.pinner.Unpin()
		if errors.Is(err, cu.ErrorExternalDevice) {
			err = cudaerr.Explain(err, "another device that maps this memory refused")
		} else {
			err = cudaerr.Explain(err, "the memory must be writable, and no part of it pinned already")
		}
		return nil, errors.Join(err, t.DevicePrimaryCtxRelease(d.GPU()))
	}
	registrations.live = append(registrations.live, r)
	return r, nil
}

func (r *registration) unref() error {
	registrations.Lock()
	defer registrations.Unlock()
	if r.refs--; r.refs > 0 {
		return nil
	}
	t, c := r.dev.Calls()
	if err := r.dev.IgnoreIfFaulted(t.MemHostUnregister(c, r.mem)); err != nil {
		return err // the driver still has the memory, so it stays listed
	}
	r.pinner.Unpin()
	registrations.live = slices.DeleteFunc(registrations.live, func(other *registration) bool { return other == r })
	return t.DevicePrimaryCtxRelease(r.dev.GPU())
}
