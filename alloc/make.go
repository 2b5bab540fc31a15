package alloc

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/isolate"
	"github.com/purecuda/purecuda/internal/plain"
)

// MakeOption is an option of [Make] and [MakeContext]: [From], [Uninitialized] or [Temporary].
type MakeOption struct {
	from          Resource
	hasFrom       bool
	uninitialized bool
	temporary     bool
}

// From takes the memory from r instead of the device's cache.
func From(r Resource) MakeOption { return MakeOption{from: r, hasFrom: true} }

// Uninitialized skips the zeroing, for a buffer that will be written whole. It
// starts with whatever the memory last held.
func Uninitialized() MakeOption { return MakeOption{uninitialized: true} }

// Temporary is [Uninitialized] for a buffer whose contents matter only to the work that
// is queued on it afterwards. The two differ in a capture. There, a temporary may take
// the memory of a buffer that was closed earlier in the capture, as a zeroed buffer may,
// so what is put in it before a replay is lost. Choose Temporary for intermediate
// results, and Uninitialized for a graph's inputs or when in doubt.
func Temporary() MakeOption { return MakeOption{uninitialized: true, temporary: true} }

// Make allocates n zeroed elements, by default of device memory. The caller
// closes the buffer.
//
// The allocation is ordered on s, which may use the buffer at once. So may any
// other stream: its first use waits for that point. While s is being captured,
// the buffer is allocated once and each replay zeroes it. It may then share its memory
// with buffers that the capture has already closed.
func Make[T any](s *driver.Stream, n int, options ...MakeOption) (Buffer[T], error) {
	size, err := plain.ByteCount[T](n)
	if err != nil {
		return Buffer[T]{}, cudaerr.Wrap(makeOp, err)
	}
	if span, ok := makeReady(bridge.CoreStream(s), size, options); ok {
		return bufferOf[T](span), nil
	}
	span, err := makeBytes(bridge.CoreStream(s), size, options)
	if err != nil {
		return Buffer[T]{}, cudaerr.Wrap(makeOp, err)
	}
	return bufferOf[T](span), nil
}

// MakeContext is [Make] that gives up when ctx ends, whatever it is waiting for:
// room in a [Budget], work that still uses freed memory, or the driver. ctx does
// not affect the buffer afterwards.
//
// Unless a cache has a block ready, the resource is called on another goroutine.
// If it returns a block after ctx has ended, the block is freed.
func MakeContext[T any](ctx context.Context, s *driver.Stream, n int, options ...MakeOption) (Buffer[T], error) {
	size, err := plain.ByteCount[T](n)
	if err != nil {
		return Buffer[T]{}, cudaerr.Wrap(makeOp, err)
	}
	span, err := makeBytesContext(ctx, bridge.CoreStream(s), size, options)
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
	if b.block.fromPool {
		r.MappedGPUs, r.Virtual = []int{}, true
	}
	return r
}

func (b *resourceBuffer) Release(after core.Fence) error { return b.free(b.object.Device(), after) }

// free gives the block back. d is nil if the buffer was never registered.
func (b *resourceBuffer) free(d *core.Device, after core.Fence) error {
	switch {
	case b.block.Size == 0:
		return nil
	case d != nil && errors.Is(d.Check(freeOp), cudaerr.ErrClosed):
		return freeWhileClosing(b.from, b.block, Fence{after})
	}
	return b.from.Free(b.block, Fence{after})
}

// applyOptions returns the resource to use, or nil for the default cache, and
// whether to zero the memory.
func applyOptions(options []MakeOption) (from Resource, zero bool, err error) {
	zero = true
	for i := range options {
		o := &options[i]
		if o.hasFrom {
			if from = o.from; from == nil {
				return nil, false, errNoResource
			}
		}
		zero = zero && !o.uninitialized
	}
	return from, zero, nil
}

func isTemporary(options []MakeOption) bool {
	return slices.ContainsFunc(options, func(o MakeOption) bool { return o.temporary })
}

func makeBytes(s *core.Stream, size int, options []MakeOption) (core.Span, error) {
	if err := s.Check(makeOp); err != nil {
		return core.Span{}, err
	}
	from, zero, err := applyOptions(options)
	if err != nil {
		return core.Span{}, err
	}
	r := request{ctx: context.Background(), stream: s, size: size, temporary: isTemporary(options)}
	return r.makeBuffer(from, zero)
}

