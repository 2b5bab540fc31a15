//go:build !(amd64 || arm64) || noasm

package callsite

import (
	"bytes"
	"hash/maphash"
	"runtime"
)

var seed = maphash.MakeSeed()

// Stack returns a hash of the return addresses of the caller's innermost 64 frames.
func Stack() uint64 {
	var addresses [64]uintptr
	runtime.Callers(2, addresses[:])
	return maphash.Comparable(seed, addresses)
}

// Goroutine returns a number that no other running goroutine has.
func Goroutine() uint64 {
	var trace [32]byte // it begins "goroutine 12 [running]:"
	name, _, _ := bytes.Cut(trace[:runtime.Stack(trace[:], false)], []byte("["))
	return maphash.Bytes(seed, name)
}
