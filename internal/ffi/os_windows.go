//go:build !nocuda && amd64

package ffi

import (
	"path/filepath"
	"reflect"

	"golang.org/x/sys/windows"
)

// Open loads a library and returns its handle. A name with no directory is looked for in System32
// only. A library's dependencies come from its own directory and System32.
func Open(name string) (uintptr, error) {
	flags := uintptr(windows.LOAD_LIBRARY_SEARCH_SYSTEM32)
	if filepath.IsAbs(name) {
		flags |= windows.LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR
	}
	h, err := windows.LoadLibraryEx(filepath.Clean(name), 0, flags)
	return uintptr(h), err
}

// Loaded returns a new reference to a library that is already in the process, or 0.
func Loaded(name string) uintptr {
	p, err := windows.UTF16PtrFromString(name)
	var h windows.Handle
	if err != nil || windows.GetModuleHandleEx(0, p, &h) != nil {
		return 0
	}
	return uintptr(h)
}

// Lookup returns the address of a library's symbol, or 0.
func Lookup(handle uintptr, name string) uintptr {
	addr, _ := windows.GetProcAddress(windows.Handle(handle), name)
	return addr
}

// Path returns the file that a library was loaded from, or "" if the system does not say.
func Path(handle uintptr) string {
	buf := make([]uint16, windows.MAX_LONG_PATH)
	n, err := windows.GetModuleFileName(windows.Handle(handle), &buf[0], uint32(len(buf)))
	if err != nil {
		return ""
	}
	return windows.UTF16ToString(buf[:n])
}

// Close drops the reference that [Open] or [Loaded] gave.
func Close(handle uintptr) {
	_ = windows.FreeLibrary(windows.Handle(handle)) // fails only for a handle that is not open
}

// adaptCallback gives fn the one word-sized result that the runtime demands on Windows.
func adaptCallback(fn any) any {
	f, word := reflect.ValueOf(fn), reflect.TypeFor[uintptr]()
	t := f.Type()
	if t.NumOut() == 1 && t.Out(0).Size() == word.Size() {
		return fn
	}
	in := make([]reflect.Type, t.NumIn())
	for i := range in {
		in[i] = t.In(i)
	}
	return reflect.MakeFunc(reflect.FuncOf(in, []reflect.Type{word}, false), func(args []reflect.Value) []reflect.Value {
		if out := f.Call(args); len(out) == 1 {
			return []reflect.Value{out[0].Convert(word)}
		}
		return []reflect.Value{reflect.Zero(word)}
	}).Interface()
}
