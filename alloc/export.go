package alloc

import (
	"os"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/share"
)

const (
	exportOp = "export buffer"
	fileName = "CUDA memory"
)

// Export returns the handle with which other processes [Open] the buffer, which
// [New] made with [ShareByHandle]. Keep the buffer open until they have closed
// theirs.
//
// The handle of a sub-slice opens as that sub-slice, but it grants access to the
// whole allocation. Export does not wait for queued work.
func (b Buffer[T]) Export() (Handle, error) {
	h, _, err := export(b.bytes(), share.Memory)
	return h, err
}

// ExportFile is [Buffer.Export] for memory made with [ShareByFile]. Other
// processes give both results to [OpenFile].
//
// The file is a new descriptor, or on Windows a HANDLE, that child processes do
// not inherit unless told to. The caller closes it. While it is open it keeps
// the memory alive, even if the buffer is closed.
func (b Buffer[T]) ExportFile() (Handle, *os.File, error) { return export(b.bytes(), share.File) }

// export returns the handle of s, and its file if it has one. If want is not 0,
// the memory must have been made for that type of sharing.
func export(s core.Span, want share.Type) (h Handle, file *os.File, err error) {
	if err := s.Err(); err != nil {
		return Handle{}, nil, cudaerr.Wrap(exportOp, err)
	}
	err = s.Object().With(exportOp, core.Buffer, func(d *core.Device) error {
		m, _ := s.Object().Owner().(*dedicated)
		if err := checkExport(m, kindOf(s), want); err != nil {
			return err
		}
		if m.exported.Type == share.File {
			t, c := d.Calls()
			file, err = newPrivateFile(func() (uintptr, error) { return t.MemExportToShareableHandle(c, m.physical) })
			if err != nil {
				return d.Wrap(exportOp, err)
			}
		}
		h.record = m.exported
		h.record.Offset, h.record.Size = int(s.Addr()-m.region.Addr), s.Size()
		return nil
	})
	return h, file, err
}

// checkExport returns an error with a remedy if m, which may be nil, cannot be
// shared as wanted.
func checkExport(m *dedicated, kind Kind, want share.Type) error {
	var have share.Type
	if m != nil {
		have = m.exported.Type
	}
	remedy := "DeviceMemory and ShareByHandle"
	switch {
	case have != 0 && (want == have || want == 0):
		return nil
	case have == share.File:
		return cudaerr.Invalid("memory made with ShareByFile has no IPC handle; use ExportFile, or allocate with ShareByHandle")
	case have == share.Memory:
		return cudaerr.Invalid("memory made with ShareByHandle has no file; use Export, or allocate with ShareByFile")
	case m != nil && m.foreign:
		return cudaerr.Invalid("opened, registered and borrowed memory cannot be exported; pass on its first handle, or copy it to a buffer from New with ShareByHandle or ShareByFile")
	case kind != DeviceMemory:
		remedy += ", or with PinnedMemory and ShareByFile"
	case want == share.File:
		remedy = "ShareByFile"
	case want == 0:
		remedy = "ShareByHandle or ShareByFile"
	}
	return cudaerr.Invalid("this %v memory was not allocated for sharing; use New with %s", kind, remedy)
}
