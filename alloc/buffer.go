package alloc

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/plain"
)

// Buffer is an array of T that a GPU can reach. T holds no Go pointers.
//
// Copies of a Buffer, its sub-slices and its views all refer to one allocation,
// and closing any of them closes them all. The zero Buffer is empty, and using
// it is an error.
type Buffer[T any] struct {
	_ [0]*T // keeps buffers of different types from being converted
	ref
}

type ref = core.Ref

func bufferOf[T any](s core.Span) Buffer[T] { return Buffer[T]{ref: ref(s)} }

func (b Buffer[T]) bytes() core.Span { return core.Span(b.ref) }

// Len returns the number of elements.
func (b Buffer[T]) Len() int {
	if b.Size() == 0 {
		return 0
	}
	return b.Size() / plain.Width[T]()
}

// Size returns the length in bytes.
func (b Buffer[T]) Size() int { return b.bytes().Size() }

// Addr returns the address of the first element as kernels see it. Work that
// reaches the buffer by its address must be declared with [driver.Stream.Use].
func (b Buffer[T]) Addr() cu.DevicePtr { return b.bytes().Addr() }

// Device returns the device that owns the buffer, or nil if the buffer is invalid.
func (b Buffer[T]) Device() *driver.Device {
	if b.bytes().Err() != nil {
		return nil
	}
	return bridge.PublicDevice(b.bytes().Object().Device())
}

// Slice returns the elements from low up to high, like b[low:high], but never
// beyond b's length. If the bounds are wrong, the result is an invalid buffer,
// whose Err, and every use, says so.
func (b Buffer[T]) Slice(low, high int) Buffer[T] {
	switch n := b.Len(); {
	case b.bytes().Err() != nil:
		return b
	case low < 0 || high < low || high > n:
		return bufferOf[T](core.BadSpan(cudaerr.Invalid("the slice [%d:%d] is out of range for a buffer of length %d", low, high, n)))
	}
	width := plain.Width[T]()
	return bufferOf[T](b.bytes().Sub(low*width, (high-low)*width))
}

// Err returns why the buffer cannot be used, or nil: it is the zero value, a
// slice out of range, or closed.
func (b Buffer[T]) Err() error { return cudaerr.Wrap("use buffer", b.bytes().Check()) }

// Close releases the whole allocation once the work queued so far no longer
// needs it. For memory from a cache it returns at once; otherwise it waits for
// that work. Closing an invalid buffer, or a view of a module's global, does nothing.
func (b Buffer[T]) Close() error { return b.bytes().Close() }

// View returns the same memory as a buffer of U. It is an error if the size or
// the address is not a multiple of what U needs.
func View[U any, M driver.Memory](memory M) (Buffer[U], error) {
	s := core.SpanOf(memory)
	if err := checkView[U](s); err != nil {
		return Buffer[U]{}, cudaerr.Wrap("view buffer", err)
	}
	return bufferOf[U](s), nil
}

func checkView[U any](s core.Span) error {
	if err := s.Check(); err != nil {
		return err
	}
	return checkElements[U](s.Addr(), s.Size())
}
