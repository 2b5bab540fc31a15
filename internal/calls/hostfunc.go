package calls

import (
	"sync"
	"sync/atomic"
)

// HostFunc names a Go function that a stream can call. Only the number crosses
// into the driver, so one C callback serves any number of functions.
type HostFunc uintptr

var (
	hostFuncs    sync.Map // HostFunc to func()
	lastHostFunc atomic.Uintptr
)

// NewHostFunc registers fn until Delete is called.
func NewHostFunc(fn func()) HostFunc {
	f := HostFunc(lastHostFunc.Add(1))
	hostFuncs.Store(f, fn)
	return f
}

// Run calls the function, unless it has been deleted.
func (f HostFunc) Run() {
	if fn, ok := hostFuncs.Load(f); ok {
		fn.(func())()
	}
}

// Delete forgets the function.
func (f HostFunc) Delete() { hostFuncs.Delete(f) }
