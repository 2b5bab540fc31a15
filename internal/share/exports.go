package share

import (
	"sync"

	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/gate"
)

// Exports lists what this process has given legacy handles to. The driver
// refuses to open a process's own handles, so they are opened from here, by
// counting references. The zero Exports is empty.
type Exports[V any] struct {
	mu   sync.Mutex
	live map[exportKey]*export[V]
}

type exportKey struct {
	table calls.Table
	raw   calls.IPCHandle
}

type export[V any] struct {
	value V
	refs  int
	drop  func() error
}

// Add lists value under its handle, and returns the function that drops the
// first reference. Dropping the last calls release.
func (x *Exports[V]) Add(t calls.Table, raw calls.IPCHandle, value V, release func() error) (drop func() error) {
	key, e := exportKey{gate.Unwrap(t), raw}, &export[V]{value: value, refs: 1}
	e.drop = func() error {
		x.mu.Lock()
		e.refs--
		last := e.refs == 0
		if last {
			delete(x.live, key)
		}
		x.mu.Unlock()
		if !last {
			return nil
		}
		return release() // unlocked, since it may wait for every kernel
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.live == nil {
		x.live = map[exportKey]*export[V]{}
	}
	x.live[key] = e
	return e.drop
}

// Open takes a reference, which the caller drops once. If the handle is not
// listed, drop is nil.
func (x *Exports[V]) Open(t calls.Table, raw calls.IPCHandle) (value V, drop func() error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	e := x.live[exportKey{gate.Unwrap(t), raw}]
	if e == nil {
		return value, nil
	}
	e.refs++
	return e.value, e.drop
}
