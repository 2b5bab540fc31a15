package alloc

import (
	"errors"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/core"
)

// MakeOption is an option of [Make]: [From] or [Uninitialized].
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

// resourceBuffer owns a buffer's memory when that is a block from any [Resource].
type resourceBuffer struct {
	object core.Object
	from   Resource
	block  Block
}

func (b *resourceBuffer) Region() core.Region {
	r := core.Region{Addr: b.block.Addr, Size: b.block.Size, Host: b.block.Host, Everywhere: b.block.Kind != DeviceMemory}
	if b.block.noPeerAccess {
		r.Only = []int{}
	}
	return r
}

func (b *resourceBuffer) Release(after core.Fence) error {
	if b.block.Size == 0 {
		return nil
	}
	return b.from.Free(b.block, Fence{after})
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
		if span, ok := cache.makeFromShard(s, size); ok {
			return span, nil
		}
	}

	p, err := cache.allocate(s, size)
	if err != nil {
		return core.Span{}, err
	}
	b := &cachedBuffer{block: p}
	span := b.span(size)
	if zero {
		err = queueFill(makeOp, s, span.Addr(), size, 0)
	}
	return span, track(&b.object, b, s, err)
}

// makeFrom is the general case of makeBytes: any resource, and a stream that may
// be being captured.
func makeFrom(from Resource, s *core.Stream, size int, zero bool) (_ core.Span, err error) {
	home := s
	if s.Capturing() {
		if home, err = s.Device().Utility(); err != nil {
			return core.Span{}, err
		}
	}
	b := &resourceBuffer{from: from}
	if size > 0 {
		err = retryAfterTrim(s.Device(), size, func() (err error) {
			b.block, err = allocateFrom(from, (*driver.Stream)(home), size)
			return err
		})
		if err != nil {
			return core.Span{}, err
		}
	}
	if zero && (home == s || b.block.Kind != DeviceMemory) {
		err = fillNew(makeOp, home, b.block.part(0, size), 0)
	}
	if err := track(&b.object, b, home, err); err != nil {
		return core.Span{}, err
	}
	if zero && home != s {
		if err := queueFill(makeOp, s, b.block.Addr, size, 0, &b.object); err != nil {
			return core.Span{}, errors.Join(err, b.object.Close())
		}
	}
	return core.NewSpan(&b.object, b.block.Addr, size), nil
}

// track registers a new buffer with its device. Other streams will wait for all
// that home has queued so far before they first use it. If that fails, or err says
// that zeroing failed, it frees the memory.
func track(o *core.Object, owner core.Owner, home *core.Stream, err error) error {
	allocated := home.Tail()
	if err == nil {
		if err = o.Track(home.Device(), core.Buffer, owner, allocated); err == nil {
			return nil
		}
	}
	return errors.Join(err, owner.Release(core.FenceAt(allocated)))
}
