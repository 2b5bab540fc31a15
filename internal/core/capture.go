package core

import (
	"cmp"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// capture is a graph that is being recorded from private streams.
type capture struct {
	dryRun *Stream // the one that it is of or belongs with, or nil; see NewDryRun

	offered atomic.Bool // an operation has been called on one of its streams

	// mu may be taken under the lock of a queue or of an object list.
	mu      sync.Mutex
	streams []*Stream // the first began the capture, and the others are branches
	ended   bool
	events  []cu.Event // that order the branches
	ops     []string
	uses    []*Object // each has one graph reference for every time that it is listed
	objects map[*Object]*capturedObject
	values  map[reflect.Type]any // see PerCapture
}

// capturingStream is one stream's part in a capture.
type capturingStream struct {
	*capture
	index int   // in capture.streams
	clock clock // guarded by capture.mu
}

// CapturedGraph is the result of a capture, which the caller closes.
type CapturedGraph struct {
	Object
	Handle cu.Graph

	// Uses is what the work uses. The objects stay alive, also after the
	// CapturedGraph is closed, until they are given to [DropGraphRefs].
	Uses []*Object

	Ops     []string // the operations that were queued, in order
	Exposed bool     // other code may have queued more
	Offered bool     // an operation was called, if only one of zero length that queued nothing
}

// Release implements [Owner].
func (g *CapturedGraph) Release(Fence) error {
	t, c := g.dev.Calls()
	return t.GraphDestroy(c, g.Handle)
}

// Capture records the work that fn queues on a private stream, and returns fn's
// error unchanged. dryRun is the stream that will run fn again, or nil.
func (d *Device) Capture(op string, dryRun *Stream, fn func(*Stream) error) (g *CapturedGraph, err error) {
	cp := &capture{dryRun: dryRun, objects: map[*Object]*capturedObject{}}
	var origin *Stream
	err = d.Call(op, func(t calls.Table, c cu.Context) error {
		handle, err := d.createStream(0)
		if err != nil {
			return err
		}
		if err := t.StreamBeginCapture(c, handle); err != nil {
			return errors.Join(err, t.StreamDestroy(c, handle))
		}
		origin = cp.addStream(d, &Stream{handle: handle})
		return nil
	})
	if err != nil {
		return nil, err
	}
	defer func() { // also after a panic
		closeErr := cp.closeStreams()
		if g != nil && closeErr != nil {
			g, closeErr = nil, errors.Join(closeErr, g.Close())
		}
		if g == nil {
			err = cmp.Or(err, cudaerr.Wrap(op, errors.Join(closeErr, DropGraphRefs(cp.uses))))
		}
	}()

	if err := fn(origin); err != nil {
		return nil, err
	}
	err = d.Call(op, func(t calls.Table, _ cu.Context) error {
		if err := cp.checkJoined(); err != nil {
			return err
		}
		cp.stop()
		handle, err := cp.end(t)
		if err != nil {
			return err
		}
		g = &CapturedGraph{Handle: handle, Uses: cp.uses, Ops: cp.ops, Exposed: origin.exposed.Load(), Offered: cp.offered.Load()}
		return g.Track(d, Graph, g, Mark{})
	})
	return g, err
}

// addStream makes s a stream of the capture and of d.
func (cp *capture) addStream(d *Device, s *Stream) *Stream {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	s.capture = &capturingStream{capture: cp, index: len(cp.streams)}
	s.capture.clock.set(s.capture.index, 1)
	cp.streams = append(cp.streams, d.addStream(s))
	return s
}

// stream returns the capture's stream with an index, or nil if there is none.
func (cp *capture) stream(index int) *Stream {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	if index >= len(cp.streams) {
		return nil
	}
	return cp.streams[index]
}

// stop returns once nothing is being queued on any of the streams, or ever will be.
// It must precede end: on a stream that has left the capture, work would really run.
func (cp *capture) stop() {
	for i := 0; cp.stream(i) != nil; i++ {
		s := cp.stream(i)
		s.closed.Store(true)
		_ = s.locked(func(calls.Table) error { return nil })
	}
}

// end ends the capture in the driver.
func (cp *capture) end(t calls.Table) (cu.Graph, error) {
	cp.mu.Lock()
	defer cp.mu.Unlock()
	origin := cp.streams[0]
	graph, err := t.StreamEndCapture(origin.dev.primary.handle, origin.handle)
	cp.ended = err == nil
	return graph, err
}

// abandonCapture prepares a stopped stream for losing its handle. The first of a
// capture's streams to do so ends the capture, if that has not been done.
func (s *Stream) abandonCapture(t calls.Table) error {
	defer s.finish()
	cp, c := s.capture, s.dev.primary.handle
	cp.mu.Lock()
	defer cp.mu.Unlock()
	var errs []error
	if !cp.ended {
		cp.ended = true
		// An invalidated capture ends with an error and no graph.
		if graph, err := t.StreamEndCapture(c, cp.streams[0].handle); err == nil {
			errs = append(errs, t.GraphDestroy(c, graph))
		}
	}
	for _, e := range cp.events {
		errs = append(errs, t.EventDestroy(c, e))
	}
	cp.events = nil
	return errors.Join(errs...)
}

func (cp *capture) closeStreams() error {
	cp.stop()
	var errs []error
	for _, s := range cp.streams { // a stopped capture gains none
		errs = append(errs, s.locked(s.release))
	}
	return errors.Join(errs...)
}

// noteOperation notes that work is about to be queued, or refuses it in a dry run.
func (cp *capturingStream) noteOperation(op string) error {
	if cp.isDryRun() {
		return ErrDryRun
	}
	cp.mu.Lock()
	defer cp.mu.Unlock()
	cp.ops = append(cp.ops, op)
	return nil
}

// PerCapture returns the T that the streams of one capture share, which starts as
// zero. The packages above core keep their state in them. s is being captured.
func PerCapture[T any](s *Stream) *T {
	cp, key := s.capture, reflect.TypeFor[T]()
	cp.mu.Lock()
	defer cp.mu.Unlock()
	value, ok := cp.values[key].(*T)
	if !ok {
		if cp.values == nil {
			cp.values = map[reflect.Type]any{}
		}
		value = new(T)
		cp.values[key] = value
	}
	return value
}