func makeBytesContext(ctx context.Context, s *core.Stream, size int, options []MakeOption) (core.Span, error) {
	from, zero, err := applyOptions(options)
	if err := cmp.Or(s.Check(makeOp), err, core.ContextErr(ctx)); err != nil {
		return core.Span{}, err
	}
	if span, ok := makeReady(s, size, options); ok {
		return span, nil
	}
	r := request{ctx: ctx, stream: s, size: size, wait: waitForClose, temporary: isTemporary(options)}
	if ctx.Done() == nil || s.Capturing() { // nothing may be added to a capture late
		return r.makeBuffer(from, zero)
	}
	if !zero || s.Responsive() {
		r.wait = waitNever
		if span, err := r.makeBuffer(from, zero); !errors.Is(err, errWouldBlock) {
			return span, err
		}
	}
	moved := request{ctx: ctx, stream: s, size: size, wait: waitForClose, detached: &detachedRequest{callers: captureCallers()}}
	span, err := isolate.CallContext(ctx,
		func() (core.Span, error) { return moved.makeBuffer(from, zero) },
		func(late core.Span) { _ = late.Close() }) // nobody is left to take an error
	if err == nil {
		span.Object().AttributeToCaller()
	} else if budget := moved.detached.queued.Load(); budget != nil {
		err = budget.gaveUp(ctx, int64(size))
	}
	return span, err
}

// makeBuffer makes a buffer from a resource, or from the default cache if that is nil.
func (r *request) makeBuffer(from Resource, zero bool) (core.Span, error) {
	s, size := r.stream, r.size
	if from != nil {
		return makeFrom(from, *r, zero)
	}
	cache, err := defaultCache.Get(s.Device())
	switch {
	case err != nil:
		return core.Span{}, err
	case size == 0 || s.Capturing():
		return makeFrom(cache, *r, zero)
	}

	p, err := cache.allocate(*r)
	if err != nil {
		err = retryWithCaches(r.ctx, s.Device(), (*reclaimable)(cache), err, func() (err error) {
			p, err = cache.allocate(*r)
			return err
		})
		if err != nil {
			return core.Span{}, err
		}
	}
	b := &cachedBuffer{block: p}
	span := b.span()
	if zero {
		err = queueFill(makeOp, s, span.Addr(), size, 0)
	}
	allocated := s.Tail()
	if err == nil {
		err = b.track(allocated)
	}
	return span, releaseOnError(b, allocated, err)
}

// makeFrom is the general case of makeBuffer: any resource, and a stream that may
// be being captured.
func makeFrom(from Resource, r request, zero bool) (_ core.Span, err error) {
	s, home, size := r.stream, r.stream, r.size
	if s.Capturing() {
		if size > 0 && (zero || r.temporary) {
			if e, ok := core.PerCapture[freeExtents](s).take(s, from, size); ok {
				return makeCaptured(s, e, zero)
			}
		}
		if home, err = s.Device().UtilityStream(); err != nil {
			return core.Span{}, err
		}
	}
	r.stream, zero = home, zero && size > 0
	b := &resourceBuffer{from: from}
	allocate := func() (err error) {
		b.block, err = allocateFrom(from, r)
		return err
	}
	if size > 0 {
		if err := allocate(); err != nil {
			cache, _ := from.(*Cache)
			if err := retryWithCaches(r.ctx, s.Device(), (*reclaimable)(cache), err, allocate); err != nil {
				return core.Span{}, explainGPUFull(s.Device(), err, size)
			}
		}
	}
	if home != s && size > 0 && b.block.Kind == DeviceMemory {
		block := &sharedBlock{memory: b, allocated: home.Tail(), buffers: 1}
		return makeCaptured(s, extent{block, 0, size}, zero)
	}
	if zero {
		err = fillNew(makeOp, home, b.block.part(0, size), 0)
	}
	allocated := home.Tail()
	if err == nil {
		err = b.object.Track(home.Device(), core.Buffer, b, allocated)
	}
	if err := releaseOnError(b, allocated, err); err != nil {
		return core.Span{}, err
	}
	span := core.NewSpan(&b.object, b.block.Addr, size)
	if home != s && size > 0 {
		return captureMake(s, span, zero)
	}
	return span, nil
}

// releaseOnError frees the memory of a new buffer if zeroing or registering it
// failed with err. allocated marks the end of the work that may be touching it.
func releaseOnError(owner core.Owner, allocated core.Mark, err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(err, owner.Release(core.FenceAt(allocated)))
}
