package libcuda

import (
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
)

// scratch holds what the frequent calls pass by address. Whatever C writes to
// must be on the heap, so a local variable would cost an allocation each time.
type scratch struct {
	pointer cu.DevicePtr
	copy2D  cu.Memcpy2DParams

	attribute  cu.PointerAttribute
	memoryType cu.MemoryType
	value      unsafe.Pointer
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func getScratch() *scratch  { return scratches.Get().(*scratch) }
func (s *scratch) release() { scratches.Put(s) }
