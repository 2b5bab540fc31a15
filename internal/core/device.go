package core

import (
	"cmp"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/gate"
)

// Device owns streams and objects in a GPU's primary context, and releases them
// when it is closed. Several Devices may share one context.
type Device struct {
	primary *primaryContext
	closing atomic.Bool
	once    sync.Once

	mu       sync.Mutex
	inFlight sync.WaitGroup // calls between Enter and Leave
	streams  map[*Stream]struct{}
	closed   closedStreams
	hooks    [stages]map[*Hook]struct{}
	lastHook uint64

	background atomic.Int32 // see InBackground

	values  valueTable
	objects objectRegistry

	// See keepUntilReported.
	panics        []*kernelPanic
	omittedPanics int
}

// Open returns a new Device in the primary context of a GPU.
func Open(t calls.Table, ordinal int) (*Device, error) {
	p, err := retainPrimary(gpuID{gate.Unwrap(t), ordinal})
	if err != nil {
		return nil, cudaerr.Wrap("open device", err)
	}
	d := newDevice(p)
	p.devices.Store(d, nil)
	return d, nil
}

func newDevice(p *primaryContext) *Device {
	return &Device{primary: p, streams: map[*Stream]struct{}{}}
}

// Valid reports whether d came from Open. It may have been closed since.
func (d *Device) Valid() bool { return d != nil && d.primary != nil }

// Calls returns the call table and the context to pass to it. Its calls pass
// through the context's gate.
func (d *Device) Calls() (calls.Table, cu.Context) { return d.primary.gated, d.primary.handle }

// Driver returns the table that d was opened with, to tell which driver that is.
// Calls on it bypass the gate.
func (d *Device) Driver() calls.Table { return d.primary.table }

// GPU returns the driver's handle of the GPU.
func (d *Device) GPU() cu.Device { return d.primary.gpu }

// Ordinal returns the device's number in this process.
func (d *Device) Ordinal() int { return d.primary.ordinal }

// ContextOwner returns the Device that owns what all Devices of d's context share,
// such as the staging ring. It is closed with the last of them.
func (d *Device) ContextOwner() *Device { return d.primary.owner }

// Health returns the first sticky error seen in the context, or nil.
func (d *Device) Health() error { return d.primary.health() }

// Wrap is [cudaerr.Wrap] for errors from the call table. A sticky one also becomes
// the context's health.
func (d *Device) Wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return d.primary.noteError(op, err)
}

// IgnoreIfFaulted returns the error of a call that releases something, or nil if
// the context has faulted, which leaves nothing to release.
func (d *Device) IgnoreIfFaulted(err error) error { return d.primary.ignoreIfFaulted(err) }

// Check returns an error unless d is open and healthy.
func (d *Device) Check(op string) error {
	switch {
	case !d.Valid():
		return cudaerr.Wrap(op, cudaerr.Invalid("the device is nil or was never opened"))
	case d.closing.Load():
		return cudaerr.Wrap(op, cudaerr.Closed("device"))
	}
	return cudaerr.Wrap(op, d.Health())
}

// Enter is Check, and if that succeeds, Close waits until Leave is called.
func (d *Device) Enter(op string) error {
	if d.Valid() {
		d.mu.Lock()
		defer d.mu.Unlock()
	}
	if err := d.Check(op); err != nil {
		return err
	}
	d.inFlight.Add(1)
	return nil
}

// Leave ends what Enter began.
func (d *Device) Leave() { d.inFlight.Done() }

// Call runs fn between Enter and Leave, and wraps its error.
func (d *Device) Call(op string, fn func(calls.Table, cu.Context) error) error {
	if err := d.Enter(op); err != nil {
		return err
	}
	defer d.Leave()
	return d.Wrap(op, fn(d.Calls()))
}

// Do runs fn on a locked thread with the context current.
func (d *Device) Do(fn func() error) (err error) {
	const op = "run in context"
	if err := d.Enter(op); err != nil {
		return err
	}
	// fn may close the device, which would wait for Leave. So hold the context instead.
	p := d.primary
	p.retain()
	d.Leave()
	defer func() { err = cmp.Or(err, cudaerr.Wrap(op, p.release())) }()

	runtime.LockOSThread()
	if err := p.table.CtxPushCurrent(p.handle); err != nil {
		runtime.UnlockOSThread()
		return d.Wrap(op, err)
	}
	defer func() {
		if _, popErr := p.table.CtxPopCurrent(); popErr != nil {
			// The thread stays locked, and so ends with this goroutine.
			err = cmp.Or(err, d.Wrap(op, popErr))
			return
		}
		runtime.UnlockOSThread()
	}()
	return fn()
}

// EnablePeer lets kernels on d use peer's memory, for as long as both contexts last.
func (d *Device) EnablePeer(op string, peer *Device) error {
	if err := peer.Enter(op); err != nil {
		return err
	}
	defer peer.Leave()
	return d.Call(op, func(t calls.Table, c cu.Context) error {
		if err := d.CheckSameDriver(peer); err != nil || d.SameGPU(peer) {
			return err
		}
		err := d.RetryOutOfMemory(func() error { return t.CtxEnablePeerAccess(c, peer.primary.handle) })
		if err != nil && !errors.Is(err, cu.ErrorPeerAccessAlreadyEnabled) {
			return err
		}
		d.primary.peers.Store(peer.primary, nil)
		return nil
	})
}

// SameGPU reports whether d and other are in one context.
func (d *Device) SameGPU(other *Device) bool { return d.primary == other.primary }

// CheckSameDriver returns an error unless d and other have one call table.
func (d *Device) CheckSameDriver(other *Device) error {
	if d.primary != other.primary && d.primary.table != other.primary.table {
		return cudaerr.Invalid("a simulated device cannot be mixed with a real one or another simulator's")
	}
	return nil
}

// Close waits for the work on d's streams, then releases all that d owns. It returns the
// kernels' panics that no wait has.
func (d *Device) Close() (err error) {
	if !d.Valid() {
		return d.Check("close device")
	}
	d.once.Do(func() {
		defer d.primary.devices.Delete(d)
		err = cudaerr.Wrap("close device", errors.Join(d.shutDown(), d.unreportedPanics(), d.primary.release()))
	})
	return err
}

func (d *Device) shutDown() error {
	d.mu.Lock()
	d.closing.Store(true)
	d.mu.Unlock()
	d.inFlight.Wait()
	return errors.Join(d.finishStreams(), d.closeObjects(), d.runHooks())
}

// Require returns an error unless the GPU has the attribute. what names the
// feature.
func (d *Device) Require(attr cu.DeviceAttribute, what string) error {
	t, _ := d.Calls()
	has, err := t.DeviceGetAttribute(d.GPU(), attr)
	if err == nil && has == 0 {
		return cudaerr.Unsupported("GPU %d does not support %s on this system", d.Ordinal(), what)
	}
	return err
}
