//go:build !nocuda && !noasm && linux && !android && (amd64 || arm64)

package ffi

import (
	"sync"
	"unsafe"
)

// The addresses of the trampolines: assembly functions in C's calling convention that each take a
// pointer to a frame and return an int.
//
// A frame lies on the goroutine's stack, which a callback into Go can move. So a trampoline reads
// all of it before its first call into C, returns the status in a register, and writes any wider
// result to the heap.
var call6Addr, call16Addr, callWideAddr, callInAddr uintptr

// cgocall is the runtime's entry to C, which cgo and purego use too. The Go project has promised
// to keep its name and signature (go.dev/issue/67401).
//
//go:linkname cgocall runtime.cgocall
//go:noescape
func cgocall(fn uintptr, arg unsafe.Pointer) int32

func call6(f *frame6) uint32       { return uint32(cgocall(call6Addr, unsafe.Pointer(f))) }
func call16(f *frame16) uint32     { return uint32(cgocall(call16Addr, unsafe.Pointer(f))) }
func callIn(f *scopedFrame) uint32 { return uint32(cgocall(callInAddr, unsafe.Pointer(f))) }

func callWide(f *wideFrame, _ floatUse) uint32 {
	return uint32(cgocall(callWideAddr, unsafe.Pointer(f)))
}

var widePool = sync.Pool{New: func() any { return new(wideFrame) }}

// callWideIn has the scoped trampoline call the wide one. That reads its frame only after the push,
// so the frame must be on the heap.
func callWideIn(s *Scope, ctx uintptr, f *wideFrame, _ floatUse) uint32 {
	onHeap := widePool.Get().(*wideFrame)
	defer widePool.Put(onHeap)
	*onHeap = *f
	return CallIn6(s, ctx, callWideAddr, uintptr(unsafe.Pointer(onHeap)), 0, 0, 0, 0, 0)
}

// The trampolines' stack frames are sized for these.
var (
	_ [136]byte   = [unsafe.Sizeof(frame16{})]byte{}
	_ [32]uintptr = wideFrame{}.words
)
