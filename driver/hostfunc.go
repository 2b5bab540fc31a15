package driver

import (
	"fmt"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/isolate"
)

// LaunchFunc queues a call of fn on the host. Later work on the stream waits
// until it returns.
//
// The driver runs all such functions one at a time, so fn should be brief. It must not
// call CUDA, not even to close something: that can deadlock. If it panics or calls
// runtime.Goexit, the stream's next Wait returns that as an error. After a fault it may
// never run, so learn of completion from [Stream.Wait], which is also quicker.
func (s *Stream) LaunchFunc(fn func()) error {
	const op = "launch host function"
	if fn == nil {
		return cudaerr.Wrap(op, errNilFunc)
	}
	if err := s.checkNoForeignCapture(op); err != nil {
		return err
	}
	h := &hostFunc{fn: fn, stream: s.core()}
	h.id = calls.NewHostFunc(h.run)
	if err := h.object.Track(s.core().Device(), core.HostFunc, h, core.Mark{}); err != nil {
		h.id.Delete()
		return cudaerr.Wrap(op, err)
	}
	err := s.core().Enqueue(op, func(t calls.Table, c cu.Context, stream cu.Stream) error {
		if err := t.LaunchHostFunc(c, stream, h.id); err != nil {
			return err
		}
		_ = s.core().Flush(t, c) // the function is queued, and the next wait reports a fault
		return nil
	}, &h.object)
	if err != nil || h.replayed() {
		_ = h.object.Close() // a graph keeps it for as long as it needs; nothing here can fail
	}
	return err
}

// hostFunc keeps a function registered until it can no longer be called.
type hostFunc struct {
	object core.Object
	id     calls.HostFunc
	fn     func()
	stream *core.Stream
}

func (h *hostFunc) replayed() bool { return h.stream.Capturing() }

// run is called on the driver's thread. Goexit there would end the process, so the
// function gets a goroutine of its own.
func (h *hostFunc) run() {
	if err := isolate.Call(func() error { h.fn(); return nil }); err != nil {
		h.object.Fail(fmt.Errorf("a host function panicked or exited: %w", err))
	}
	if !h.replayed() {
		_ = h.object.Close() // only forgets the function
	}
}

func (h *hostFunc) Release(after core.Fence) error {
	defer h.id.Delete()
	if h.replayed() {
		return after.WaitUninterruptibly()
	}
	return nil
}
