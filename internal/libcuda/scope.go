package libcuda

import (
	"runtime"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/ffi"
)

// scope and relaxed say how the functions of zfuncs.go prepare the calling thread. They are set
// before Open first succeeds, and never change.
//
// While any thread captures a stream in global mode, as other libraries may, CUDA
// fails the calls that could synchronise, and invalidates that capture. A thread in
// relaxed mode is exempt. So all calls are relaxed but the frequent ones that a
// capture allows, which the generator lists.
var scope, relaxed ffi.Scope

// findScopes reports whether the driver can switch context.
func findScopes(find func(symbol string) uintptr) bool {
	scope = ffi.Scope{Push: find("cuCtxPushCurrent_v2"), Pop: find("cuCtxPopCurrent_v2")}
	relaxed = scope
	relaxed.Exchange = find("cuThreadExchangeStreamCaptureMode")
	return scope.Push != 0 && scope.Pop != 0
}

// relax puts the calling thread in relaxed mode, for a call that has no context.
func relax() (restore func()) {
	runtime.LockOSThread()
	mode := cu.StreamCaptureModeRelaxed
	// This fails only if the driver is unusable, which the next call reports.
	_ = cu.ThreadExchangeStreamCaptureMode(&mode)
	return func() {
		_ = cu.ThreadExchangeStreamCaptureMode(&mode)
		runtime.UnlockOSThread()
	}
}
