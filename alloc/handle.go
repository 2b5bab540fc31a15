package alloc

import (
	"fmt"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/share"
)

// Handle names shared memory to another process on the same machine: which
// allocation, which part of it, and on which GPU. It is plain, comparable data
// that owns nothing. Its binary and text forms carry a version and a checksum.
//
// Treat it as a secret: whoever can open it can read and write the whole allocation.
type Handle struct{ record share.Record }

// RawHandle returns a Handle, for [Open], to the whole allocation that other
// software exported as a CUipcMemHandle or cudaIpcMemHandle_t.
func RawHandle(raw [64]byte) Handle { return Handle{share.Record{Type: share.Memory, Raw: raw}} }

// FileHandle returns a Handle, for [OpenFile], to the whole allocation that other
// software exported as a file. The size is the one it gave to cuMemCreate.
func FileHandle(size int) Handle {
	return Handle{share.Record{Type: share.File, Size: size, Total: size}}
}

// Raw returns the CUipcMemHandle, for other software, which will find the buffer
// at [Handle.Offset]. It is zero for memory that is shared by file.
func (h Handle) Raw() [64]byte { return h.record.Raw }

// Offset returns how many bytes into its allocation the buffer begins.
func (h Handle) Offset() int { return h.record.Offset }

// Size returns the buffer's length in bytes, or 0 for a [RawHandle].
func (h Handle) Size() int { return h.record.Size }

// AllocationSize returns the size of the whole allocation, which other software
// needs to map a file, or 0 for a [RawHandle].
func (h Handle) AllocationSize() int { return h.record.Total }

// GPU returns the GPU that holds the memory, whose String [driver.OpenID] takes.
// It is zero for pinned memory, and for the handles of other software.
func (h Handle) GPU() driver.UUID { return h.record.GPU }

// String describes the handle without revealing its secret bytes.
func (h Handle) String() string {
	switch r := h.record; {
	case r.Check() != nil:
		return "invalid handle"
	case r.Total == 0:
		return "raw handle"
	case r.GPU == [16]byte{}:
		return fmt.Sprintf("handle to %d bytes at offset %d", r.Size, r.Offset)
	default:
		return fmt.Sprintf("handle to %d bytes at offset %d on %v", r.Size, r.Offset, h.GPU())
	}
}

// MarshalBinary returns the handle as 116 bytes.
func (h Handle) MarshalBinary() ([]byte, error) {
	data, err := h.record.Encode()
	return data, cudaerr.Wrap("marshal handle", err)
}

// MarshalText returns the handle as one word that needs no quoting.
func (h Handle) MarshalText() ([]byte, error) {
	text, err := h.record.EncodeText()
	return text, cudaerr.Wrap("marshal handle", err)
}

// UnmarshalBinary reads what MarshalBinary wrote. An error leaves h as it was.
func (h *Handle) UnmarshalBinary(data []byte) error { return h.set(share.Decode(data)) }

// UnmarshalText reads what MarshalText wrote. An error leaves h as it was.
func (h *Handle) UnmarshalText(text []byte) error { return h.set(share.DecodeText(text)) }

func (h *Handle) set(r share.Record, err error) error {
	switch {
	case err != nil:
	case h == nil:
		err = cudaerr.Invalid("the handle is nil")
	case r.Type == share.Event:
		err = cudaerr.Invalid("the handle is of an event, not of memory")
	default:
		h.record = r
	}
	return cudaerr.Wrap("unmarshal handle", err)
}
