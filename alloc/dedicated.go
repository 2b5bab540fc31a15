package alloc

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/share"
)

// dedicated owns memory that came from no [Resource].
type dedicated struct {
	object core.Object
	region core.Region
	kind   Kind
	free   *core.Hook

	foreign  bool           // opened, registered or borrowed
	exported share.Record   // of the whole allocation, or zero if it cannot be shared
	physical calls.Physical // if it is shared by file
}

func (m *dedicated) Region() core.Region { return m.region }

func (m *dedicated) Release(after core.Fence) error {
	if err := after.Settle(); err != nil {
		return err // the device frees it when it closes
	}
	return m.free.Run()
}

// undoList reverses the steps of a set-up. The same list rolls back one that
// fails halfway and releases one that succeeded.
type undoList []func() error

func (u *undoList) add(step func() error) { *u = append(*u, step) }

func (u undoList) run() error {
	var errs []error
	for _, step := range slices.Backward(u) {
		errs = append(errs, step())
	}
	return errors.Join(errs...)
}

// assembly is a dedicated buffer in the making.
type assembly struct {
	*dedicated
	wishes
	dev   *core.Device
	table calls.Table
	ctx   cu.Context
	undo  undoList

	offset, size int // the buffer's bytes within the region
}

// assemble makes a buffer of what acquire sets up. If anything fails, it undoes
// all that has been done.
func assemble[T any](op string, dev *driver.Device, options []Option, acquire func(*assembly) error) (Buffer[T], error) {
	a := &assembly{dedicated: new(dedicated), wishes: core.Apply(options), dev: (*core.Device)(dev)}
	err := a.dev.Call(op, func(t calls.Table, c cu.Context) error {
		a.table, a.ctx = t, c
		if err := a.build(acquire, checkElements[T]); err != nil {
			return errors.Join(err, a.dev.UnlessLost(a.undo.run()))
		}
		a.free = a.dev.OnClose(core.Supplies, a.undo.run)
		return a.object.Track(a.dev, core.Buffer, a.dedicated, core.Mark{})
	})
	if err != nil {
		return Buffer[T]{}, err
	}
	return bufferOf[T](core.NewSpan(&a.object, a.region.Addr, a.region.Size).Sub(a.offset, a.size)), nil
}

func (a *assembly) build(acquire func(*assembly) error, fits func(cu.DevicePtr, int) error) error {
	if err := errors.Join(fits(0, 0), a.checkPeers()); err != nil {
		return err
	}
	if err := acquire(a); err != nil {
		return err
	}
	if err := fits(a.region.Addr+cu.DevicePtr(a.offset), a.size); err != nil {
		return err
	}
	if err := a.checkSameAddress(); err != nil {
		return err
	}
	return a.enablePeers() // last, since it cannot be undone
}

// checkElements returns an error unless size bytes at addr are an array of T.
func checkElements[T any](addr cu.DevicePtr, size int) error {
	width, err := core.SizeOf[T]()
	switch t := reflect.TypeFor[T](); {
	case err != nil:
		return err
	case size%width != 0:
		return core.Invalid("%d bytes are not a whole number of %v, which has %d", size, t, width)
	case addr%cu.DevicePtr(t.Align()) != 0:
		return core.Invalid("the address %#x is not aligned to the %d bytes that %v needs", addr, t.Align(), t)
	}
	return nil
}

func (a *assembly) checkSameAddress() error {
	switch r := a.region; {
	case !a.sameAddress:
	case a.kind == DeviceMemory:
		return core.Invalid("SameAddress needs memory that the CPU can reach, and this is device memory")
	case r.Addr != cu.DevicePtr(addressOf(r.Host)):
		return core.Unsupported("GPU %d sees this memory at %#x and the CPU at %#x", a.dev.Ordinal(), r.Addr, addressOf(r.Host))
	}
	return nil
}

// orLacking returns err, unless it has its cause in an attribute that the GPU is
// known to lack. It is for attributes that older drivers do not have, or that
// only hint at a feature, so that they must not refuse a call beforehand.
func (a *assembly) orLacking(err error, attr cu.DeviceAttribute, what string) error {
	if err == nil || outOfMemory(err) {
		return err
	}
	if lack := a.dev.Need(attr, what); errors.Is(lack, errors.ErrUnsupported) {
		return fmt.Errorf("%w: %w", lack, err)
	}
	return err
}

func (a *assembly) orNoHandles(err error) error {
	return a.orLacking(err, cu.DeviceAttributeIpcEventSupported, "sharing memory by handle")
}
