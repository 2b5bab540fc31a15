//go:build !nocuda && ((noasm && linux && !android && (amd64 || arm64)) || (windows && amd64))

package ffi

import (
	"math"
	"reflect"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// scratch is the heap memory of one call: SyscallN lets its argument slice escape.
type scratch struct {
	args   [maxWords]uintptr
	popped uintptr
	mode   uint32
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// call returns the integer result and, on Windows, the float result.
func (s *scratch) call(fn uintptr, args ...uintptr) result {
	word, float, _ := purego.SyscallN(fn, s.args[:copy(s.args[:], args)]...)
	return result{word, uint64(float)}
}

func call(fn uintptr, args []uintptr) result {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	return s.call(fn, args...)
}

func call6(f *frame6) uint32   { return uint32(call(f.fn, f.args[:]).word) }
func call16(f *frame16) uint32 { return uint32(call(f.fn, f.args[:]).word) }

func callWide(f *wideFrame, use floatUse) uint32 {
	var r result
	if use != noFloats && !windowsABI {
		r = callWithFloats(f, use)
	} else {
		r = call(f.fn, f.words[:integerRegisters()+f.stacked])
	}
	if f.out != nil {
		*f.out = r
	}
	return uint32(r.word)
}

// flatFuncs holds what [bindFlat] made for each function that has been called with floats.
var flatFuncs sync.Map

// callWithFloats goes through reflection, because on Linux SyscallN cannot set float registers.
func callWithFloats(f *wideFrame, use floatUse) result {
	type key struct {
		fn  uintptr
		use floatUse
	}
	flat, ok := flatFuncs.Load(key{f.fn, use})
	if !ok {
		resultType := reflect.TypeFor[uintptr]()
		if use == floatResult {
			resultType = reflect.TypeFor[float64]()
		}
		flat, _ = flatFuncs.LoadOrStore(key{f.fn, use}, bindFlat(f.fn, 0, resultType))
	}
	out := flat.(reflect.Value).Call(f.flatArgs(0))[0]
	if use == floatResult {
		return result{float: math.Float64bits(out.Float())}
	}
	return result{word: uintptr(out.Uint())}
}

func callIn(f *scopedFrame) uint32 {
	return inScope(&f.scope, f.ctx, func() uint32 { return call16(&f.call) })
}

func callWideIn(scope *Scope, ctx uintptr, f *wideFrame, use floatUse) uint32 {
	return inScope(scope, ctx, func() uint32 { return callWide(f, use) })
}

// inScope runs body on one thread, with ctx current.
func inScope(scope *Scope, ctx uintptr, body func() uint32) uint32 {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if status := uint32(s.call(scope.Push, ctx).word); status != 0 {
		return status
	}
	defer s.call(scope.Pop, uintptr(unsafe.Pointer(&s.popped)))
	if scope.Exchange != 0 {
		s.mode = RelaxedMode
		s.call(scope.Exchange, uintptr(unsafe.Pointer(&s.mode)))
		defer s.call(scope.Exchange, uintptr(unsafe.Pointer(&s.mode)))
	}
	return body()
}
