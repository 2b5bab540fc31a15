//go:build !nocuda && ((linux && !android && (amd64 || arm64)) || (windows && amd64))

package ffi

import "github.com/ebitengine/purego"

// Supported reports whether this build can load and call C libraries.
const Supported = true

// register is purego's binding by reflection. It panics for a signature that it cannot call.
func register(fptr any, fn uintptr) { purego.RegisterFunc(fptr, fn) }

// NewCallback returns a C function pointer that runs fn, which takes integers and pointers and
// returns at most one. A process gets about 2,000 callbacks and none is ever released, so make one
// for each signature and dispatch on its user data. fn must not panic: C frames cannot be unwound.
func NewCallback(fn any) uintptr { return purego.NewCallback(adaptCallback(fn)) }
