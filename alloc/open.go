package alloc

import (
	"errors"
	"os"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/share"
)

const openOp = "open shared memory"

// Open returns the memory that [Buffer.Export] or [RawHandle] named. dev is of the
// GPU that holds it; see [Handle.GPU]. The caller closes the buffer, and should
// before the exporter closes its own.
//
// A handle may be opened any number of times, in the exporting process too, and
// each buffer is closed by itself.
//
// Another process's memory is mapped for dev's GPU alone, so [Peers] is unsupported.
// For kernels on a further GPU, open a [RawHandle] there too, which gives another
// address, or use [ShareByFile].
func Open[T any](dev *driver.Device, h Handle, options ...Option) (Buffer[T], error) {
	return buildBuffer[T](openOp, dev, options, func(b *builder) error {
		if err := b.checkHandle(h.record, share.Memory); err != nil {
			return err
		}
		if err := b.openHandle(h.record); err != nil {
			return err
		}
		switch total := h.record.Total; {
		case total == 0:
			b.size = b.region.Size
		case total > b.region.Size:
			return cudaerr.Invalid("the handle claims an allocation of %d bytes, but opens one of %d", total, b.region.Size)
		}
		return nil
	})
}

// OpenFile is [Open] for what [Buffer.ExportFile] returned, or for other
// software's file with a [FileHandle]. It leaves the file open, and the buffer
// does not need it. Pinned memory may be opened on any GPU.
func OpenFile[T any](dev *driver.Device, h Handle, file *os.File, options ...Option) (Buffer[T], error) {
	return buildBuffer[T](openOp, dev, options, func(b *builder) error {
		if err := b.checkHandle(h.record, share.File); err != nil {
			return err
		}
		if err := b.importFile(file); err != nil {
			return err
		}
		props, err := b.table.MemGetAllocationPropertiesFromHandle(b.ctx, b.physical)
		if err != nil {
			return err
		}
		return b.mapPhysical(props.Location, h.record.Total)
	})
}

// checkHandle validates a handle, and records the offset and size that it names.
func (b *builder) checkHandle(r share.Record, want share.Type) error {
	if err := errors.Join(b.checkForExisting(), r.Check()); err != nil {
		return err
	}
	switch r.Type {
	case want:
	case share.File:
		return cudaerr.Invalid("the memory is shared by file; use OpenFile")
	default:
		return cudaerr.Invalid("the memory is shared by handle; use Open")
	}
	b.foreign, b.offset, b.size = true, r.Offset, r.Size
	return r.CheckGPU(b.dev)
}

func (b *builder) openHandle(r share.Record) error {
	if own, drop := localHandles.Open(b.table, r.Raw); drop != nil {
		b.undo.add(drop)
		b.region = own.region
		return own.record.CheckGPU(b.dev)
	}
	if len(b.peers) > 0 {
		return cudaerr.Unsupported("another process's handle is mapped for one GPU at a time, so it takes no Peers; " +
			"open RawHandle(h.Raw()) on each GPU, or share the memory with ShareByFile")
	}
	// The driver counts how often a context has opened a handle.
	addr, err := core.RetryOutOfMemory(b.dev, func() (cu.DevicePtr, error) { return b.table.IpcOpenMemHandle(b.ctx, r.Raw) })
	if err != nil {
		return b.explainNoIPC(cudaerr.Explain(err, "the exporter must be another process on this machine that still has the memory, and on MIG in the same GPU instance"))
	}
	b.undo.add(func() error { return b.table.IpcCloseMemHandle(b.ctx, addr) })
	base, size, err := b.table.MemGetAddressRange(b.ctx, addr)
	b.region = core.Region{Addr: addr, Size: size - int(addr-base), MappedGPUs: []int{}}
	return err
}

func (b *builder) importFile(file *os.File) error {
	if err := b.checkFilesSupported(); err != nil {
		return err
	}
	err := withDescriptor(file, func(fd uintptr) (err error) {
		const rule = "the file must be exported CUDA memory, of a GPU that this process sees"
		switch b.physical, err = b.table.MemImportFromShareableHandle(b.ctx, fd); {
		case errors.Is(err, cu.ErrorUnknown): // the answer to any other file, whose usual advice would mislead
			return cudaerr.Invalid(rule)
		case err != nil:
			return cudaerr.Explain(err, rule)
		}
		return nil
	})
	if err == nil {
		b.undo.add(func() error { return b.table.MemRelease(b.ctx, b.physical) })
	}
	return err
}

// withDescriptor runs fn while the file cannot be closed.
func withDescriptor(file *os.File, fn func(fd uintptr) error) (err error) {
	raw, rawErr := file.SyscallConn()
	if rawErr != nil || raw.Control(func(fd uintptr) { err = fn(fd) }) != nil {
		return cudaerr.Invalid("the file is nil or closed")
	}
	return err
}
