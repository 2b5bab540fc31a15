//go:build !nocuda && !android && (amd64 || arm64)

package ffi

import (
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/purecuda/purecuda/internal/startup"
)

// From glibc's dlfcn.h.
const (
	rtldNoLoad    = 4
	rtldDILinkMap = 2
)

// linkMap is the start of glibc's struct link_map.
type linkMap struct {
	_    uintptr
	name *byte
}

// Open loads a library and returns its handle. A name with no directory is left to the system's
// search. The library's symbols stay out of the global namespace.
//
// In a static program that started without glibc, any call into C is a fatal error. There Open fails,
// and [Loaded] and [Lookup] find nothing, so nobody gets a function to call.
func Open(name string) (uintptr, error) {
	if err := startup.Err(); err != nil {
		return 0, err
	}
	// dlerror answers only on the thread that failed.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

// Loaded returns a new reference to a library that is already in the process, or 0.
func Loaded(name string) uintptr {
	if startup.Err() != nil {
		return 0
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	h, _ := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL|rtldNoLoad)
	return h
}

// Lookup returns the address of a library's symbol, or 0.
func Lookup(handle uintptr, name string) uintptr {
	if startup.Err() != nil {
		return 0
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	addr, _ := purego.Dlsym(handle, name)
	return addr
}

// Path returns the file that a library was loaded from, or "" if the system does not say.
func Path(handle uintptr) string {
	dlinfo := Lookup(purego.RTLD_DEFAULT, "dlinfo")
	var m *linkMap
	if dlinfo == 0 || Call6(dlinfo, handle, rtldDILinkMap, uintptr(unsafe.Pointer(&m)), 0, 0, 0) != 0 {
		return ""
	}
	return GoString(m.name)
}

// Close drops the reference that [Open] or [Loaded] gave.
func Close(handle uintptr) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = purego.Dlclose(handle) // fails only for a handle that is not open
}

func adaptCallback(fn any) any { return fn }
