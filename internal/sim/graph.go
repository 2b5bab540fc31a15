package sim

import (
	"maps"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
)

// A capture records work from one stream and from those that join it by events.
// Each stream has a lane, and dependencies are vector clocks over the lanes.
type capture struct {
	origin  *stream
	streams []*stream
	lanes   [][]node
	clocks  []clock // what each stream's next node comes after
	invalid bool
	ended   bool
}

// clock says how many nodes of each lane come first.
type clock map[int]int

type node struct {
	work  *work
	after clock
}

// capturePoint is an event recorded in a capture.
type capturePoint struct {
	capture *capture
	after   clock
}

func (cp *capture) admit(st *stream) {
	st.capture = cp
	cp.streams, cp.lanes, cp.clocks = append(cp.streams, st), append(cp.lanes, nil), append(cp.clocks, clock{})
}

func (cp *capture) lane(st *stream) int { return slices.Index(cp.streams, st) }

func (cp *capture) add(st *stream, w *work) error {
	if cp.invalid {
		return cu.ErrorStreamCaptureInvalidated
	}
	i := cp.lane(st)
	cp.lanes[i] = append(cp.lanes[i], node{w, maps.Clone(cp.clocks[i])})
	cp.clocks[i][i]++
	return nil
}

func (cp *capture) point(st *stream) *capturePoint {
	return &capturePoint{cp, maps.Clone(cp.clocks[cp.lane(st)])}
}

// invalidate spoils the capture, and returns the error of the call that did so.
func (cp *capture) invalidate(code cu.Result) error {
	cp.invalid = true
	return code
}

func (cp *capture) end() {
	cp.ended = true
	for _, st := range cp.streams {
		st.capture = nil
	}
}

// join makes st wait for the point, drawing it into the capture.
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
		cp.admit(st)
	case st.capture != cp:
		st.capture.invalid = true
		return cp.invalidate(cu.ErrorStreamCaptureMerge)
	}
	own := cp.clocks[cp.lane(st)]
	for lane, n := range p.after {
		own[lane] = max(own[lane], n)
	}
	return nil
}

type graph struct {
	owned
	lanes [][]node
}

type graphExec graph

func (*graph) count(n *Objects)     { n.Graphs++ }
func (*graphExec) count(n *Objects) { n.Graphs++ }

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
	(&capture{origin: st}).admit(st)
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
	}
	cp.end()
	if cp.invalid {
		return 0, cu.ErrorStreamCaptureInvalidated
	}
	for i, lane := range cp.lanes {
		if cp.clocks[0][i] < len(lane) {
			return 0, cu.ErrorStreamCaptureUnjoined
		}
	}
	return cu.Graph(s.add(&graph{owned{st.ctx}, cp.lanes})), nil
}

// StreamIsCapturing implements [calls.Graphs].
func (s *Sim) StreamIsCapturing(c cu.Context, h cu.Stream) (bool, error) {
	st, err := s.enterStream("cuStreamIsCapturing", c, h)
	defer s.leave()
	return err == nil && st.capture != nil, err
}

// GraphDestroy implements [calls.Graphs].
func (s *Sim) GraphDestroy(c cu.Context, h cu.Graph) error {
	return destroy[*graph](s, "cuGraphDestroy", c, "graph", uintptr(h))
}

// GraphInstantiate implements [calls.Graphs].
func (s *Sim) GraphInstantiate(c cu.Context, h cu.Graph) (cu.GraphExec, error) {
	g, err := enterWith[*graph](s, "cuGraphInstantiate", c, "graph", uintptr(h))
	defer s.leave()
	if err != nil {
		return 0, err
	}
	return cu.GraphExec(s.add(&graphExec{g.owned, g.lanes})), nil
}

// GraphExecDestroy implements [calls.Graphs]. Launches in flight still finish.
func (s *Sim) GraphExecDestroy(c cu.Context, h cu.GraphExec) error {
	return destroy[*graphExec](s, "cuGraphExecDestroy", c, "graph", uintptr(h))
}

// GraphLaunch implements [calls.Graphs]. It queues the nodes in a seeded order
// that their dependencies allow.
func (s *Sim) GraphLaunch(c cu.Context, h cu.GraphExec, hs cu.Stream) error {
	st, err := s.enterStream("cuGraphLaunch", c, hs)
	defer s.leave()
	if err != nil {
		return err
	}
	g, err := find[*graphExec](s, st.ctx, "graph", uintptr(h))
	if err != nil {
		return err
	}
	if st.capture != nil {
		return st.capture.invalidate(cu.ErrorStreamCaptureUnsupported)
	}
	for _, lane := range g.lanes {
		for _, n := range lane {
			if err := s.checkReplay(n.work); err != nil {
				return err
			}
		}
	}
	taken := make([]int, len(g.lanes))
	for ready := g.ready(taken); len(ready) > 0; ready = g.ready(taken) {
		i := ready[st.rand.IntN(len(ready))]
		s.enqueue(st, g.lanes[i][taken[i]].work, nil)
		taken[i]++
	}
	return nil
}

func (s *Sim) checkReplay(w *work) error {
	if w.module != nil && w.module.unloaded {
		return s.violate(cu.ErrorInvalidHandle, "the graph holds %s, whose module was unloaded", w.what)
	}
	for _, r := range w.regions {
		if r.freed || r.doomed {
			return s.violate(cu.ErrorInvalidValue, "the graph holds %s on %v, which was freed", w.what, r)
		}
	}
	return nil
}

// ready lists the lanes whose next node may run, given how many of each have.
func (g *graphExec) ready(taken []int) (lanes []int) {
next:
	for i, lane := range g.lanes {
		if taken[i] == len(lane) {
			continue
		}
		for other, n := range lane[taken[i]].after {
			if taken[other] < n {
				continue next
			}
		}
		lanes = append(lanes, i)
	}
	return lanes
}
