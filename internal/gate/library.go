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

// NoteStalls runs fn, during which another library may make stalling calls at any moment. Unlike
// [Call] it never waits to be admitted, since the calls that are in the driver may be waiting for
// a kernel that only fn can end.
func NoteStalls(t calls.Table, fn func()) {
	if wrapper, ok := t.(*table); ok {
		wrapper.gate.stalling.Add(1)
		defer wrapper.gate.stalling.Add(-1)
	}
	fn()
}
