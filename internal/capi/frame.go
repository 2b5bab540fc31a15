package capi

import (
	"encoding/binary"
	"runtime"
	"unsafe"

	"github.com/purecuda/purecuda/internal/ffi"
)

const (
	wordSize = 8

	// sysV is the convention of x86-64 everywhere but Windows. It has
	// sysVRegisters registers for integers, and then the stack.
	sysV          = runtime.GOARCH == "amd64" && runtime.GOOS != "windows"
	sysVRegisters = 6

	arm64Registers = 8
)

// A Frame lays out the arguments of a call that takes a struct by value, as the
// words that the platform's convention would put in registers and on the stack.
// The structs must hold no floats, which is so throughout CUDA.
type Frame struct {
	words    [ffi.MaxArgs]uintptr
	pointers [ffi.MaxArgs]unsafe.Pointer // keeps alive what the words point to

	registers, stacked int // words in use
}

// registerCount is how many words come before the stack. Windows has four
// registers, but no rule there depends on it.
func registerCount() int {
	if sysV {
		return sysVRegisters
	}
	return arm64Registers
}

// next takes a register if one is free and allowed, or else a word of the stack.
func (f *Frame) next(stacked bool) int {
	if !stacked && f.registers < registerCount() {
		f.registers++
		return f.registers - 1
	}
	f.stacked++
	return registerCount() + f.stacked - 1
}

// Word adds an integer.
func (f *Frame) Word(w uintptr) { f.words[f.next(false)] = w }

// Pointer adds a pointer. Storing it through f sends its object to the heap,
// where it does not move.
func (f *Frame) Pointer(p unsafe.Pointer) {
	i := f.next(false)
	f.words[i], f.pointers[i] = uintptr(p), p
}

// Struct adds a struct by value.
func Struct[T any](f *Frame, value T) {
	size := int(unsafe.Sizeof(value))
	if byReference(size) {
		clone := value // the callee may write to it
		f.Pointer(unsafe.Pointer(&clone))
		return
	}

	// A struct is never divided between registers and the stack. Once one has
	// gone to the stack on arm64, so does all that follows.
	count := (size + wordSize - 1) / wordSize
	stacked := count > 2 || f.registers+count > registerCount()
	if stacked && !sysV {
		f.registers = arm64Registers
	}
	for part := range count {
		var word [wordSize]byte
		copy(word[:], unsafe.Slice((*byte)(unsafe.Pointer(&value)), size)[part*wordSize:])
		f.words[f.next(stacked)] = uintptr(binary.LittleEndian.Uint64(word[:]))
	}
}

// byReference reports whether a struct travels as a pointer to a copy.
func byReference(size int) bool {
	switch {
	case runtime.GOOS == "windows":
		return size != 1 && size != 2 && size != 4 && size != 8
	case sysV:
		return false
	}
	return size > 2*wordSize
}

// Call calls fn with the frame's arguments.
func (f *Frame) Call(fn uintptr) uint32 {
	w := &f.words
	status := ffi.Call16(fn, w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13], w[14], w[15])
	runtime.KeepAlive(f)
	return status
}

// CallIn is Call with ctx current.
func (f *Frame) CallIn(s *ffi.Scope, ctx, fn uintptr) uint32 {
	w := &f.words
	status := ffi.CallIn16(s, ctx, fn, w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13], w[14], w[15])
	runtime.KeepAlive(f)
	return status
}
