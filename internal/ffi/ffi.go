// Package ffi calls C functions without cgo. It is the only package that imports purego.
//
// There are three ways to call, fastest first:
//
//   - [Call6], [Call16], [CallIn6] and [CallIn16] take integers and pointers, return a 32-bit
//     status and do not allocate. Pass zero for the arguments that a function does not have.
//   - A [Frame] takes up to [MaxArgs] arguments, which may also be floats and structs, and can
//     return a whole word or a float. It allocates only for a struct that the platform passes by
//     reference, and for floats on Linux with the noasm tag.
//   - [Bind] takes any signature, including a struct as the result, and uses reflection.
//
// Give the first four a pointer as uintptr(unsafe.Pointer(p)) in the call expression itself. The
// compiler then keeps the object on the heap and alive until the call returns. A pointer converted
// any earlier can refer to the goroutine's stack, which moves. The fast calls have a fixed number
// of arguments because that same guarantee sends a variadic function's slice to the heap.
//
// Where [Supported] is false the package still compiles: [Open] fails, so there is no function
// to call.
package ffi

import "unsafe"

// MaxArgs is how many arguments a [Frame] can hold on every platform.
const MaxArgs = 24

// A Scope holds the addresses of the functions that set a thread's context and capture mode for one
// call, and restore them afterwards.
type Scope struct {
	Push, Pop uintptr // cuCtxPushCurrent_v2 and cuCtxPopCurrent_v2

	// Exchange is 0, or cuThreadExchangeStreamCaptureMode for a call in relaxed mode.
	Exchange uintptr
}

// RelaxedMode is CU_STREAM_CAPTURE_MODE_RELAXED, which [Scope.Exchange] is given.
const RelaxedMode = 2

// Each kind of call has a frame of its own size, because filling and copying unused words is
// measurable in a call this short. The trampolines read frames by the offsets in go_asm.h.
type (
	frame6 struct {
		fn   uintptr
		args [6]uintptr
	}
	frame16 struct {
		fn   uintptr
		args [16]uintptr
	}
	scopedFrame struct {
		call  frame16
		scope Scope
		ctx   uintptr
	}
)

// Call6 calls fn with up to six integer or pointer arguments and returns its status.
//
//go:uintptrescapes
func Call6(fn, a0, a1, a2, a3, a4, a5 uintptr) uint32 {
	return call6(&frame6{fn, [...]uintptr{a0, a1, a2, a3, a4, a5}})
}

// Call16 is [Call6] for up to sixteen arguments.
//
//go:uintptrescapes
func Call16(fn, a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15 uintptr) uint32 {
	return call16(&frame16{fn, [...]uintptr{a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15}})
}

// CallIn6 pushes ctx, calls fn and pops, all on one thread, and returns fn's status. If the push
// fails, it returns that status without calling or popping. The pop's status is ignored, because
// fn has run by then and the caller needs its result. The status of a mode exchange is ignored too:
// it fails only when fn also does.
//
//go:uintptrescapes
func CallIn6(s *Scope, ctx, fn, a0, a1, a2, a3, a4, a5 uintptr) uint32 {
	return callIn(&scopedFrame{frame16{fn, [16]uintptr{a0, a1, a2, a3, a4, a5}}, *s, ctx})
}

// CallIn16 is [CallIn6] for up to sixteen arguments.
//
//go:uintptrescapes
func CallIn16(s *Scope, ctx, fn, a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15 uintptr) uint32 {
	return callIn(&scopedFrame{frame16{fn, [16]uintptr{a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15}}, *s, ctx})
}

// Pointer converts the address of memory that C owns. It must not be given an address of Go's.
func Pointer(addr uintptr) unsafe.Pointer {
	// go vet rejects a plain conversion, which would be wrong for memory that Go manages.
	return *(*unsafe.Pointer)(unsafe.Pointer(&addr))
}

// GoString copies the NUL-terminated string at p. A nil p gives "".
func GoString(p *byte) string {
	if p == nil {
		return ""
	}
	n := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(p, n))
}
