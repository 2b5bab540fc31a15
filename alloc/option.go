package alloc

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/core"
)

// Option is an option of [New], [Register], [Open], [OpenFile] or [Receive].
// One that does not apply, or that the GPU cannot honour, is an error.
type Option func(*wishes)

type wishes struct {
	peers            []*core.Device
	byHandle, byFile bool
	sameAddress      bool
	accessList       *string
}

// Peers lets kernels on the given devices' GPUs use the buffer too. Copies
// between GPUs need no option.
//
// For device memory that is not shared by file, this is
// [driver.Device.EnablePeerAccess] on each peer, which covers all such memory of
// the GPU and outlasts the buffer.
func Peers(devices ...*driver.Device) Option {
	return func(w *wishes) {
		for _, d := range devices {
			w.peers = append(w.peers, (*core.Device)(d))
		}
	}
}

// ShareByHandle has [New] make device memory for [Buffer.Export] and [Send].
// Its handle is plain data, and is what Triton, PyTorch and CuPy call an IPC
// handle. The buffer must stay open while other processes use it.
func ShareByHandle() Option { return func(w *wishes) { w.byHandle = true } }

// ShareByFile has [New] make device or pinned memory for [Buffer.ExportFile] and
// [Send]. It passes as a file descriptor, or on Windows a HANDLE, and lasts until
// every process has closed it. Pinned memory needs a driver for CUDA 12.5.
func ShareByFile() Option { return func(w *wishes) { w.byFile = true } }

// SameAddress requires that kernels and the CPU see the memory at one address,
// so that it can hold pointers into itself. Without it they usually do.
func SameAddress() Option { return func(w *wishes) { w.sameAddress = true } }

// AccessList says who may open memory made with [ShareByFile] on Windows, as a
// security descriptor in SDDL. The default admits only the current user.
func AccessList(sddl string) Option { return func(w *wishes) { w.accessList = &sddl } }

// checkForNew returns an error unless New can make that kind as wished.
func (w *wishes) checkForNew(kind Kind) error {
	switch {
	case kind > ManagedMemory:
		return core.Invalid("%v is not a kind of memory", kind)
	case w.byHandle && w.byFile:
		return core.Invalid("memory is shared by handle or by file, not both")
	case kind == ManagedMemory && (w.byHandle || w.byFile):
		return core.Invalid("managed memory cannot be shared; for memory that the CPU reaches too, use PinnedMemory with ShareByFile")
	case kind == PinnedMemory && w.byHandle:
		return core.Invalid("pinned memory has no IPC handle; use ShareByFile")
	case w.accessList != nil && !w.byFile:
		return core.Invalid("AccessList needs ShareByFile")
	}
	return nil
}

// checkForExisting returns an error if a wish concerns only new memory.
func (w *wishes) checkForExisting() error {
	if w.byHandle || w.byFile || w.accessList != nil {
		return core.Invalid("ShareByHandle, ShareByFile and AccessList are options of New alone")
	}
	return nil
}
