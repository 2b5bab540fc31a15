package ffi

import (
	"math"
	"runtime"
	"sync"
	"unsafe"
)

const (
	wordSize = 8

	// The calling conventions: Microsoft's on Windows, System V on other x86-64 systems, and
	// AAPCS64 on arm64.
	windowsABI = runtime.GOOS == "windows"
	sysV       = runtime.GOARCH == "amd64" && !windowsABI

	floatRegisters = 8

	// maxWords is the most integer registers and stack words that one call can use. It is purego's
	// limit, and the trampolines' stack frames are sized for it.
	maxWords = 32
)

// integerRegisters is how many words are passed before the stack is used. Windows has only four
// registers, but it places arguments by position alone, so any count gives the same layout there.
func integerRegisters() int {
	if sysV {
		return 6
	}
	return 8
}

// A wideFrame is what the trampoline reads for a call made through a [Frame].
type wideFrame struct {
	fn      uintptr
	out     *result // nil, or where to store the result registers; never on a goroutine's stack
	stacked int     // words in use after the integer registers
	floats  [floatRegisters]uint64
	words   [maxWords]uintptr // the integer registers, then the stack
}

// A result holds the registers in which C returns an integer and a float.
type result struct {
	word  uintptr
	float uint64
}

// A Frame collects the arguments of one call, in order, and places each where the platform's
// calling convention wants it. The zero value is ready to use. There is room for [MaxArgs]
// arguments, and a struct counts as one for each 8 bytes.
type Frame struct {
	call wideFrame

	registers, floats int // in use

	pointers  [maxWords]unsafe.Pointer // keeps alive what the words point to
	nPointers int
}

// Word adds an integer.
func (f *Frame) Word(w uintptr) {
	if f.registers < integerRegisters() {
		f.call.words[f.registers] = w
		f.registers++
		return
	}
	f.push(w)
}

// push adds a word to the stack.
func (f *Frame) push(w uintptr) {
	i := integerRegisters() + f.call.stacked
	if i >= maxWords {
		panic("the arguments take too much of the stack")
	}
	f.call.words[i] = w
	f.call.stacked++
}

// Pointer adds a pointer. Storing it through f makes the compiler allocate its object on the heap,
// where it does not move.
func (f *Frame) Pointer(p unsafe.Pointer) {
	f.Word(uintptr(p))
	f.pointers[f.nPointers] = p
	f.nPointers++
}

// Float32 adds a C float.
func (f *Frame) Float32(x float32) { f.float(uint64(math.Float32bits(x))) }

// Float64 adds a C double.
func (f *Frame) Float64(x float64) { f.float(math.Float64bits(x)) }

func (f *Frame) float(bits uint64) {
	switch {
	case windowsABI: // the runtime copies the first four words to the float registers
		f.Word(uintptr(bits))
	case f.floats < floatRegisters:
		f.call.floats[f.floats] = bits
		f.floats++
	default:
		f.push(uintptr(bits))
	}
}

// A floatUse says whether a call involves the float registers. The trampolines always set and read
// them, but the portable call path has to choose.
type floatUse int

const (
	noFloats floatUse = iota
	floatArgs
	floatResult
)

func (f *Frame) floatUse() floatUse {
	if f.floats > 0 {
		return floatArgs
	}
	return noFloats
}

// Call calls fn with the frame's arguments and returns its 32-bit status.
func (f *Frame) Call(fn uintptr) uint32 {
	f.call.fn = fn
	status := callWide(&f.call, f.floatUse())
	runtime.KeepAlive(f)
	return status
}

// CallWord calls fn and returns the whole integer result register, which may hold a pointer. The
// bits beyond the size of fn's result are undefined.
func (f *Frame) CallWord(fn uintptr) uintptr { return f.callForResult(fn, f.floatUse()).word }

// CallFloat32 calls a function that returns a C float.
func (f *Frame) CallFloat32(fn uintptr) float32 {
	return math.Float32frombits(uint32(f.callForResult(fn, floatResult).float))
}

// CallFloat64 calls a function that returns a C double.
func (f *Frame) CallFloat64(fn uintptr) float64 {
	return math.Float64frombits(f.callForResult(fn, floatResult).float)
}

// A callback into Go can move the goroutine's stack during a call, so a result is written to the heap.
var resultPool = sync.Pool{New: func() any { return new(result) }}

func (f *Frame) callForResult(fn uintptr, use floatUse) result {
	out := resultPool.Get().(*result)
	f.call.fn, f.call.out = fn, out
	callWide(&f.call, use)
	f.call.out = nil
	r := *out
	resultPool.Put(out)
	runtime.KeepAlive(f)
	return r
}

// CallIn is [Frame.Call] with ctx current, as [CallIn6] describes.
func (f *Frame) CallIn(s *Scope, ctx, fn uintptr) uint32 {
	f.call.fn = fn
	status := callWideIn(s, ctx, &f.call, f.floatUse())
	runtime.KeepAlive(f)
	return status
}
