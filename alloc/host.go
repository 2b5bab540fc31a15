package alloc

import (
	"unsafe"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/plain"
)

// Kind returns where the buffer's memory lives. Registered memory is pinned.
// An invalid buffer reports DeviceMemory.
func (b Buffer[T]) Kind() Kind { return kindOf(b.bytes()) }

func kindOf(s core.Span) Kind {
	if s.Err() == nil {
		switch owner := s.Object().Owner().(type) {
		case *dedicated:
			return owner.kind
		case *resourceBuffer:
			return owner.block.Kind
		case core.VariableOwner:
			if s.Host() != nil {
				return ManagedMemory
			}
		}
	}
	return DeviceMemory
}

// Host returns pinned or managed memory as the CPU sees it. Nothing is copied,
// and nothing orders the CPU with the GPU: wait for the streams that use the
// buffer before touching the slice.
//
// Unless the memory was registered, the slice is invalid once the buffer is
// closed, like an unmapped file, and touching it may then crash the program.
func (b Buffer[T]) Host() ([]T, error) {
	s := b.bytes()
	err := s.Check()
	if err == nil && s.Size() > 0 && s.Host() == nil {
		err = cudaerr.Invalid("the CPU cannot reach device memory; download it, or allocate PinnedMemory or ManagedMemory")
	}
	if err != nil {
		return nil, cudaerr.Wrap("view buffer on host", err)
	}
	return plain.Elements[T](s.Host()), nil
}

// addressOf returns where mem begins, to compare or to ask the driver about.
func addressOf(mem []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(mem))) }

// hostBytes returns memory that the driver has said the CPU can reach.
func hostBytes(addr uintptr, size int) []byte {
	return unsafe.Slice((*byte)(ffi.Pointer(addr)), size)
}
