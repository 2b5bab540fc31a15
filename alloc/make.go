package alloc

import (
	"errors"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/plain"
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
	size, err := plain.ByteCount[T](n)
	if err != nil {
		return Buffer[T]{}, cudaerr.Wrap(makeOp, err)
	}
	span, err := makeBytes(bridge.CoreStream(s), size, options)
	if err != nil {
		return Buffer[T]{}, cudaerr.Wrap(makeOp, err)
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
	r := core.Region{Addr: b.block.Addr, Size: b.block.Size, Host: b.block.Host, AllGPUs: b.block.Kind != DeviceMemory}
	if b.block.noPeerAccess {
		r.MappedGPUs = []int{}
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
	allocated := s.Tail()
	if err == nil {
		err = b.track(allocated)
	}
	return span, releaseOnError(b, allocated, err)
}

// makeFrom is the general case of makeBytes: any resource, and a stream that may
// be being captured.
func makeFrom(from Resource, s *core.Stream, size int, zero bool) (_ core.Span, err error) {
	home := s
	if s.Capturing() {
		if home, err = s.Device().UtilityStream(); err != nil {
			return core.Span{}, err
		}
	}
	b := &resourceBuffer{from: from}
	if size > 0 {
		err = retryAfterTrim(s.Device(), size, func() (err error) {
			b.block, err = allocateFrom(from, bridge.PublicStream(home), size)
			return err
		})
		if err != nil {
			return core.Span{}, err
		}
	}
	if zero && (home == s || b.block.Kind != DeviceMemory) {
		err = fillNew(makeOp, home, b.block.part(0, size), 0)
	}
	allocated := home.Tail()
	if err == nil {
		err = b.object.Track(home.Device(), core.Buffer, b, allocated)
	}
	if err := releaseOnError(b, allocated, err); err != nil {
		return core.Span{}, err
	}
	if zero && home != s {
		if err := queueFill(makeOp, s, b.block.Addr, size, 0, &b.object); err != nil {
			return core.Span{}, errors.Join(err, b.object.Close())
		}
	}
	return core.NewSpan(&b.object, b.block.Addr, size), nil
}

// releaseOnError frees the memory of a new buffer if zeroing or registering it
// failed with err. allocated marks the end of the work that may be touching it.
func releaseOnError(owner core.Owner, allocated core.Mark, err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(err, owner.Release(core.FenceAt(allocated)))
}
