// Package loader finds and loads CUDA's shared libraries on first use.
package loader

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/purecuda/purecuda/internal/ffi"
)

// ErrUnavailable is matched by every failure to load a library.
var ErrUnavailable = errors.New("CUDA is unavailable")

// The libraries that this module binds.
var (
	Driver  = &Library{env: "PURECUDA_LIBCUDA", file: "libcuda.so.1", version: "cuDriverGetVersion"}
	Runtime = &Library{env: "PURECUDA_LIBCUDART", file: "libcudart.so.13", version: "cudaRuntimeGetVersion"}
	NVRTC   = &Library{env: "PURECUDA_LIBNVRTC", file: "libnvrtc.so.13"}
)

// A Library is loaded on first use.
type Library struct {
	env, file, version string
	mu                 sync.Mutex
	info               atomic.Pointer[Info]
}

// Info describes a loaded library.
type Info struct {
	Path, Via string
	Version   int
	Handle    uintptr
}

// Load loads the library if it is not loaded yet.
func (l *Library) Load() (*Info, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if info := l.info.Load(); info != nil {
		return info, nil
	}
	file := l.file
	if v := os.Getenv(l.env); v != "" {
		file = v
	}
	h, err := ffi.Open(file)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	var v int32
	if fn := ffi.Lookup(h, l.version); fn != 0 {
		ffi.Call(fn, uintptr(unsafe.Pointer(&v)))
	}
	l.info.Store(&Info{Path: ffi.Path(h), Version: int(v), Handle: h})
	return l.info.Load(), nil
}

// A Symbol is a function of a library, looked up on first use.
type Symbol struct {
	Library *Library
	Name    string
	addr    atomic.Uintptr
}

// Addr returns the function's address, or 0 if the library cannot be loaded or lacks it.
func (s *Symbol) Addr() uintptr {
	if addr := s.addr.Load(); addr != 0 {
		return addr
	}
	return s.resolve()
}

func (s *Symbol) resolve() uintptr {
	info, err := s.Library.Load()
	if err != nil {
		return 0
	}
	s.addr.Store(ffi.Lookup(info.Handle, s.Name))
	return s.addr.Load()
}
