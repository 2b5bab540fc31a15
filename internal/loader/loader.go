// Package loader finds and loads CUDA's shared libraries on first use.
//
// A [Library] is loaded from the first of these that works:
//
//  1. the file that its environment variable names, and then no other;
//  2. a copy that is already in the process;
//  3. the places that package catalog lists for it, in order.
//
// Files are opened only by absolute path. The system's own search is never used, because it can
// lead to the working directory and stops at the first file, even if that is a stub.
//
// A loaded library stays for the life of the process. Loading does not initialise CUDA.
package loader

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/internal/catalog"
)

// retryInterval is how long a failure is remembered before the search runs again.
const retryInterval = time.Second

// A Library is a shared library that is loaded on first use. It is safe for concurrent use.
type Library struct {
	*catalog.Library

	info atomic.Pointer[Info]

	mu   sync.Mutex
	host *host // nil for this machine
	last failure
}

// A failure is the latest search that found nothing. Its time and override decide when to search again.
type failure struct {
	err      error
	at       time.Time
	override string
}

// Info describes a loaded library. It must not be changed.
type Info struct {
	// Path is the file, with symbolic links resolved.
	Path string
	// Via says how it was found: an environment variable, "already loaded", "WSL" and so on.
	Via string
	// Version is a release of the library's Product, in the form of package version. For a library
	// with no probe it is the CUDA major that its file name implies, or 0.
	Version int
	// Release is the version as the library states it, such as "12.4" or "2.28.3", or "" without a probe.
	Release string
	// Handle is the system's handle, for dlsym or GetProcAddress. It is never closed.
	Handle uintptr
	// Skipped lists the files that were found first and refused, such as a stub.
	Skipped []Attempt
}

// Load returns the library, loading it on the first call. An error is a [*LoadError].
//
// A failure is not final: the search runs again after a second, or at once if the library's
// environment variable has changed.
func (l *Library) Load() (*Info, error) {
	if info := l.info.Load(); info != nil {
		return info, nil
	}
	return l.load()
}

func (l *Library) load() (*Info, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if info := l.info.Load(); info != nil {
		return info, nil
	}
	if l.host == nil {
		l.host = thisHost()
	}
	override := l.host.env(l.Env)
	if l.last.err != nil && l.last.override == override && time.Since(l.last.at) < retryInterval {
		return nil, l.last.err
	}
	info, err := l.search(override)
	if err != nil {
		l.last = failure{err, time.Now(), override}
		return nil, err
	}
	l.info.Store(info)
	return info, nil
}
