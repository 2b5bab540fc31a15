package alloc

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Place is somewhere that managed memory can be: [OnHost] or [OnGPU].
type Place struct {
	host bool
	dev  *core.Device
}

// OnHost is the CPU's memory.
func OnHost() Place { return Place{host: true} }

// OnGPU is the memory of a device's GPU.
func OnGPU(dev *driver.Device) Place { return Place{dev: bridge.CoreDevice(dev)} }

// locate returns the driver's description of p, for use on d.
func (p Place) locate(d *core.Device) (calls.Location, error) {
	if p.host {
		return calls.Location{Host: true}, nil
	}
	if err := p.dev.Check("use place"); err != nil {
		return calls.Location{}, err
	}
	if err := d.CheckSameDriver(p.dev); err != nil {
		return calls.Location{}, err
	}
	return calls.Location{ID: p.dev.Ordinal()}, needDemandPaging(p.dev)
}

func needDemandPaging(d *core.Device) error {
	return d.Require(cu.DeviceAttributeConcurrentManagedAccess, "moving managed memory on demand")
}

func checkManaged(s core.Span) error {
	if err := s.Check(); err != nil {
		return err
	}
	if kind := kindOf(s); kind != ManagedMemory && s.Size() > 0 {
		return cudaerr.Invalid("the buffer is %v memory, and only managed memory moves", kind)
	}
	return nil
}

// Prefetch queues a move of managed memory on s, which spares the page faults
// that would otherwise move it. Whole pages move.
func (b Buffer[T]) Prefetch(s *driver.Stream, to Place) error {
	const op = "prefetch"
	return cudaerr.Wrap(op, prefetch(op, bridge.CoreStream(s), b.bytes(), to))
}

func prefetch(op string, s *core.Stream, span core.Span, to Place) error {
	if err := s.CheckNotCapturing(op); err != nil {
		return err
	}
	if err := checkManaged(span); err != nil {
		return err
	}
	if err := needDemandPaging(s.Device()); err != nil {
		return err
	}
	at, err := to.locate(s.Device())
	if err != nil || span.Size() == 0 {
		return err
	}
	return s.Enqueue(op, func(t calls.Table, c cu.Context, h cu.Stream) error {
		return t.MemPrefetchAsync(c, span.Addr(), span.Size(), at, h)
	}, span.Object())
}

// Advice tells the driver how managed memory will be used. It changes speed and
// never results.
type Advice struct {
	set, unset calls.Advice
	at         Place
}

// ReadMostly has every processor that reads a page keep its own copy, which
// makes writes expensive.
func ReadMostly() Advice { return Advice{calls.SetReadMostly, calls.UnsetReadMostly, OnHost()} }

// PreferredAt keeps pages at p wherever other processors can use them there.
func PreferredAt(p Place) Advice {
	return Advice{calls.SetPreferredLocation, calls.UnsetPreferredLocation, p}
}

// AccessedFrom keeps pages mapped for p's processor wherever they are, so that it
// does not fault on them.
func AccessedFrom(p Place) Advice { return Advice{calls.SetAccessedBy, calls.UnsetAccessedBy, p} }

// Advise applies advice to the pages of a managed buffer, at once. It stays with
// the pages, so withdraw it before closing a buffer that came from a cache.
func (b Buffer[T]) Advise(a Advice) error { return advise("advise", b.bytes(), a.set, a.at) }

// Unadvise withdraws advice.
func (b Buffer[T]) Unadvise(a Advice) error {
	return advise("withdraw advice", b.bytes(), a.unset, a.at)
}

func advise(op string, span core.Span, advice calls.Advice, p Place) error {
	if err := checkManaged(span); err != nil {
		return cudaerr.Wrap(op, err)
	}
	if advice == 0 {
		return cudaerr.Wrap(op, cudaerr.Invalid("the advice is the zero value"))
	}
	return span.Object().With(op, core.Buffer, func(d *core.Device) error {
		at, err := p.locate(d)
		if err != nil || span.Size() == 0 {
			return err
		}
		t, c := d.Calls()
		return d.Wrap(op, t.MemAdvise(c, span.Addr(), span.Size(), advice, at))
	})
}
