package driver

import (
	"cmp"
	"errors"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Capture records, without running it, the work that fn queues on its stream.
// The caller closes the graph, or leaves that to the device.
//
// The stream exists only for fn, and the capture ends when fn does, by returning,
// with an error that Capture returns unchanged, or by panicking. Launches, copies
// between buffers, host functions, allocation, events, [Stream.Fork] and other graphs
// can be captured. Waits and transfers of Go slices fail with [ErrCapturing].
//
// Other streams are not affected, on any goroutine: what is queued on them runs at
// once, and is not in the graph. So give other libraries the stream with [Stream.Do].
func (d *Device) Capture(fn func(*Stream) error) (graph *Graph, err error) {
	const op = "capture graph"
	if fn == nil {
		return nil, cudaerr.Wrap(op, errNilFunc)
	}
	g, state, done := new(Graph), new(captureState), false
	defer func() { // also after a panic
		if !done {
			g.parts, g.dryRun = state.parts, state.dryRun
			err = cmp.Or(err, cudaerr.Wrap(op, g.releaseSource()))
		}
	}()
	g.source, err = d.core().Capture(op, nil, func(s *core.Stream) error {
		state = core.PerCapture[captureState](s)
		return fn(publicStream(s))
	})
	if err = cmp.Or(err, cudaerr.Wrap(op, state.failure)); err != nil {
		return nil, err
	}
	g.parts, g.dryRun = state.parts, state.dryRun
	for _, p := range g.parts {
		if err := p.checkRepeats(op, g.dryRun); err != nil {
			return nil, err
		}
	}
	if err := d.core().Call(op, g.instantiate); err != nil {
		return nil, err
	}
	done = true
	return g, nil
}

func (g *Graph) instantiate(t calls.Table, c cu.Context) (err error) {
	d := g.source.Device()
	g.exec, err = core.RetryOutOfMemory(d, func() (cu.GraphExec, error) { return t.GraphInstantiate(c, g.source.Handle) })
	if err != nil {
		return err
	}
	for _, p := range g.parts {
		for i, l := range p.current.log.launches {
			if p.current.child != nil || !l.isEmpty() {
				continue
			}
			if err := t.GraphNodeSetEnabled(c, g.exec, p.nodes[i], false); err != nil {
				return errors.Join(err, t.GraphExecDestroy(c, g.exec))
			}
		}
	}
	g.listUses()
	return g.object.Track(d, core.Graph, (*graphOwner)(g), core.Mark{})
}

// captureState is what this package knows of a capture in progress.
type captureState struct {
	log *launchLog // set if the capture is of an updatable function

	mu      sync.Mutex
	events  map[*Event]core.CapturePoint // where each was last recorded
	parts   []*part
	dryRun  *core.Stream // for the parts
	failure error        // of adding a part, which may have been added only half
}

func (state *captureState) dryRunFor(op string, d *core.Device) (_ *core.Stream, err error) {
	state.mu.Lock()
	defer state.mu.Unlock()
	if state.dryRun == nil {
		state.dryRun, err = d.NewDryRun(op)
	}
	return state.dryRun, err
}

func (state *captureState) addPart(p *part, failure error) {
	state.mu.Lock()
	defer state.mu.Unlock()
	p.index = len(state.parts)
	state.parts, state.failure = append(state.parts, p), cmp.Or(state.failure, failure)
}

// addChildGraph adds a copy of a graph, which uses the objects, to the capture of s.
func (s *Stream) addChildGraph(op string, child cu.Graph, uses []*core.Object) (node cu.GraphNode, err error) {
	err = s.core().EnqueueHeld(op, func(t calls.Table, c cu.Context, h cu.Stream) error {
		parent, last, err := t.StreamGetCaptureInfo(c, h)
		switch {
		case err != nil:
			return err
		case parent == 0:
			return cu.ErrorStreamCaptureInvalidated
		}
		if node, err = t.GraphAddChildGraphNode(c, parent, last, child); err != nil {
			return err
		}
		return t.StreamUpdateCaptureDependencies(c, h, node)
	}, uses...)
	return node, err
}

// checkNoForeignCapture checks s for an operation that our own captures can hold, but
// that another library's graph could not keep alive.
func (s *Stream) checkNoForeignCapture(op string) error {
	if err := s.core().Check(op); err != nil || s.core().Capturing() {
		return err
	}
	return s.core().CheckNotCapturing(op)
}

// captureGraph is LaunchGraph on a stream that is being captured.
func (s *Stream) captureGraph(op string, g *Graph) error {
	if len(g.parts) > 0 {
		return cudaerr.Explain(cudaerr.ErrCapturing, "a copy of the graph would not follow its updates; call the function that it captured instead")
	}
	// A closing device releases the source even while g is held.
	return g.source.With(op, core.Graph, func(*core.Device) error {
		_, err := s.addChildGraph(op, g.source.Handle, g.uses)
		return err
	})
}

// captureRecord is Record on a stream that is being captured.
func (s *Stream) captureRecord(op string, e *Event) error {
	if e.flags&calls.EventInterprocess != 0 {
		return cudaerr.Explain(cudaerr.ErrCapturing, "a graph cannot record an interprocess event")
	}
	timed := e.flags&calls.EventDisableTiming == 0
	if timed {
		err := s.core().Enqueue(op, func(t calls.Table, c cu.Context, h cu.Stream) error {
			return t.EventRecordWithFlags(c, e.handle, h)
		}, &e.object)
		if err != nil {
			return err
		}
	}
	point, err := s.core().CapturePoint(op)
	if err != nil {
		return err
	}
	e.recorded.Store(true)
	e.onlyInCapture.Store(!timed)
	state := core.PerCapture[captureState](s.core())
	state.mu.Lock()
	defer state.mu.Unlock()
	if state.events == nil {
		state.events = map[*Event]core.CapturePoint{}
	}
	state.events[e] = point
	return nil
}

// captureWait is WaitEvent on a stream that is being captured.
func (s *Stream) captureWait(op string, e *Event) error {
	state := core.PerCapture[captureState](s.core())
	state.mu.Lock()
	point, ok := state.events[e]
	state.mu.Unlock()
	if !ok {
		return cudaerr.Explain(cudaerr.ErrCapturing, "the event was not recorded in this capture; wait for it before launching the graph")
	}
	return s.core().AfterCapturePoint(op, point)
}

// checkRecordedOutsideCapture returns an error if nothing real stands behind e's last Record.
func (e *Event) checkRecordedOutsideCapture() error {
	if e.onlyInCapture.Load() {
		return cudaerr.Invalid("the event was last recorded in a capture, where it only orders that capture's streams; make it with Timing to have each replay record it")
	}
	return nil
}
