package sim

import (
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
)

// A capture adds to a graph the work of one stream, and of the streams that join it
// by waiting for its events.
type capture struct {
	graph   *graph
	origin  *stream
	last    map[*stream][]*node // what each stream's next node will depend on
	invalid bool
	ended   bool
}

// capturePoint is an event recorded in a capture.
type capturePoint struct {
	capture *capture
	after   []*node
}

func (cp *capture) addStream(st *stream) { st.capture, cp.last[st] = cp, nil }

func (cp *capture) add(st *stream, w *work) error { return cp.addNode(st, &node{work: w}) }

func (cp *capture) addNode(st *stream, n *node) error {
	if cp.invalid {
		return cu.ErrorStreamCaptureInvalidated
	}
	cp.graph.add(n, cp.last[st])
	cp.last[st] = []*node{n}
	return nil
}

func (cp *capture) point(st *stream) *capturePoint { return &capturePoint{cp, cp.last[st]} }

// invalidate makes the capture fail, and returns the error of the call that did so.
func (cp *capture) invalidate(code cu.Result) error {
	cp.invalid = true
	return code
}

// end takes the streams out of the capture. Its graph goes too, unless it is kept.
func (cp *capture) end(s *Sim, keepGraph bool) {
	cp.ended = true
	for st := range cp.last {
		st.capture = nil
	}
	if !keepGraph {
		delete(s.objects, uintptr(cp.graph.handle))
	}
}

// joined reports whether the origin's next node would come after every other.
func (cp *capture) joined() bool {
	nodes := cp.graph.nodes
	precedes := make([]bool, len(nodes))
	for _, n := range cp.last[cp.origin] {
		precedes[n.index] = true
	}
	for i, n := range slices.Backward(nodes) {
		if !precedes[i] {
			return false
		}
		for _, earlier := range n.after {
			precedes[earlier] = true
		}
	}
	return true
}

// join makes st wait for the point, which draws it into the capture.
func (p *capturePoint) join(st *stream) error {
	cp := p.capture
	switch {
	case cp.ended:
		return cu.ErrorInvalidValue
	case cp.invalid:
		return cu.ErrorStreamCaptureInvalidated
	case st == st.ctx.legacy:
		return cp.invalidate(cu.ErrorStreamCaptureImplicit)
	case st.capture == nil:
		cp.addStream(st)
	case st.capture != cp:
		st.capture.invalid = true
		return cp.invalidate(cu.ErrorStreamCaptureMerge)
	}
	last := slices.Clone(cp.last[st])
	for _, n := range p.after {
		if !slices.Contains(last, n) {
			last = append(last, n)
		}
	}
	cp.last[st] = last
	return nil
}

// StreamBeginCapture implements [calls.Graphs].
func (s *Sim) StreamBeginCapture(c cu.Context, h cu.Stream) error {
	st, err := s.enterStream("cuStreamBeginCapture", c, h)
	defer s.leave()
	switch {
	case err != nil:
		return err
	case st == st.ctx.legacy:
		return cu.ErrorStreamCaptureUnsupported
	case st.capture != nil:
		return cu.ErrorIllegalState
	}
	g := &graph{owned: owned{st.ctx}}
	g.handle = cu.Graph(s.add(g))
	cp := &capture{graph: g, origin: st, last: map[*stream][]*node{}}
	cp.addStream(st)
	return nil
}

// StreamEndCapture implements [calls.Graphs].
func (s *Sim) StreamEndCapture(c cu.Context, h cu.Stream) (cu.Graph, error) {
	st, err := s.enterStream("cuStreamEndCapture", c, h)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	cp := st.capture
	switch {
	case cp == nil:
		return 0, cu.ErrorIllegalState
	case cp.origin != st:
		return 0, cp.invalidate(cu.ErrorStreamCaptureUnmatched)
	case cp.invalid:
		err = cu.ErrorStreamCaptureInvalidated
	case !cp.joined():
		err = cu.ErrorStreamCaptureUnjoined
	}
	if cp.end(s, err == nil); err != nil {
		return 0, err
	}
	return cp.graph.handle, nil
}

// StreamIsCapturing implements [calls.Graphs].
func (s *Sim) StreamIsCapturing(c cu.Context, h cu.Stream) (bool, error) {
	st, err := s.enterStream("cuStreamIsCapturing", c, h)
	defer s.leave()
	return err == nil && st.capture != nil, err
}

// StreamGetCaptureInfo implements [calls.Graphs].
func (s *Sim) StreamGetCaptureInfo(c cu.Context, h cu.Stream) (cu.Graph, []cu.GraphNode, error) {
	st, err := s.enterStream("cuStreamGetCaptureInfo", c, h)
	defer s.leave()
	if err != nil || st.capture == nil || st.capture.invalid {
		return 0, nil, err
	}
	var last []cu.GraphNode
	for _, n := range st.capture.last[st] {
		last = append(last, st.capture.graph.handleOf(n.index))
	}
	return st.capture.graph.handle, last, nil
}

// StreamUpdateCaptureDependencies implements [calls.Graphs].
func (s *Sim) StreamUpdateCaptureDependencies(c cu.Context, h cu.Stream, after cu.GraphNode) error {
	st, err := s.enterStream("cuStreamUpdateCaptureDependencies", c, h)
	defer s.leave()
	switch {
	case err != nil:
		return err
	case st.capture == nil:
		return cu.ErrorIllegalState
	}
	n, err := s.node(st.capture.graph, after)
	if err == nil {
		st.capture.last[st] = []*node{n}
	}
	return err
}

// EventRecordWithFlags implements [calls.Graphs].
func (s *Sim) EventRecordWithFlags(c cu.Context, h cu.Event, hs cu.Stream) error {
	st, err := s.enterStream("cuEventRecordWithFlags", c, hs)
	defer s.leave()
	if err != nil {
		return err
	}
	if _, err := find[*event](s, st.ctx, "event", uintptr(h)); err != nil {
		return err
	}
	if st.capture == nil {
		return cu.ErrorIllegalState
	}
	return st.capture.addNode(st, &node{work: &work{what: s.call}, event: h})
}
