// Package share is what memory and events have in common when they pass between
// processes: the stored form of a handle, and the list of this process's own.
package share

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/gpuid"
)

// Type is what a handle refers to. The values are stored.
type Type uint8

// The types of handle.
const (
	Memory Type = 1 // by a legacy IPC handle
	File   Type = 2 // memory, by a descriptor or HANDLE that travels beside the record
	Event  Type = 3
)

// Record is a handle. The zero Record is invalid.
type Record struct {
	Type Type
	GPU  [16]byte // zero if any GPU may try to open it
	Raw  calls.IPCHandle

	// The bytes meant, and the size of their allocation. All are zero for an
	// event, and for the whole of an allocation of unknown size.
	Offset, Size, Total int
}

// Length is the size of an encoded Record. The layout is in docs/sharing.md.
const Length = 116

const (
	magic   = "PCUH"
	version = 1
)

// stored is a Record as it is laid out, little-endian, before its checksum.
type stored struct {
	Magic               [len(magic)]byte
	Version             uint8
	Type                Type
	Reserved            uint16
	GPU                 [16]byte
	Offset, Size, Total uint64
	Raw                 calls.IPCHandle
}

// Check returns an error unless r makes sense.
func (r Record) Check() error {
	switch {
	case r.Type == 0:
		return cudaerr.Invalid("the handle is the zero value")
	case r.Type > Event:
		return cudaerr.Invalid("the handle has the unknown type %d", r.Type)
	case r.Offset < 0 || r.Size < 0 || r.Total < r.Size || r.Offset > r.Total-r.Size:
		return cudaerr.Invalid("the handle's %d bytes at offset %d do not fit its allocation of %d", r.Size, r.Offset, r.Total)
	case r.Type == File && r.Total == 0:
		return cudaerr.Invalid("the handle does not say how large its file's allocation is")
	case r.Type != File && r.Raw == calls.IPCHandle{}:
		return cudaerr.Invalid("the handle's raw bytes are all zero")
	case r.Type == File && r.Raw != calls.IPCHandle{}, r.Type == Event && r.Total != 0:
		return cudaerr.Invalid("the handle has fields that its type does not use")
	}
	return nil
}

// CheckGPU returns an error unless r may be opened on d.
//
// The compute instances within one MIG GPU instance have different UUIDs, and can
// share. Which those are cannot be told from here, so on MIG the driver decides.
func (r Record) CheckGPU(d *core.Device) error {
	t, _ := d.Calls()
	own, parent, err := gpuid.Identify(t, d.GPU())
	var none [16]byte
	if err == nil && r.GPU != own && r.GPU != none && parent == none {
		return cudaerr.Invalid("the handle is for %s, which is not this process's GPU %d; open that one with driver.OpenID",
			gpuid.Format(r.GPU), d.Ordinal())
	}
	return err
}

// UUID returns the name that d's GPU has in every process.
func UUID(d *core.Device) ([16]byte, error) {
	t, _ := d.Calls()
	uuid, _, err := gpuid.Identify(t, d.GPU())
	return uuid, err
}

// Encode returns the binary form of r.
func (r Record) Encode() ([]byte, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	data, err := binary.Append(make([]byte, 0, Length), binary.LittleEndian, stored{
		Magic: [len(magic)]byte([]byte(magic)), Version: version, Type: r.Type, GPU: r.GPU,
		Offset: uint64(r.Offset), Size: uint64(r.Size), Total: uint64(r.Total), Raw: r.Raw,
	})
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), err
}

// CheckPrefix returns an error if no encoded Record begins with data.
func CheckPrefix(data []byte) error {
	switch n := min(len(data), len(magic)); {
	case string(data[:n]) != magic[:n]:
		return cudaerr.Invalid("the data is not a purecuda handle")
	case len(data) > n && data[n] != version:
		return cudaerr.Invalid("the handle has format version %d, and this program reads version %d", data[n], version)
	}
	return nil
}

// Decode is the inverse of Encode.
func Decode(data []byte) (Record, error) {
	if err := CheckPrefix(data); err != nil {
		return Record{}, err
	}
	if len(data) != Length {
		return Record{}, cudaerr.Invalid("the handle has %d bytes instead of %d", len(data), Length)
	}
	var s stored
	n, err := binary.Decode(data, binary.LittleEndian, &s)
	switch {
	case err != nil:
		return Record{}, err
	case crc32.ChecksumIEEE(data[:n]) != binary.LittleEndian.Uint32(data[n:]):
		return Record{}, cudaerr.Invalid("the handle is garbled: its checksum is wrong")
	case s.Reserved != 0:
		return Record{}, cudaerr.Invalid("the handle uses fields that this program does not know")
	case max(s.Offset, s.Size, s.Total) > math.MaxInt:
		return Record{}, cudaerr.Invalid("the handle's sizes overflow an int")
	}
	r := Record{Type: s.Type, GPU: s.GPU, Raw: s.Raw, Offset: int(s.Offset), Size: int(s.Size), Total: int(s.Total)}
	if err := r.Check(); err != nil {
		return Record{}, err
	}
	return r, nil
}

// text needs no quoting in a URL, a shell or JSON.
var text = base64.RawURLEncoding.Strict()

// EncodeText returns the text form of r.
func (r Record) EncodeText() ([]byte, error) {
	data, err := r.Encode()
	if err != nil {
		return nil, err
	}
	return text.AppendEncode(nil, data), nil
}

// DecodeText is the inverse of EncodeText. It ignores space at either end.
func DecodeText(encoded []byte) (Record, error) {
	data, err := text.AppendDecode(nil, bytes.TrimSpace(encoded))
	if err != nil {
		return Record{}, cudaerr.Invalid("the text is not a whole purecuda handle: %v", err)
	}
	return Decode(data)
}
