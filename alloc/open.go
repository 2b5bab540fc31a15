package alloc

import (
	"errors"
	"os"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/share"
)

const openOp = "open shared memory"

// Open returns the memory that [Buffer.Export] or [RawHandle] named. dev is of the
// GPU that holds it; see [Handle.GPU]. The caller closes the buffer, and should
// before the exporter closes its own.
//
// A handle may be opened any number of times, in the exporting process too, and
// each buffer is closed by itself.
func Open[T any](dev *driver.Device, h Handle, options ...Option) (Buffer[T], error) {
	return assemble[T](openOp, dev, options, func(a *assembly) error {
		if err := a.expect(h.record, share.Memory); err != nil {
			return err
		}
		if err := a.openHandle(h.record); err != nil {
			return err
		}
		switch total := h.record.Total; {
		case total == 0:
			a.size = a.region.Size
		case total > a.region.Size:
			return core.Invalid("the handle claims an allocation of %d bytes, but opens one of %d", total, a.region.Size)
		}
		return nil
	})
}

// OpenFile is [Open] for what [Buffer.ExportFile] returned, or for other
// software's file with a [FileHandle]. It leaves the file open, and the buffer
// does not need it. Pinned memory may be opened on any GPU.
func OpenFile[T any](dev *driver.Device, h Handle, file *os.File, options ...Option) (Buffer[T], error) {
	return assemble[T](openOp, dev, options, func(a *assembly) error {
		if err := a.expect(h.record, share.File); err != nil {
			return err
		}
		if err := a.importFile(file); err != nil {
			return err
		}
		props, err := a.table.MemGetAllocationPropertiesFromHandle(a.ctx, a.physical)
		if err != nil {
			return err
		}
		return a.mapPhysical(props.Location, h.record.Total)
	})
}

// expect checks a handle, and notes which bytes it means.
func (a *assembly) expect(r share.Record, want share.Type) error {
	if err := errors.Join(a.checkForExisting(), r.Check()); err != nil {
		return err
	}
	switch r.Type {
	case want:
	case share.File:
		return core.Invalid("the memory is shared by file; use OpenFile")
	default:
		return core.Invalid("the memory is shared by handle; use Open")
	}
	a.foreign, a.offset, a.size = true, r.Offset, r.Size
	return r.CheckGPU(a.dev)
}

func (a *assembly) openHandle(r share.Record) error {
	if own, drop := ownHandles.Open(a.table, r.Raw); drop != nil {
		a.undo.add(drop)
		a.region = own.region
		return own.record.CheckGPU(a.dev)
	}
	// The driver counts how often a context has opened a handle.
	addr, err := a.table.IpcOpenMemHandle(a.ctx, r.Raw)
	if err != nil {
		return a.orNoHandles(core.Explain(err, "the exporter must be another process on this machine that still has the memory"))
	}
	a.undo.add(func() error { return a.table.IpcCloseMemHandle(a.ctx, addr) })
	base, size, err := a.table.MemGetAddressRange(a.ctx, addr)
	a.region = core.Region{Addr: addr, Size: size - int(addr-base)}
	return err
}

func (a *assembly) importFile(file *os.File) error {
	if err := a.checkFilesSupported(); err != nil {
		return err
	}
	err := withDescriptor(file, func(fd uintptr) (err error) {
		const rule = "the file must be exported CUDA memory, of a GPU that this process sees"
		switch a.physical, err = a.table.MemImportFromShareableHandle(a.ctx, fd); {
		case errors.Is(err, cu.ErrorUnknown): // the answer to any other file, whose usual advice would mislead
			return core.Invalid(rule)
		case err != nil:
			return core.Explain(err, rule)
		}
		return nil
	})
	if err == nil {
		a.undo.add(func() error { return a.table.MemRelease(a.ctx, a.physical) })
	}
	return err
}

// withDescriptor runs fn while the file cannot be closed.
func withDescriptor(file *os.File, fn func(fd uintptr) error) (err error) {
	raw, rawErr := file.SyscallConn()
	if rawErr != nil || raw.Control(func(fd uintptr) { err = fn(fd) }) != nil {
		return core.Invalid("the file is nil or closed")
	}
	return err
}
