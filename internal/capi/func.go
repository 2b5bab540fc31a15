// Package capi is what the generated bindings need at run time: finding a
// function, reporting one that cannot be called, and passing the arguments that
// do not fit a register.
package capi

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/loader"
	"github.com/purecuda/purecuda/internal/version"
)

// A Func is a C function, looked up on first use. It holds no pointer to its
// library, so a variable of this type needs no initialisation at start-up and
// the linker drops the unused ones.
type Func struct {
	Name  string
	Since int // the first release that has it, as 1000*major + 10*minor

	// LastMajor is set if the symbol may mean something else in another major
	// version. Only those from Since's to LastMajor are then called.
	LastMajor int

	addr atomic.Uintptr
}

// Addr returns the function's address, or 0 and the status that says why there
// is none. A failure is not remembered.
func (f *Func) Addr(lib *loader.Library) (uintptr, int32) {
	if addr := f.addr.Load(); addr != 0 {
		return addr, 0
	}
	return f.resolve(lib)
}

func (f *Func) resolve(lib *loader.Library) (uintptr, int32) {
	info, err := lib.Load()
	if err != nil {
		return 0, report(f, unloaded, fmt.Errorf("%s: %w", f.Name, err))
	}

	var addr uintptr
	if major := version.Major(info.Version); f.LastMajor == 0 || version.Major(f.Since) <= major && major <= f.LastMajor {
		addr = ffi.Lookup(info.Handle, f.Name)
	}
	if addr == 0 {
		return 0, report(f, absent, f.absence(info))
	}
	f.addr.Store(addr)
	return addr, 0
}

// absence explains why a library that loaded does not offer f.
func (f *Func) absence(lib *loader.Info) error {
	have := version.String(lib.Version)
	switch {
	case f.LastMajor != 0 && version.Major(lib.Version) > f.LastMajor:
		return unsupported(fmt.Sprintf("this form of %s ended with CUDA %d, and %s is CUDA %s", f.Name, f.LastMajor, lib.Path, have))
	case lib.Version < f.Since:
		return unsupported(fmt.Sprintf("%s needs CUDA %s, and %s is CUDA %s", f.Name, version.String(f.Since), lib.Path, have))
	}
	return unsupported(fmt.Sprintf("%s came with CUDA %s, but %s (CUDA %s) does not export it", f.Name, version.String(f.Since), lib.Path, have))
}

// unsupported is an error that matches [errors.ErrUnsupported].
type unsupported string

func (e unsupported) Error() string      { return string(e) }
func (unsupported) Is(target error) bool { return target == errors.ErrUnsupported }
