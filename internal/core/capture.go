package core

import (
	"errors"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// capture is the objects that captured work uses. The queue lock guards it.
type capture struct {
	ended bool
	seen  map[*Object]bool
	uses  []*Object
}

// keep notes o and reports whether it is new.
func (c *capture) keep(o *Object) bool {
	if c.seen[o] {
		return false
	}
	c.seen[o] = true
	c.uses = append(c.uses, o)
	return true
}

// Capture records the work that fn queues on a private stream. On success it
// calls adopt, between Enter and Leave, with the instantiated graph and the
// objects that it uses, which are adopt's to unpin.
func (d *Device) Capture(op string, fn func(*Stream) error, adopt func(cu.GraphExec, []*Object)) (err error) {
	s := &Stream{capture: &capture{seen: map[*Object]bool{}}}
	err = d.Call(op, func(t calls.Table, c cu.Context) error {
		if s.handle, err = t.StreamCreate(c, 0); err != nil {
			return err
		}
		if err := t.StreamBeginCapture(c, s.handle); err != nil {
			return errors.Join(err, t.StreamDestroy(c, s.handle))
		}
		d.adopt(s)
		return nil
	})
	if err != nil {
		return err
	}
	adopted := false
	defer func() { // also after a panic
		closeErr := s.close()
		if !adopted {
			err = first(err, Wrap(op, errors.Join(closeErr, UnpinAll(s.capture.uses))))
		}
	}()

	if err := fn(s); err != nil {
		return err
	}
	return d.Call(op, func(t calls.Table, c cu.Context) error {
		var graph cu.Graph
		err := s.whileOpen(func() (err error) {
			graph, err = t.StreamEndCapture(c, s.handle)
			s.capture.ended = err == nil
			return err
		})
		if err != nil {
			return err
		}
		closeErr := s.close()
		exec, err := t.GraphInstantiate(c, graph)
		tidyErr := errors.Join(closeErr, t.GraphDestroy(c, graph))
		switch {
		case err != nil:
			return err
		case tidyErr != nil:
			return errors.Join(tidyErr, t.GraphExecDestroy(c, exec))
		}
		adopt(exec, s.capture.uses)
		adopted = true
		return nil
	})
}

// abandonCapture ends a capture that nobody will replay. The queue lock is held.
func (s *Stream) abandonCapture() error {
	defer s.finish()
	if s.capture.ended {
		return nil
	}
	t, c := s.dev.Calls()
	graph, err := t.StreamEndCapture(c, s.handle)
	if err != nil {
		return nil // an invalidated capture ends with an error and no graph
	}
	return t.GraphDestroy(c, graph)
}

// UnpinAll ends a graph's claim on its objects.
func UnpinAll(uses []*Object) error {
	var errs []error
	for _, o := range uses {
		errs = append(errs, o.Unpin())
	}
	return errors.Join(errs...)
}
