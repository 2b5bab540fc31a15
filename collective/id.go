package collective

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"hash/crc32"

	"github.com/purecuda/purecuda/collective/nccl"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/gate"
	"github.com/purecuda/purecuda/internal/libnccl"
	"github.com/purecuda/purecuda/internal/textfile"
)

// ID names one communicator, and holds the network address at which its ranks meet. It can be
// used once. Keep it as secret as the data: it lets anyone join.
//
// Its text form is "nccl-id-v1:", the 128 bytes of ncclUniqueId in hexadecimal, a colon, and
// their CRC-32.
type ID struct{ raw calls.CommID }

// NewID returns the ID of a new communicator. This process introduces the ranks to each other,
// so it must run until all have joined. It is usually that of rank 0.
func NewID(dev *driver.Device) (id ID, err error) {
	err = bridge.CoreDevice(dev).Call("make communicator ID", func(t calls.Table, c cu.Context) error {
		return gate.Call(t, false, func() (err error) {
			id.raw, err = libraryFor(t).NewCommID(c)
			return err
		})
	})
	return id, err
}

// libraryFor returns the simulator's form of NCCL for a simulated device, and otherwise the real one.
func libraryFor(t calls.Table) calls.Collectives {
	if simulated, ok := gate.Unwrap(t).(calls.Collectives); ok {
		return simulated
	}
	return libnccl.Open()
}

// IDFromRaw returns the ID that another program got from ncclGetUniqueId.
func IDFromRaw(raw nccl.UniqueId) ID { return ID{calls.CommID(raw)} }

// Raw returns the ID as NCCL has it, for a rank that another program runs.
func (id ID) Raw() nccl.UniqueId { return nccl.UniqueId(id.raw) }

const (
	idFamily = "nccl-id-v"
	idPrefix = idFamily + "1:"
)

func (id ID) check() error {
	if id == (ID{}) {
		return cudaerr.Invalid("the ID is the zero value; make one with NewID")
	}
	return nil
}

// String returns a checksum that tells IDs apart in a log, and does not give the secret away.
func (id ID) String() string {
	return fmt.Sprintf("communicator ID %08x", crc32.ChecksumIEEE(id.raw[:]))
}

// MarshalText implements [encoding.TextMarshaler].
func (id ID) MarshalText() ([]byte, error) {
	if err := id.check(); err != nil {
		return nil, cudaerr.Wrap("write communicator ID", err)
	}
	return fmt.Appendf(nil, "%s%x:%08x", idPrefix, id.raw[:], crc32.ChecksumIEEE(id.raw[:])), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler]. It ignores white space around the text, and
// takes a file's contents however an editor or a shell has saved them.
func (id *ID) UnmarshalText(text []byte) error {
	const op = "read communicator ID"
	if id == nil {
		return cudaerr.Wrap(op, cudaerr.Invalid("the pointer to the ID is nil"))
	}
	text = bytes.TrimSpace([]byte(textfile.Decode(string(text))))
	body, ok := bytes.CutPrefix(text, []byte(idPrefix))
	switch {
	case !ok && bytes.HasPrefix(text, []byte(idFamily)):
		return cudaerr.Wrap(op, cudaerr.Unsupported("the ID is of a later version of the format than 1; update this program"))
	case !ok:
		return cudaerr.Wrap(op, cudaerr.Invalid("the text starts with %.16q, and an ID with %q", text, idPrefix))
	}
	var read ID
	if digits := hex.EncodedLen(len(read.raw)); len(body) > digits {
		if _, err := hex.Decode(read.raw[:], body[:digits]); err == nil {
			if again, err := read.MarshalText(); err == nil && bytes.EqualFold(again, text) {
				*id = read
				return nil
			}
		}
	}
	return cudaerr.Wrap(op, cudaerr.Invalid("the ID has been cut short or changed"))
}
