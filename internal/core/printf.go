package core

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// The driver writes out what kernels have printed when a thread synchronises, and
// never when it polls, as waits here do. So a wait that has ended synchronises with
// an event that is done. That never blocks, but takes half a microsecond, and so is
// left out until a module that may print has been loaded.

// printfFlusher is a context's part in this.
type printfFlusher struct {
	creating sync.Mutex
	idle     atomic.Pointer[cu.Event] // never recorded, so always done; nil if nothing prints
}

func (f *printfFlusher) needed() bool    { return f.idle.Load() != nil }
func (f *printfFlusher) event() cu.Event { return *f.idle.Load() }

// ExpectPrintf makes waits write out kernels' output from now on, if the kernels of
// a module's image may have any. The caller is between Enter and Leave.
func (d *Device) ExpectPrintf(image []byte) error {
	f := &d.primary.printf
	if f.needed() || !mayPrint(image) {
		return nil
	}
	f.creating.Lock()
	defer f.creating.Unlock()
	if f.needed() {
		return nil
	}
	t, c := d.Calls()
	event, err := RetryOutOfMemory(d, func() (cu.Event, error) { return t.EventCreate(c, calls.EventDisableTiming) })
	if err != nil {
		return err
	}
	d.ContextOwner().OnClose(Suppliers, func() error { return t.EventDestroy(c, event) })
	f.idle.Store(&event)
	return nil
}

// mayPrint looks for the function behind printf, which PTX and cubins name. A
// fatbin may be compressed, so it always counts.
func mayPrint(image []byte) bool {
	const fatbinMagic = "\x50\xed\x55\xba"
	return bytes.HasPrefix(image, []byte(fatbinMagic)) || bytes.Contains(image, []byte("vprintf"))
}

// flushPrintf writes out what kernels have printed. The event is done.
func (p *primaryContext) flushPrintf(done cu.Event) {
	_ = p.noteError("wait", p.table.EventSynchronize(p.handle, done)) // only a fault matters, and waits check for one
}
