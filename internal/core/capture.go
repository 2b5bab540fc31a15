package core

import (
	"cmp"
	"errors"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// capture collects the objects that captured work uses. Its stream's queue lock
// guards it.
type capture struct {
	ended bool
	seen  map[*Object]bool
	uses  []*Object
}

// add adds o, and reports whether it was not there before.
func (c *capture) add(o *Object) bool {
	if c.seen[o] {
		return false
	}
	c.seen[o] = true
	c.uses = append(c.uses, o)
	return true
}

// Capture records the work that fn queues on a private stream. On success it calls
// handOver, between Enter and Leave, with the instantiated graph and the objects
// that the graph uses. The receiver must later pass those to [DropGraphRefs].
func (d *Device) Capture(op string, fn func(*Stream) error, handOver func(cu.GraphExec, []*Object)) (err error) {
	s := &Stream{capture: &capture{seen: map[*Object]bool{}}}
	err = d.Call(op, func(t calls.Table, c cu.Context) error {
		if s.handle, err = d.createStream(0); err != nil {
			return err
		}
		if err := t.StreamBeginCapture(c, s.handle); err != nil {
			return errors.Join(err, t.StreamDestroy(c, s.handle))
		}
		d.addStream(s)
		return nil
	})
	if err != nil {
		return err
	}
	handedOver := false
	defer func() { // also after a panic
		closeErr := s.close()
		if !handedOver {
			err = cmp.Or(err, cudaerr.Wrap(op, errors.Join(closeErr, DropGraphRefs(s.capture.uses))))
		}
	}()

	if err := fn(s); err != nil {
		return err
	}
	return d.Call(op, func(t calls.Table, c cu.Context) error {
		var graph cu.Graph
		err := s.whileOpen(func(t calls.Table) (err error) {
			graph, err = t.StreamEndCapture(c, s.handle)
			s.capture.ended = err == nil
			return err
		})
		if err != nil {
			return err
		}
		closeErr := s.close()
		exec, err := RetryOutOfMemory(d, func() (cu.GraphExec, error) { return t.GraphInstantiate(c, graph) })
		cleanupErr := errors.Join(closeErr, t.GraphDestroy(c, graph))
		switch {
		case err != nil:
			return err
		case cleanupErr != nil:
			return errors.Join(cleanupErr, t.GraphExecDestroy(c, exec))
		}
		handOver(exec, s.capture.uses)
		handedOver = true
		return nil
	})
}

// abandonCapture ends a capture that nobody will replay. The queue lock is held.
func (s *Stream) abandonCapture(t calls.Table) error {
	defer s.finish()
	if s.capture.ended {
		return nil
	}
	c := s.dev.primary.handle
	graph, err := t.StreamEndCapture(c, s.handle)
	if err != nil {
		return nil // an invalidated capture ends with an error and no graph
	}
	return t.GraphDestroy(c, graph)
}

// DropGraphRefs tells objects that a graph no longer needs them. Those that have
// been closed are released, unless something else still holds them.
func DropGraphRefs(uses []*Object) error {
	var errs []error
	for _, o := range uses {
		errs = append(errs, o.dropGraphRef())
	}
	return errors.Join(errs...)
}
