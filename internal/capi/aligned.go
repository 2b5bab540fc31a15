package capi

import "unsafe"

// Aligned returns a copy of *p at a multiple of align, which Go alone cannot
// promise, and a function that copies it back. T must hold no pointers. A nil p
// stays nil.
func Aligned[T any](p *T, align uintptr) (aligned *T, done func()) {
	if p == nil {
		return nil, func() {}
	}
	room := make([]byte, unsafe.Sizeof(*p)+align)
	skip := -uintptr(unsafe.Pointer(&room[0])) % align
	aligned = (*T)(unsafe.Pointer(&room[skip]))
	*aligned = *p
	return aligned, func() { *p = *aligned }
}
