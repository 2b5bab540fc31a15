package alloc

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/fit"
	"github.com/purecuda/purecuda/internal/isolate"
)

// request is the arguments of Allocate, with what this package's resources pass
// to each other besides. A user's resource gets only the stream and the size.
type request struct {
	ctx    context.Context
	stream *core.Stream
	size   int
	wait   waitPolicy

	temporary bool // see Temporary

	// detached is set if MakeContext has moved the request to another goroutine.
	detached *detachedRequest
}

// detachedRequest is what MakeContext and the goroutine that serves it share.
type detachedRequest struct {
	callers callers                // the stack of MakeContext's caller
	queued  atomic.Pointer[Budget] // the budget that the request has yet to be admitted to
}

// noteQueue tells MakeContext, which may return first, what budget r waits for, if any.
func (r request) noteQueue(b *Budget) {
	if r.detached != nil {
		r.detached.queued.Store(b)
	}
}

// waitPolicy is what a request may wait for.
type waitPolicy uint8

const (
	waitForWork  waitPolicy = iota // queued work, which ends by itself
	waitForClose                   // also other goroutines, to close their buffers
	waitNever                      // nothing, not even the driver: fail with errWouldBlock
)

var errWouldBlock = errors.New("the allocation would block")

func newRequest(s *driver.Stream, size int) request {
	return request{ctx: context.Background(), stream: bridge.CoreStream(s), size: size}
}

// check checks the arguments of Allocate.
func (r *request) check() error {
	if err := r.stream.Check(allocateOp); err != nil {
		return err
	}
	switch {
	case r.size <= 0:
		return cudaerr.Wrap(allocateOp, cudaerr.Invalid("the size %d is not positive", r.size))
	case r.stream.Capturing():
		return cudaerr.Wrap(allocateOp, cudaerr.ErrCapturing)
	}
	return nil
}

// checkOn is check for a resource that belongs to d. The stream must belong to d
// too: closing d frees the memory, and closes only the buffers of d's streams.
func (r *request) checkOn(d *core.Device) error {
	if err := r.check(); err != nil {
		return err
	}
	if other := r.stream.Device(); other != d {
		return cudaerr.Wrap(allocateOp, cudaerr.Invalid(
			"the resource belongs to one Device, on GPU %d, and the stream to another, on GPU %d", d.Ordinal(), other.Ordinal()))
	}
	return nil
}

// allocateFrom passes a request to a resource. It switches on exact types: an
// interface would also match a user's type that embeds one of them, and bypass
// that type's own Allocate.
func allocateFrom(from Resource, r request) (Block, error) {
	switch from := from.(type) {
	case *Cache:
		return from.allocateBlock(r)
	case *Budget:
		return from.allocate(r)
	case *Meter:
		return from.counterOrZero().allocate(r)
	case *Limit:
		return from.counterOrZero().allocate(r)
	}
	if r.wait == waitNever {
		return Block{}, errWouldBlock
	}
	if debug, ok := from.(*Debug); ok {
		return debug.allocate(r)
	}
	return allocateChecked(from, bridge.PublicStream(r.stream), r.size)
}

// allocateChecked calls r.Allocate and validates the result, since r may be a
// user's resource. An invalid block is freed.
func allocateChecked(r Resource, s *driver.Stream, size int) (Block, error) {
	b, err := r.Allocate(s, size)
	switch {
	case err != nil:
		return Block{}, err
	case b.Size < size:
		err = cudaerr.Invalid("the resource %T returned %d bytes when asked for %d", r, b.Size, size)
	case b.Addr == 0 || b.Addr%fit.Align != 0:
		err = cudaerr.Invalid("the resource %T returned the address %#x, which is null or not aligned to %d", r, b.Addr, fit.Align)
	case b.Kind > ManagedMemory || b.Kind == DeviceMemory && b.Host != nil || b.Kind != DeviceMemory && len(b.Host) != b.Size:
		err = cudaerr.Invalid("the resource %T returned %d bytes of %v memory with a host view of %d", r, b.Size, b.Kind, len(b.Host))
	default:
		return b, nil
	}
	_ = r.Free(b, FenceOn(s)) // what was wrong with the block matters more
	return Block{}, err
}

// upstreamOf returns the resource that one of this package's wraps. It returns
// nil for those that wrap none, and false for a user's.
func upstreamOf(r Resource) (upstream Resource, builtIn bool) {
	switch r := r.(type) {
	case *Supplier, *Pool:
		return nil, true
	case *Meter:
		return r.counterOrZero().upstream, true
	case *Limit:
		return r.counterOrZero().upstream, true
	case *Cache:
		if r.valid() {
			return r.upstream, true
		}
	case *Budget:
		if r.valid() {
			return r.upstream, true
		}
	case *Debug:
		if r.valid() {
			return r.counter.upstream, true
		}
	}
	return nil, false
}

// runsUserCode reports whether r, or any resource below it, is a user's.
func runsUserCode(r Resource) bool {
	for r != nil {
		var builtIn bool
		if r, builtIn = upstreamOf(r); !builtIn {
			return true
		}
	}
	return false
}

// freeWhileClosing is r.Free for a device that is closing. A user's Free runs on a
// goroutine of its own, so that a panic or runtime.Goexit in it becomes an error
// and the rest of the device is still released.
func freeWhileClosing(r Resource, b Block, after Fence) error {
	if !runsUserCode(r) {
		return r.Free(b, after)
	}
	return isolate.Call(func() error { return r.Free(b, after) })
}
