package libcuda

import (
	"bytes"
	"strings"
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/ffi"
)

// address returns the address of mem's first byte.
func address(mem []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(mem)) }

// driverMemory returns a slice of memory that the driver owns.
func driverMemory(addr uintptr, size int) []byte {
	return unsafe.Slice((*byte)(ffi.Pointer(addr)), size)
}

// cString returns name with a zero after it. A zero inside would make the driver
// see another name, so that gives nil, which the driver rejects.
func cString(name string) *byte {
	if strings.ContainsRune(name, 0) {
		return nil
	}
	return &append([]byte(name), 0)[0]
}

// goString returns the text before the first zero.
func goString(buf []byte) string {
	text, _, _ := bytes.Cut(buf, []byte{0})
	return string(text)
}

// finished interprets the status of a query.
func finished(r cu.Result) (bool, error) {
	if r == cu.ErrorNotReady {
		return false, nil
	}
	return r == cu.Success, r.Err()
}

// fitsInt32 reports whether n reaches C as the same number.
func fitsInt32(n int) bool { return n == int(int32(n)) }
