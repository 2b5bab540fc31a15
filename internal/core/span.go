package core

import (
	"context"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
)

// Region describes a whole allocation.
type Region struct {
	Addr cu.DevicePtr
	Size int
	Host []byte // the CPU's view, or nil

	// Everywhere is set if kernels on other GPUs can use it with no more ado.
	Everywhere bool
	// Only, unless it is nil, lists by ordinal the GPUs that it is mapped for.
	// Peer access between contexts adds none.
	Only []int
}

// MemoryOwner is the Owner of an allocation.
type MemoryOwner interface {
	Owner
	Region() Region
}

// Span is a range of bytes that an object keeps alive. The zero Span is invalid.
type Span struct {
	object *Object
	addr   cu.DevicePtr
	size   int
}

// NewSpan returns a range within o: an allocation, or a global of a module.
func NewSpan(o *Object, addr cu.DevicePtr, size int) Span { return Span{o, addr, size} }

// BadSpan returns an empty Span whose every use fails with err.
func BadSpan(err error) Span { return Span{object: &Object{owner: badSpan{err}}} }

type badSpan struct{ err error }

func (badSpan) Release(Fence) error { return nil }

// Err returns why s cannot be used, leaving aside whether it has been closed.
// The other methods but Addr, Size, Sub and Close need it to be nil.
func (s Span) Err() error {
	switch {
	case s.object == nil:
		return errZeroSpan
	case s.object.dev == nil:
		return s.object.owner.(badSpan).err
	}
	return nil
}

var errZeroSpan = Invalid("the buffer is nil or the zero value")

// Check is Err, and also fails if s has been closed.
func (s Span) Check() error {
	if err := s.Err(); err != nil {
		return err
	}
	return s.object.Check()
}

// Wait is Check, and then waits for the work queued so far that uses s's object.
// Unlike a fence, it reports a fault, after which that work's results are missing.
func (s Span) Wait(ctx context.Context) error {
	if err := s.Check(); err != nil {
		return err
	}
	for m := range s.object.Pending().Marks() {
		if err := m.Wait(ctx); err != nil {
			return err
		}
	}
	return s.object.dev.Health()
}

// Object returns what keeps s alive.
func (s Span) Object() *Object { return s.object }

// Addr returns the device address of the first byte.
func (s Span) Addr() cu.DevicePtr { return s.addr }

// Size returns the length in bytes.
func (s Span) Size() int { return s.size }

// Sub returns size bytes from offset, which the caller has checked.
func (s Span) Sub(offset, size int) Span {
	return Span{s.object, s.addr + cu.DevicePtr(offset), size}
}

// Overlaps reports whether s and t share a byte.
func (s Span) Overlaps(t Span) bool {
	return max(s.addr, t.addr) < min(s.addr+cu.DevicePtr(s.size), t.addr+cu.DevicePtr(t.size))
}

// Host returns the CPU's view of s, or nil if it has none.
func (s Span) Host() []byte {
	m, ok := s.object.owner.(MemoryOwner)
	if !ok {
		return nil
	}
	r := m.Region()
	if r.Host == nil {
		return nil
	}
	offset := int(s.addr - r.Addr)
	return r.Host[offset : offset+s.size : offset+s.size]
}

// CheckReach is Err, and also fails if a kernel on d would fault on s.
func (s Span) CheckReach(d *Device) error {
	if s.object != nil && s.object.dev == d {
		return nil
	}
	return s.checkForeign(d)
}

func (s Span) checkForeign(d *Device) error {
	if err := s.Err(); err != nil {
		return err
	}
	home := s.object.dev.primary
	if home == d.primary {
		return nil
	}
	if err := d.CheckSameDriver(s.object.dev); err != nil {
		return err
	}
	if m, ok := s.object.owner.(MemoryOwner); ok {
		switch r := m.Region(); {
		case r.Everywhere || slices.Contains(r.Only, d.Ordinal()):
			return nil
		case r.Only != nil:
			return Invalid("the buffer is not mapped for GPU %d; allocate it with alloc.New and name that GPU in alloc.Peers", d.Ordinal())
		}
	}
	if _, ok := d.primary.peers.Load(home); ok {
		return nil
	}
	return Invalid("the buffer is on GPU %d, which kernels on GPU %d cannot reach without EnablePeerAccess", home.ordinal, d.Ordinal())
}

// Close closes the allocation that s is part of. A global belongs to its
// module, and an invalid Span to nothing, so closing them does nothing.
func (s Span) Close() error {
	if s.Err() != nil || s.object.class != Buffer {
		return nil
	}
	return s.object.Close()
}

// Memory is a value that refers to a Span. Only embedding [Ref] or [Packed]
// satisfies it.
type Memory interface{ span() Span }

// Ref is a Span without exported methods, for a public type to embed through
// an unexported alias. A struct that holds nothing else is passed to kernels as
// its address.
type Ref Span

func (r Ref) span() Span { return Span(r) }

// SpanOf returns the Span of a buffer without boxing it.
func SpanOf[M Memory](m M) Span {
	if any(m) == nil {
		return Span{}
	}
	return m.span()
}

// Packed is embedded like [Ref]. A struct that holds nothing else is passed to
// kernels as the 128 bytes, by value, and keeps the Span in use.
type Packed struct {
	keeps Span
	bytes [128]byte
}

// Pack returns bytes that refer to s.
func Pack(s Span, bytes [128]byte) Packed { return Packed{s, bytes} }

// Unpack is the inverse of Pack.
func Unpack(p Packed) (Span, [128]byte) { return p.keeps, p.bytes }

func (p Packed) span() Span { return p.keeps }
