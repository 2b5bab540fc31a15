package alloc

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Option is an option of [New], [Register], [Open], [OpenFile] or [Receive]:
// [Peers], [ShareByHandle], [ShareByFile], [SameAddress] or [AccessList]. An
// option that does not apply to the call, or that the GPU does not support, is an
// error.
type Option func(*options)

type options struct {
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
	return func(o *options) {
		for _, d := range devices {
			o.peers = append(o.peers, bridge.CoreDevice(d))
		}
	}
}

// ShareByHandle has [New] make device memory for [Buffer.Export] and [Send].
// Its handle is plain data, and is what Triton, PyTorch and CuPy call an IPC
// handle. The buffer must stay open while other processes use it.
func ShareByHandle() Option { return func(o *options) { o.byHandle = true } }

// ShareByFile has [New] make device or pinned memory for [Buffer.ExportFile] and
// [Send]. It passes as a file descriptor, or on Windows a HANDLE, and lasts until
// every process has closed it. Pinned memory needs a driver for CUDA 12.5.
func ShareByFile() Option { return func(o *options) { o.byFile = true } }

// SameAddress requires that kernels and the CPU see the memory at one address,
// so that it can hold pointers into itself. Without it they usually do.
func SameAddress() Option { return func(o *options) { o.sameAddress = true } }

// AccessList says who may open memory made with [ShareByFile] on Windows, as a
// security descriptor in SDDL. The default admits only the current user.
func AccessList(sddl string) Option { return func(o *options) { o.accessList = &sddl } }

// checkForNew returns an error unless New can make that kind with these options.
func (o *options) checkForNew(kind Kind) error {
	switch {
	case kind > ManagedMemory:
		return cudaerr.Invalid("%v is not a kind of memory", kind)
	case o.byHandle && o.byFile:
		return cudaerr.Invalid("memory is shared by handle or by file, not both")
	case kind == ManagedMemory && (o.byHandle || o.byFile):
		return cudaerr.Invalid("managed memory cannot be shared; for memory that the CPU reaches too, use PinnedMemory with ShareByFile")
	case kind == PinnedMemory && o.byHandle:
		return cudaerr.Invalid("pinned memory has no IPC handle; use ShareByFile")
	case o.accessList != nil && !o.byFile:
		return cudaerr.Invalid("AccessList needs ShareByFile")
	}
	return nil
}

// checkForExisting returns an error if an option applies only to new memory.
func (o *options) checkForExisting() error {
	if o.byHandle || o.byFile || o.accessList != nil {
		return cudaerr.Invalid("ShareByHandle, ShareByFile and AccessList are options of New alone")
	}
	return nil
}
