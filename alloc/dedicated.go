package alloc

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/funcopt"
	"github.com/purecuda/purecuda/internal/plain"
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
	if err := after.WaitUninterruptibly(); err != nil {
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

// builder holds the state of a dedicated buffer while it is being set up.
type builder struct {
	*dedicated
	options
	dev   *core.Device
	table calls.Table
	ctx   cu.Context
	undo  undoList

	offset, size int // the buffer's bytes within the region
}

// buildBuffer returns a buffer of the memory that acquire sets up. If anything
// fails, it undoes every step taken so far.
func buildBuffer[T any](op string, dev *driver.Device, options []Option, acquire func(*builder) error) (Buffer[T], error) {
	b := &builder{dedicated: new(dedicated), options: funcopt.Apply(options), dev: bridge.CoreDevice(dev)}
	err := b.dev.Call(op, func(t calls.Table, c cu.Context) error {
		b.table, b.ctx = t, c
		if err := b.build(acquire, checkElements[T]); err != nil {
			return errors.Join(err, b.dev.IgnoreIfFaulted(b.undo.run()))
		}
		b.free = b.dev.OnClose(core.Suppliers, b.undo.run)
		return b.object.Track(b.dev, core.Buffer, b.dedicated, core.Mark{})
	})
	if err != nil {
		return Buffer[T]{}, err
	}
	return bufferOf[T](core.NewSpan(&b.object, b.region.Addr, b.region.Size).Sub(b.offset, b.size)), nil
}

func (b *builder) build(acquire func(*builder) error, fits func(cu.DevicePtr, int) error) error {
	if err := errors.Join(fits(0, 0), b.checkPeers()); err != nil {
		return err
	}
	if err := acquire(b); err != nil {
		return err
	}
	if err := fits(b.region.Addr+cu.DevicePtr(b.offset), b.size); err != nil {
		return err
	}
	if err := b.checkSameAddress(); err != nil {
		return err
	}
	return b.enablePeers() // last, since it cannot be undone
}

// checkElements returns an error unless size bytes at addr are an array of T.
func checkElements[T any](addr cu.DevicePtr, size int) error {
	width, err := plain.SizeOf[T]()
	switch t := reflect.TypeFor[T](); {
	case err != nil:
		return err
	case size%width != 0:
		return cudaerr.Invalid("%d bytes are not a whole number of %v, which has %d", size, t, width)
	case addr%cu.DevicePtr(t.Align()) != 0:
		return cudaerr.Invalid("the address %#x is not aligned to the %d bytes that %v needs", addr, t.Align(), t)
	}
	return nil
}

func (b *builder) checkSameAddress() error {
	switch r := b.region; {
	case !b.sameAddress:
	case b.kind == DeviceMemory:
		return cudaerr.Invalid("SameAddress needs memory that the CPU can reach, and this is device memory")
	case r.Addr != cu.DevicePtr(addressOf(r.Host)):
		return cudaerr.Unsupported("GPU %d sees this memory at %#x and the CPU at %#x", b.dev.Ordinal(), r.Addr, addressOf(r.Host))
	}
	return nil
}

// explainUnsupported adds a cause to err if the GPU reports that it lacks the
// attribute. It is for attributes that cannot be checked before the call, because
// older drivers do not know them or they only hint at a feature.
func (b *builder) explainUnsupported(err error, attr cu.DeviceAttribute, what string) error {
	if err == nil || outOfMemory(err) {
		return err
	}
	if lack := b.dev.Require(attr, what); errors.Is(lack, errors.ErrUnsupported) {
		return fmt.Errorf("%w: %w", lack, err)
	}
	return err
}

func (b *builder) explainNoIPC(err error) error {
	return b.explainUnsupported(err, cu.DeviceAttributeIpcEventSupported, "sharing memory by handle")
}
