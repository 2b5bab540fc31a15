package core

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// Device is one owner of things in a primary context.
type Device struct {
	primary *primary
	closing atomic.Bool
	once    sync.Once

	mu       sync.Mutex
	inFlight sync.WaitGroup // calls between Enter and Leave
	streams  map[*Stream]struct{}
	draining []*Stream // closed, with work that may still run
	hooks    [stages]map[*Hook]struct{}
	lastHook uint64

	slots  [maxSlots]slot
	ledger ledger
}

// Open returns a new owner in the primary context of a GPU.
func Open(t calls.Table, ordinal int) (*Device, error) {
	p, err := retainPrimary(gpuID{t, ordinal})
	if err != nil {
		return nil, Wrap("open device", err)
	}
	return newDevice(p), nil
}

func newDevice(p *primary) *Device {
	return &Device{primary: p, streams: map[*Stream]struct{}{}}
}

// Valid reports whether d came from Open. It may have been closed since.
func (d *Device) Valid() bool { return d != nil && d.primary != nil }

// Calls returns the call table and the context to pass to it.
func (d *Device) Calls() (calls.Table, cu.Context) { return d.primary.table, d.primary.handle }

// GPU returns the driver's name for the device.
func (d *Device) GPU() cu.Device { return d.primary.gpu }

// Ordinal returns the device's number in this process.
func (d *Device) Ordinal() int { return d.primary.ordinal }

// Keeper returns the owner that all Devices of d's context share. It closes
// with the last of them.
func (d *Device) Keeper() *Device { return d.primary.keeper }

// Health returns the first fatal error seen in the context, or nil.
func (d *Device) Health() error { return d.primary.health() }

// Wrap is [Wrap] for errors from the call table: it also notes a fatal one.
func (d *Device) Wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return d.primary.observe(op, err)
}

// UnlessLost returns the error of a call that releases something, or nil if
// the context has faulted, which leaves nothing to release.
func (d *Device) UnlessLost(err error) error { return d.primary.unlessLost(err) }

// Check returns an error unless d is open and healthy.
func (d *Device) Check(op string) error {
	switch {
	case !d.Valid():
		return Wrap(op, Invalid("the device is nil or was never opened"))
	case d.closing.Load():
		return Wrap(op, closed("device"))
	}
	return Wrap(op, d.Health())
}

// Enter is Check, and on success keeps Close waiting until Leave.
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
	// fn may close the device, so it holds only the context.
	p := d.primary
	p.retain()
	d.Leave()
	defer func() { err = first(err, Wrap(op, p.release())) }()

	runtime.LockOSThread()
	if err := p.table.CtxPushCurrent(p.handle); err != nil {
		runtime.UnlockOSThread()
		return d.Wrap(op, err)
	}
	defer func() {
		if _, popErr := p.table.CtxPopCurrent(); popErr != nil {
			// The thread stays locked, and so ends with this goroutine.
			err = first(err, d.Wrap(op, popErr))
			return
		}
		runtime.UnlockOSThread()
	}()
	return fn()
}

func first(a, b error) error {
	if a != nil {
		return a
	}
	return b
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
		err := t.CtxEnablePeerAccess(c, peer.primary.handle)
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
		return Invalid("a simulated device cannot be mixed with a real one or another simulator's")
	}
	return nil
}

// Close waits for the work on d's streams, then releases all that d owns.
func (d *Device) Close() (err error) {
	if !d.Valid() {
		return d.Check("close device")
	}
	d.once.Do(func() {
		err = Wrap("close device", errors.Join(d.shutDown(), d.primary.release()))
	})
	return err
}

func (d *Device) shutDown() error {
	d.mu.Lock()
	d.closing.Store(true)
	d.mu.Unlock()
	d.inFlight.Wait()
	return errors.Join(d.finishStreams(), d.ledger.closeAll(), d.runHooks())
}

// Need returns an error, which names what is lacking, unless d has the attribute.
func (d *Device) Need(attr cu.DeviceAttribute, what string) error {
	t, _ := d.Calls()
	has, err := t.DeviceGetAttribute(d.GPU(), attr)
	if err == nil && has == 0 {
		return Unsupported("GPU %d does not support %s on this system", d.Ordinal(), what)
	}
	return err
}
