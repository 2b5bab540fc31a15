//go:build !nocuda && ((noasm && linux && !android && (amd64 || arm64)) || (windows && amd64))

package ffi

import (
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// scratch is the heap memory of one call: SyscallN lets its argument slice escape.
type scratch struct {
	args   [MaxArgs]uintptr
	popped uintptr
	mode   uint32
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

func (s *scratch) call(fn uintptr, args ...uintptr) uint32 {
	r, _, _ := purego.SyscallN(fn, s.args[:copy(s.args[:], args)]...)
	return uint32(r)
}

func call(fn uintptr, args []uintptr) uint32 {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	return s.call(fn, args...)
}

func call6(f *frame6) uint32   { return call(f.fn, f.args[:]) }
func call16(f *frame16) uint32 { return call(f.fn, f.args[:]) }

func callIn(f *scopedFrame) uint32 {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if status := s.call(f.scope.Push, f.ctx); status != 0 {
		return status
	}
	defer s.call(f.scope.Pop, uintptr(unsafe.Pointer(&s.popped)))
	if f.scope.Exchange != 0 {
		s.mode = RelaxedMode
		s.call(f.scope.Exchange, uintptr(unsafe.Pointer(&s.mode)))
		defer s.call(f.scope.Exchange, uintptr(unsafe.Pointer(&s.mode)))
	}
	return s.call(f.call.fn, f.call.args[:]...)
}
