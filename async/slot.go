package async

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Slot is one request's share of a [StreamSet], from Acquire until Release. It is safe
// to use from any goroutine.
type Slot struct {
	set      *StreamSet
	index    int
	released atomic.Bool
}

var (
	errNoSlot   = cudaerr.Invalid("the slot is nil or did not come from Acquire")
	errReleased = fmt.Errorf("the slot has been released, and so is %w", cudaerr.ErrClosed)
)

// Index returns a number below the set's Slots that no other acquired slot has, or -1
// for a slot that did not come from Acquire. Use it to keep buffers for each slot: the
// previous holder's work on them has finished by the time the slot is acquired.
func (s *Slot) Index() int {
	if s == nil || s.set == nil {
		return -1
	}
	return s.index
}

func (s *Slot) check(op string) error {
	switch {
	case s == nil || s.set == nil:
		return cudaerr.Wrap(op, errNoSlot)
	case s.released.Load():
		return cudaerr.Wrap(op, errReleased)
	}
	return s.set.check(op)
}

func (s *Slot) streams() []*core.Stream { return s.set.streams[s.index%len(s.set.streams)] }

func (s *Slot) stream(op, component string) (*core.Stream, error) {
	if err := s.check(op); err != nil {
		return nil, err
	}
	i := slices.Index(s.set.components, component)
	if i < 0 {
		return nil, cudaerr.Wrap(op, cudaerr.Invalid("no component %q among %q", component, s.set.components))
	}
	streams := s.streams()
	return streams[i%len(streams)], nil
}

// Stream returns a component's stream, to be used until the slot is released.
// The set closes it.
func (s *Slot) Stream(component string) (*driver.Stream, error) {
	stream, err := s.stream("find stream", component)
	return bridge.PublicStream(stream), err
}

// Copier returns a component's stream, or [Blocking] of it if the set is so configured.
func (s *Slot) Copier(component string) (Copier, error) {
	stream, err := s.stream("find copier", component)
	switch {
	case err != nil:
		return nil, err
	case s.set.blocking:
		return Blocking(bridge.PublicStream(stream)), nil
	}
	return bridge.PublicStream(stream), nil
}

// Order makes later work of the component named by then wait for what the component
// named by first has queued so far. It does not block the host, and costs nothing if the
// two share a stream.
func (s *Slot) Order(first, then string) error {
	const op = "order components"
	from, fromErr := s.stream(op, first)
	to, toErr := s.stream(op, then)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	return to.After(op, from.Tail())
}

// Wait is [driver.Stream.Wait] for all of the slot's streams.
func (s *Slot) Wait(ctx context.Context) error {
	const op = "wait for slot"
	if err := s.check(op); err != nil {
		return err
	}
	for _, stream := range s.streams() {
		if err := stream.Wait(ctx, op); err != nil {
			return err
		}
	}
	return nil
}

// Release gives the slot back, and does not wait. The slot can be acquired again once
// its streams have finished the work now on them, so a cancelled request can release it
// and return. Further calls do nothing.
func (s *Slot) Release() {
	if s == nil || s.set == nil || s.released.Swap(true) {
		return
	}
	s.set.freeWhenDone(s.index, mapSlice(s.streams(), func(stream *core.Stream) core.Mark {
		if m, err := stream.Checkpoint("release slot"); err == nil {
			return m
		}
		return stream.Tail() // waiting for this mark reports the error, if it persists
	}))
}
