//go:build !cgo && !nocuda && !go1.27 && linux && !android && (amd64 || arm64)

package startup

import "unsafe"

// isCgo tells the runtime that the process has a libc. purego sets it.
//
//go:linkname isCgo runtime.iscgo
var isCgo bool

// These are the pointers through which the runtime of Go 1.25 and 1.26 calls libc when they are not nil.
// Today's purego sets about half of them. The others are here in case a user's newer purego does.
//
//go:linkname cgoInit _cgo_init
//go:linkname cgoThreadStart _cgo_thread_start
//go:linkname cgoNotifyInitDone _cgo_notify_runtime_init_done
//go:linkname cgoPthreadKeyCreated _cgo_pthread_key_created
//go:linkname cgoBindM _cgo_bindm
//go:linkname cgoGetStackBound _cgo_getstackbound
//go:linkname cgoCallers _cgo_callers
//go:linkname cgoYield _cgo_yield
//go:linkname cgoMmap _cgo_mmap
//go:linkname cgoMunmap _cgo_munmap
//go:linkname cgoSigaction _cgo_sigaction
//go:linkname cgoSetenv runtime._cgo_setenv
//go:linkname cgoUnsetenv runtime._cgo_unsetenv
//go:linkname setCrosscall2 runtime.set_crosscall2
var (
	cgoInit              unsafe.Pointer
	cgoThreadStart       unsafe.Pointer
	cgoNotifyInitDone    unsafe.Pointer
	cgoPthreadKeyCreated unsafe.Pointer
	cgoBindM             unsafe.Pointer
	cgoGetStackBound     unsafe.Pointer
	cgoCallers           unsafe.Pointer
	cgoYield             unsafe.Pointer
	cgoMmap              unsafe.Pointer
	cgoMunmap            unsafe.Pointer
	cgoSigaction         unsafe.Pointer
	cgoSetenv            unsafe.Pointer
	cgoUnsetenv          unsafe.Pointer
	setCrosscall2        unsafe.Pointer
)

// Package syscall changes a process's identity through these, so that libc's threads change too.
//
//go:linkname libcSetuid syscall.cgo_libc_setuid
//go:linkname libcSeteuid syscall.cgo_libc_seteuid
//go:linkname libcSetreuid syscall.cgo_libc_setreuid
//go:linkname libcSetresuid syscall.cgo_libc_setresuid
//go:linkname libcSetgid syscall.cgo_libc_setgid
//go:linkname libcSetegid syscall.cgo_libc_setegid
//go:linkname libcSetregid syscall.cgo_libc_setregid
//go:linkname libcSetresgid syscall.cgo_libc_setresgid
//go:linkname libcSetgroups syscall.cgo_libc_setgroups
var (
	libcSetuid    unsafe.Pointer
	libcSeteuid   unsafe.Pointer
	libcSetreuid  unsafe.Pointer
	libcSetresuid unsafe.Pointer
	libcSetgid    unsafe.Pointer
	libcSetegid   unsafe.Pointer
	libcSetregid  unsafe.Pointer
	libcSetresgid unsafe.Pointer
	libcSetgroups unsafe.Pointer
)

// clearCgoHooks leaves the runtime as it is in a program that does not link purego.
func clearCgoHooks() {
	isCgo = false
	cgoInit, cgoThreadStart, cgoNotifyInitDone, cgoPthreadKeyCreated, cgoBindM = nil, nil, nil, nil, nil
	cgoGetStackBound, cgoCallers, cgoYield, cgoMmap, cgoMunmap, cgoSigaction = nil, nil, nil, nil, nil, nil
	cgoSetenv, cgoUnsetenv, setCrosscall2 = nil, nil, nil
	libcSetuid, libcSeteuid, libcSetreuid, libcSetresuid = nil, nil, nil, nil
	libcSetgid, libcSetegid, libcSetregid, libcSetresgid, libcSetgroups = nil, nil, nil, nil, nil
}
