// Package loader finds and loads CUDA's shared libraries on first use.
//
// A [Library] is loaded from the first of these that works:
//
//  1. the file that its environment variable names, and then no other;
//  2. a copy that is already in the process;
//  3. the places listed in places.go, in order.
//
// Files are opened only by absolute path. The system's own search is never used, because it can
// lead to the working directory and cannot move on from a stub.
//
// A loaded library stays for the life of the process. Loading does not initialise CUDA.
package loader

import (
	"sync"
	"sync/atomic"
	"time"
)

// retryInterval is how long a failure is repeated before the search runs again.
const retryInterval = time.Second

// A Library is a shared library that is loaded on first use. It is safe for concurrent use.
type Library struct {
	spec Spec
	kind kind

	info atomic.Pointer[Info]

	mu   sync.Mutex
	host *host // nil for this machine
	last failure
}

// A failure is a search that found nothing, with what made it fresh.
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
	// Version is 1000*major + 10*minor. Of a library from [New] only the CUDA major is known, and
	// only when it was found by its file name; otherwise Version is 0.
	Version int
	// Handle is the system's handle, for dlsym or GetProcAddress. It is never closed.
	Handle uintptr
	// Skipped lists the files that were found first and refused, such as a stub.
	Skipped []Attempt
}

// Name returns the library's name, such as "cuda" or "cudart".
func (l *Library) Name() string { return l.spec.Name }

// Load returns the library, loading it if need be. An error is a [*LoadError].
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
	override := l.host.env(l.spec.Env)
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
