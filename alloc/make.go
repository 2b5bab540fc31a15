package alloc

import (
	"errors"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/core"
)

// MakeOption is an option of [Make].
type MakeOption struct {
	from          Resource
	hasFrom       bool
	uninitialized bool
}

// From takes the memory from r instead of the device's cache.
func From(r Resource) MakeOption { return MakeOption{from: r, hasFrom: true} }

// Uninitialized skips the zeroing, for a buffer that will be written whole. It
// starts with whatever the memory last held.
func Uninitialized() MakeOption { return MakeOption{uninitialized: true} }

// Make allocates n zeroed elements, by default of device memory. The caller
// closes the buffer.
//
// The allocation is ordered on s, which may use the buffer at once. So may any
// other stream: its first use waits for that point. While s is being captured,
// the buffer is allocated once and each replay zeroes it.
func Make[T any](s *driver.Stream, n int, options ...MakeOption) (Buffer[T], error) {
	size, err := core.ByteCount[T](n)
	if err != nil {
		return Buffer[T]{}, core.Wrap(makeOp, err)
	}
	span, err := makeBytes((*core.Stream)(s), size, options)
	return bufferOf[T](span), core.Wrap(makeOp, err)
}

const makeOp = "make buffer"

// lease is a block that a buffer has on loan from a resource.
type lease struct {
	object core.Object
	from   Resource
	block  Block
}

func (l *lease) Region() core.Region {
	return core.Region{Addr: l.block.Addr, Size: l.block.Size, Host: l.block.Host, Everywhere: l.block.Kind != DeviceMemory}
}

func (l *lease) Release(after core.Fence) error {
	if l.block.Size == 0 {
		return nil
	}
	return l.from.Free(l.block, Fence{after})
}

func makeBytes(s *core.Stream, size int, options []MakeOption) (core.Span, error) {
	if err := s.Check(makeOp); err != nil {
		return core.Span{}, err
	}
	var o MakeOption
	for _, option := range options {
		if option.hasFrom {
			o.from, o.hasFrom = option.from, true
		}
		o.uninitialized = o.uninitialized || option.uninitialized
	}
	var err error
	switch {
	case !o.hasFrom:
		o.from, err = defaultCache.Get(s.Device())
	case o.from == nil:
		err = errNoResource
	}
	home := s
	if err == nil && s.Capturing() {
		home, err = s.Device().Utility()
	}
	if err != nil {
		return core.Span{}, err
	}

	l := &lease{from: o.from}
	if size > 0 {
		allocate := func() (err error) {
			l.block, err = allocateFrom(o.from, (*driver.Stream)(home), size)
			return err
		}
		if o.hasFrom {
			err = retryAfterTrim(s.Device(), size, allocate)
		} else {
			err = allocate()
		}
		if err != nil {
			return core.Span{}, err
		}
	}
	zero := size > 0 && !o.uninitialized
	if zero && (home == s || l.block.Kind != DeviceMemory) {
		err = fillNew(makeOp, home, l.block.part(0, size), 0) // before the point that other streams wait for
	}
	born := home.Tail()
	if err == nil {
		err = l.object.Track(s.Device(), core.Buffer, l, born)
	}
	if err != nil {
		return core.Span{}, errors.Join(err, l.Release(core.FenceAt(born)))
	}
	if zero && home != s {
		if err := queueFill(makeOp, s, l.block.Addr, size, 0, &l.object); err != nil {
			return core.Span{}, errors.Join(err, l.object.Close())
		}
	}
	return core.NewSpan(&l.object, l.block.Addr, size), nil
}
