//go:build !nocuda && !noasm && linux && !android && (amd64 || arm64)

package ffi

import "unsafe"

// trampolineAddr is the address of an assembly function with the C signature
// int trampoline(const frame *).
//
// The frame lies on the goroutine's stack, which a callback into Go can move. So the trampoline
// copies all of it before its first call into C, and returns the status in a register.
var trampolineAddr uintptr

// cgocall is the runtime's entry to C, which cgo and purego use too. The Go project has promised
// to keep its name and signature (go.dev/issue/67401).
//
//go:linkname cgocall runtime.cgocall
//go:noescape
func cgocall(fn uintptr, arg unsafe.Pointer) int32

func call(f *frame) uint32 { return uint32(cgocall(trampolineAddr, unsafe.Pointer(f))) }
