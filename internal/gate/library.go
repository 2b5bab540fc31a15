package gate

import "github.com/purecuda/purecuda/internal/calls"

// Call runs fn, which reaches the driver through another library such as cuBLAS, as if it
// were a call of t. stalls says that it may load kernels or free memory. If t did not come
// from [Gate.Wrap], its caller has been admitted already.
func Call(t calls.Table, stalls bool, fn func() error) error {
	switch wrapper, ok := calls.NoteLibraryCall(t).(*table); {
	case ok && stalls:
		defer wrapper.gate.enterStalling().leaveStalling()
	case ok:
		defer wrapper.gate.enter().release()
	}
	return fn()
}
