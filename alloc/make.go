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
	if err != nil {
		return Buffer[T]{}, core.Wrap(makeOp, err)
	}
	return bufferOf[T](span), nil
}

const makeOp = "make buffer"

// lease is a block that a buffer has on loan from a resource.
type lease struct {
	object core.Object
	from   Resource
	block  Block
}

func (l *lease) Region() core.Region {
	r := core.Region{Addr: l.block.Addr, Size: l.block.Size, Host: l.block.Host, Everywhere: l.block.Kind != DeviceMemory}
	if l.block.noPeers {
		r.Only = []int{}
	}
	return r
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
	var from Resource
	zero := size > 0
	for i := range options {
		o := &options[i]
		if o.hasFrom {
			if from = o.from; from == nil {
				return core.Span{}, errNoResource
			}
		}
		zero = zero && !o.uninitialized
	}
	if from != nil {
		return makeFrom(from, s, size, zero)
	}
	cache, err := defaultCache.Get(s.Device())
	switch {
	case err != nil:
		return core.Span{}, err
	case size == 0 || s.Capturing():
		return makeFrom(cache, s, size, zero)
	case !zero:
		if span, ok := cache.loanFromLane(s, size); ok {
			return span, nil
		}
	}

	p, err := cache.lend(s, size)
	if err != nil {
		return core.Span{}, err
	}
	l := &loan{piece: p}
	span := l.span(size)
	if zero {
		err = queueFill(makeOp, s, span.Addr(), size, 0)
	}
	return span, track(&l.object, l, s, err)
}

// makeFrom is makeBytes for any resource and any stream.
func makeFrom(from Resource, s *core.Stream, size int, zero bool) (_ core.Span, err error) {
	home := s
	if s.Capturing() {
		if home, err = s.Device().Utility(); err != nil {
			return core.Span{}, err
		}
	}
	l := &lease{from: from}
	if size > 0 {
		err = retryAfterTrim(s.Device(), size, func() (err error) {
			l.block, err = allocateFrom(from, (*driver.Stream)(home), size)
			return err
		})
		if err != nil {
			return core.Span{}, err
		}
	}
	if zero && (home == s || l.block.Kind != DeviceMemory) {
		err = fillNew(makeOp, home, l.block.part(0, size), 0)
	}
	if err := track(&l.object, l, home, err); err != nil {
		return core.Span{}, err
	}
	if zero && home != s {
		if err := queueFill(makeOp, s, l.block.Addr, size, 0, &l.object); err != nil {
			return core.Span{}, errors.Join(err, l.object.Close())
		}
	}
	return core.NewSpan(&l.object, l.block.Addr, size), nil
}

// track enters a new buffer in the ledger, so that other streams wait for all
// that home has queued so far. If that fails, or err says that zeroing did, the
// memory goes back.
func track(o *core.Object, owner core.Owner, home *core.Stream, err error) error {
	born := home.Tail()
	if err == nil {
		if err = o.Track(home.Device(), core.Buffer, owner, born); err == nil {
			return nil
		}
	}
	return errors.Join(err, owner.Release(core.FenceAt(born)))
}
