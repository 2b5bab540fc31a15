package runtime

import (
	"unsafe"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/runtime/cudart"
)

// Pointer returns an address, such as a buffer's, as the runtime takes it. Go code
// must not dereference device memory. An address in the first page gives nil.
func Pointer(addr cu.DevicePtr) unsafe.Pointer {
	if addr < 4096 { // Go ends the program when it finds such a pointer on a stack
		return nil
	}
	word := uintptr(addr)
	return *(*unsafe.Pointer)(unsafe.Pointer(&word)) // CUDA's memory never moves
}

// Addr returns a pointer from the runtime as alloc.Borrow and kernels take it.
func Addr(p unsafe.Pointer) cu.DevicePtr { return cu.DevicePtr(uintptr(p)) }

// PointerInfo is cudaPointerAttributes.
type PointerInfo struct {
	// Type is [cudart.MemoryTypeUnregistered] for memory that CUDA does not know,
	// and the other fields are then zero.
	Type cudart.MemoryType

	Device        int            // the ordinal that the memory was allocated or registered on
	DevicePointer unsafe.Pointer // as the asking device's kernels see it, or nil if they cannot
	HostPointer   unsafe.Pointer // as the CPU sees it, or nil if it cannot
}

// PointerAttributes describes the memory at p, as dev sees it.
func PointerAttributes(dev *driver.Device, p unsafe.Pointer) (PointerInfo, error) {
	var info PointerInfo
	err := Do(dev, func() error {
		v, err := Version()
		if err != nil {
			return err
		}
		var r cudart.Result
		if v.Major == 12 {
			var a cudart.PointerAttributes12
			r = cudart.PointerGetAttributes12(&a, p)
			info = PointerInfo{a.Type, int(a.Device), a.DevicePointer, a.HostPointer}
		} else {
			var a cudart.PointerAttributes13
			r = cudart.PointerGetAttributes13(&a, p)
			info = PointerInfo{a.Type, int(a.Device), a.DevicePointer, a.HostPointer}
		}
		return Check("read pointer attributes", r)
	})
	if err != nil || info.Type == cudart.MemoryTypeUnregistered {
		return PointerInfo{}, err
	}
	return info, nil
}
