// Package plain handles plain data: types that hold no Go pointers, and so can be
// copied to a GPU byte for byte.
package plain

import (
	"math"
	"math/bits"
	"reflect"
	"sync"
	"unsafe"

	"github.com/purecuda/purecuda/internal/cudaerr"
)

// SizeOf returns the size of T, or an error if T cannot live in GPU memory.
func SizeOf[T any]() (int, error) {
	if isNarrow[T]() {
		return Width[T](), nil
	}
	switch any((*T)(nil)).(type) {
	case *float64, *int64, *uint64:
	default:
		if err := Check(reflect.TypeFor[T]()); err != nil {
			return 0, err
		}
	}
	return Width[T](), nil
}

// isNarrow reports whether T has a size, and less alignment than a pointer needs. Such a
// type is plain, and the compiler knows the answer.
func isNarrow[T any]() bool {
	var zero T
	return unsafe.Sizeof(zero) > 0 && unsafe.Alignof(zero) < unsafe.Alignof(&zero)
}

// ByteCount returns the size of n elements of T, checking T and n.
func ByteCount[T any](n int) (int, error) {
	if isNarrow[T]() && !overflows(n, Width[T]()) {
		return n * Width[T](), nil
	}
	size, err := SizeOf[T]()
	switch {
	case err != nil:
		return 0, err
	case n < 0:
		return 0, cudaerr.Invalid("the length %d is negative", n)
	case overflows(n, size):
		return 0, cudaerr.Invalid("%d elements of %d bytes overflow an int", n, size)
	}
	return n * size, nil
}

// overflows reports whether n*size is too large for an int. A negative n counts as too large.
func overflows(n, size int) bool {
	high, low := bits.Mul(uint(n), uint(size))
	return high != 0 || low > math.MaxInt
}

// Bytes returns the memory of a slice whose type SizeOf accepts. The type has no
// pointers, so changing its bytes cannot confuse the garbage collector.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*Width[T]())
}

// Elements is the inverse of Bytes, for memory that is aligned for T.
func Elements[T any](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/Width[T]())
}

var checked sync.Map // set of the reflect.Type that Check has accepted

// Check returns an error unless values of type t can live in GPU memory.
func Check(t reflect.Type) error {
	if _, ok := checked.Load(t); ok {
		return nil
	}
	if t.Size() == 0 {
		return cudaerr.Invalid("the type %v has no size", t)
	}
	switch p := findPointer(t); p {
	case nil:
		checked.Store(t, nil)
		return nil
	case t:
		return cudaerr.Invalid("the type %v refers to Go memory, which a GPU cannot use", t)
	default:
		return cudaerr.Invalid("the type %v holds a %v, which refers to Go memory that a GPU cannot use", t, p)
	}
}

// findPointer returns the first part of t that is or holds a Go pointer.
func findPointer(t reflect.Type) reflect.Type {
	switch t.Kind() {
	case reflect.Array:
		if t.Len() == 0 {
			return nil
		}
		return findPointer(t.Elem())
	case reflect.Struct:
		for i := range t.NumField() {
			if p := findPointer(t.Field(i).Type); p != nil {
				return p
			}
		}
		return nil
	case reflect.Pointer, reflect.UnsafePointer, reflect.Slice, reflect.String,
		reflect.Map, reflect.Chan, reflect.Func, reflect.Interface:
		return t
	}
	return nil
}

// Width returns the size of T, without checking that T is plain.
func Width[T any]() int {
	var zero T
	return int(unsafe.Sizeof(zero))
}
