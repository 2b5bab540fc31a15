//go:build !nocuda && ((linux && !android && (amd64 || arm64)) || (windows && amd64))

package ffi

import "github.com/ebitengine/purego"

// Supported reports whether this build can load and call C libraries.
const Supported = true

// Call calls fn with integer or pointer arguments and returns the whole result register. The bits
// beyond the size of fn's result are undefined.
//
//go:uintptrescapes
func Call(fn uintptr, args ...uintptr) uintptr {
	r, _, _ := purego.SyscallN(fn, args...)
	return r
}

// Bind makes the function variable that fptr points to call fn. Its type must mirror fn's C
// signature, which can take floats and return a struct. It must not take a struct: purego packs
// some wrongly, such as a dim3 on arm64. Package capi lays those out as words.
func Bind(fptr any, fn uintptr) { purego.RegisterFunc(fptr, fn) }

// NewCallback returns a C function pointer that runs fn, which takes integers and pointers and
// returns at most one. A process gets about 2,000 callbacks and none is ever released, so make one
// for each signature and dispatch on its user data. fn must not panic: C frames cannot be unwound.
func NewCallback(fn any) uintptr { return purego.NewCallback(adaptCallback(fn)) }
