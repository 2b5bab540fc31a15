package core

import (
	"context"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Region describes a whole allocation.
type Region struct {
	Addr cu.DevicePtr
	Size int
	Host []byte // the CPU's view, or nil

	// AllGPUs is set if kernels on every GPU can use it without peer access.
	AllGPUs bool
	// MappedGPUs, unless it is nil, lists the ordinals of the other GPUs whose kernels
	// can use it. Enabling peer access between contexts does not add to them.
	MappedGPUs []int

	// Virtual is set for memory from a pool or from virtual memory management, which
	// peer access never covers. If MappedGPUs is nil, another library has mapped it,
	// and only the driver knows for which GPUs.
	Virtual bool
}

// MemoryOwner is the Owner of an allocation.
type MemoryOwner interface {
	Owner
	Region() Region
}

// VariableOwner is the Owner of a module, whose variables may be managed memory.
type VariableOwner interface {
	Owner
	// ManagedRegion returns the managed variable that holds a range, if one does.
	ManagedRegion(addr cu.DevicePtr, size int) (Region, bool)
}

// Span is a range of GPU memory, together with the object that keeps it alive. The
// zero Span is invalid.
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

// Err returns an error if s is the zero Span or came from BadSpan. It does not ask
// whether s has been closed. Only Addr, Size, Sub, Check, CheckAccess, Wait and
// Close may be called on such a Span.
func (s Span) Err() error {
	switch {
	case s.object == nil:
		return errZeroSpan
	case s.object.dev == nil:
		return s.object.owner.(badSpan).err
	}
	return nil
}

var errZeroSpan = cudaerr.Invalid("the buffer is nil or the zero value")

// Check is Err, and also fails if s has been closed.
func (s Span) Check() error {
	if err := s.Err(); err != nil {
		return err
	}
	return s.object.Check()
}

// Wait is Check, and then waits for the work queued so far that uses s's object.
// Unlike [Fence.Wait] it reports a fault, because that work's results are then
// missing.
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

// region returns the allocation or managed variable that s lies in, or the zero Region.
func (s Span) region() (r Region) {
	switch owner := s.object.owner.(type) {
	case MemoryOwner:
		r = owner.Region()
	case VariableOwner:
		r, _ = owner.ManagedRegion(s.addr, s.size)
	}
	return r
}

// Host returns the CPU's view of s, or nil if it has none.
func (s Span) Host() []byte {
	r := s.region()
	if r.Host == nil {
		return nil
	}
	offset := int(s.addr - r.Addr)
	return r.Host[offset : offset+s.size : offset+s.size]
}

// CheckAccess is Err, and also fails if a kernel on d would fault on s.
func (s Span) CheckAccess(d *Device) error {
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
	switch r := s.region(); {
	case r.AllGPUs || slices.Contains(r.MappedGPUs, d.Ordinal()):
		return nil
	case r.MappedGPUs != nil:
		return cudaerr.Invalid("the buffer is not mapped for GPU %d; allocate it with alloc.New and name that GPU in alloc.Peers", d.Ordinal())
	case r.Virtual:
		return s.checkMappedFor(d)
	}
	if _, ok := d.primary.peers.Load(home); ok {
		return nil
	}
	return cudaerr.Invalid("the buffer is on GPU %d, which kernels on GPU %d cannot reach without EnablePeerAccess", home.ordinal, d.Ordinal())
}

func (s Span) checkMappedFor(d *Device) error {
	t, c := d.Calls()
	info, err := t.PointerGetAttributes(c, uintptr(s.addr))
	if err != nil || info.Accessible || s.size == 0 {
		return err
	}
	return cudaerr.Invalid("the buffer is pool or virtual memory that its owner has not mapped for GPU %d, "+
		"and EnablePeerAccess does not cover such memory; copy it to that GPU", d.Ordinal())
}

// Virtual is [Region.Virtual] of s's allocation.
func (s Span) Virtual() bool {
	m, ok := s.object.owner.(MemoryOwner)
	return ok && m.Region().Virtual
}

// Close closes the allocation that s is part of. A global belongs to its
// module, and an invalid Span to nothing, so closing them does nothing.
func (s Span) Close() error {
	if s.object == nil || s.object.dev == nil || s.object.class != Buffer {
		return nil
	}
	return s.object.Close()
}

// Memory is a value that refers to a Span. Only embedding [Ref] or [Packed]
// satisfies it.
type Memory interface {
	span() Span
	note() uint64
}

// Ref is a Span without exported methods. A public type embeds it through an
// unexported alias, which adds nothing to its API. A struct that holds only a Ref
// is passed to kernels as its address.
type Ref Span

func (r Ref) span() Span { return Span(r) }

// SpanOf returns the Span of a buffer, without converting the buffer to an
// interface, which would allocate.
func SpanOf[M Memory](m M) Span {
	if any(m) == nil {
		return Span{}
	}
	return m.span()
}

// Packed is bytes that refer to a Span, as a tensor map does. It is embedded like
// [Ref]. A struct that holds only a Packed is passed to kernels as those bytes,
// and the launch counts as a use of the Span.
type Packed struct {
	refersTo Span
	bytes    [PackedSize]byte
	remark   uint64 // see WithNote
}

// PackedSize is the size of a tensor map.
const PackedSize = 128

// Pack returns bytes that refer to s.
func Pack(s Span, bytes [PackedSize]byte) Packed { return Packed{refersTo: s, bytes: bytes} }

// Unpack is the inverse of Pack.
func Unpack(p Packed) (Span, [PackedSize]byte) { return p.refersTo, p.bytes }

// UnpackTo is Unpack for a launch: it copies the bytes to dst, and nothing else.
func UnpackTo(dst []byte, p *Packed) *Span {
	copy(dst, p.bytes[:])
	return &p.refersTo
}

func (p Packed) span() Span { return p.refersTo }

// WithNote returns p with a word that says what its opaque bytes describe.
func WithNote(p Packed, note uint64) Packed {
	p.remark = note
	return p
}

// NoteOf returns the word given to [WithNote], or 0.
func NoteOf[M Memory](m M) uint64 { return m.note() }

func (p Packed) note() uint64 { return p.remark }

func (Ref) note() uint64 { return 0 }
