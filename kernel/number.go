package kernel

import (
	"unsafe"

	"github.com/purecuda/purecuda/internal/intrinsic"
)

// Number is the integer and floating-point types. [Float16] and [BFloat16] are
// among them as bits: they can be shuffled, but convert them before any arithmetic.
type Number interface {
	~int8 | ~int16 | ~uint8 | ~uint16 | Word
}

// Word is the numbers of 32 and 64 bits, which reductions and atomic operations take.
type Word interface {
	~int | ~int32 | ~int64 | ~uint | ~uint32 | ~uint64 | ~float32 | ~float64
}

// The compiler folds these three to constants.

func isFloat[T Number]() bool  { return T(1)/T(2) != 0 }
func isSigned[T Number]() bool { return T(0)-T(1) < 0 }
func sizeIs[T any](bytes uintptr) bool {
	var v T
	return unsafe.Sizeof(v) == bytes
}

// toBits returns a number's bits, for fromBits.
func toBits[T Number](v T) uint64 {
	switch {
	case !isFloat[T]():
		return uint64(v)
	case sizeIs[T](4):
		return uint64(reinterpret[uint32](v))
	}
	return reinterpret[uint64](v)
}

func fromBits[T Number](bits uint64) T {
	switch {
	case !isFloat[T]():
		return T(bits)
	case sizeIs[T](4):
		return reinterpret[T](uint32(bits))
	}
	return reinterpret[T](bits)
}

// reinterpret returns the bits of a number as another of the same size.
func reinterpret[To, From Number](v From) To {
	if intrinsic.GPU {
		return intrinsic.Bits[To](v)
	}
	return *(*To)(unsafe.Pointer(&v)) // as math.Float32bits does, for any named type
}
