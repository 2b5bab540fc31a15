package libcuda

import (
	"runtime"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
)

// scratch holds what the frequent calls pass by address. Whatever C writes to
// must be on the heap, so a local variable would cost an allocation each time.
type scratch struct {
	mode    cu.StreamCaptureMode
	pointer cu.DevicePtr
	copy2D  cu.Memcpy2DParams

	attribute  cu.PointerAttribute
	memoryType cu.MemoryType
	value      unsafe.Pointer
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func borrow() *scratch      { return scratches.Get().(*scratch) }
func (s *scratch) release() { scratches.Put(s) }

// relax puts the calling thread in relaxed capture mode until restore is called:
//
//	defer relax().restore()
//
// While any thread captures a stream in global mode, as other libraries may,
// CUDA fails the calls that could synchronise, and spoils that capture. A thread
// in relaxed mode is exempt.
func relax() *scratch {
	runtime.LockOSThread()
	s := borrow()
	s.mode = cu.StreamCaptureModeRelaxed
	// This fails only if the driver is unusable, which the next call reports.
	_ = cu.ThreadExchangeStreamCaptureMode(&s.mode)
	return s
}

func (s *scratch) restore() {
	if s.mode != cu.StreamCaptureModeRelaxed {
		_ = cu.ThreadExchangeStreamCaptureMode(&s.mode)
	}
	s.release()
	runtime.UnlockOSThread()
}
