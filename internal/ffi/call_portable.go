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
	args [MaxArgs]uintptr
	word [1]uintptr // the argument of push, and then of pop
	ctx  uintptr    // pop writes here
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

func call(f *frame) uint32 {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	if f.scope.Push != 0 {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		s.word[0] = f.ctx
		if status := syscallN(f.scope.Push, s.word[:]); status != 0 {
			return status
		}
		s.word[0] = uintptr(unsafe.Pointer(&s.ctx))
		defer syscallN(f.scope.Pop, s.word[:])
	}
	s.args = f.args
	return syscallN(f.fn, s.args[:])
}

func syscallN(fn uintptr, args []uintptr) uint32 {
	r, _, _ := purego.SyscallN(fn, args...)
	return uint32(r)
}
