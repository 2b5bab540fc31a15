// Package capi is what the generated bindings need at run time: finding a
// function, reporting one that cannot be called, and naming statuses.
package capi

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/loader"
	"github.com/purecuda/purecuda/internal/version"
)

// A Func is a C function, looked up on first use. It holds no pointer to its
// library, so a variable of this type needs no initialisation at start-up and
// the linker drops the unused ones.
type Func struct {
	Name  string
	Since int // the first version of the library that has it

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
		return 0, report(f, noLibrary, fmt.Errorf("%s: %w", f.Name, err))
	}

	var addr uintptr
	if major := version.Major(info.Version); f.LastMajor == 0 || version.Major(f.Since) <= major && major <= f.LastMajor {
		addr = ffi.Lookup(info.Handle, f.Name)
	}
	if addr == 0 {
		return 0, report(f, noFunction, f.whyMissing(lib.Library, info))
	}
	f.addr.Store(addr)
	return addr, 0
}

// whyMissing explains why a library that loaded does not offer f.
func (f *Func) whyMissing(entry *catalog.Library, lib *loader.Info) error {
	product := entry.Product
	have, since := product+" "+lib.Release, product+" "+version.String(f.Since)
	if !entry.StatesCUDARelease() {
		have = entry.Title + " " + lib.Release
	}
	switch {
	case f.LastMajor != 0 && version.Major(lib.Version) > f.LastMajor:
		return unsupported(fmt.Sprintf("this form of %s ended with %s %d, and %s is %s", f.Name, product, f.LastMajor, lib.Path, have))
	case lib.Version < f.Since:
		return unsupported(fmt.Sprintf("%s needs %s, and %s is %s", f.Name, since, lib.Path, have))
	}
	return unsupported(fmt.Sprintf("%s came with %s, but %s (%s) does not export it", f.Name, since, lib.Path, have))
}

// unsupported is an error that matches [errors.ErrUnsupported].
type unsupported string

func (e unsupported) Error() string      { return string(e) }
func (unsupported) Is(target error) bool { return target == errors.ErrUnsupported }

// Bound is a function that returns a struct, which only [ffi.Bind] can call. It
// is bound on first use.
type Bound[F any] struct {
	once sync.Once
	fn   F
}

// Get returns the function at addr, which must be the same in every call.
func (b *Bound[F]) Get(addr uintptr) F {
	b.once.Do(func() {
		if err := ffi.Bind(&b.fn, addr); err != nil {
			panic(err) // the generator wrote F, and the tests call every such function
		}
	})
	return b.fn
}
