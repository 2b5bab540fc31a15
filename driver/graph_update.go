package driver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Updatable calls fn to queue work on s, and returns fn's error unchanged. If s is
// being captured, the graph keeps fn, and [Graph.Update] calls it again to learn the
// work's new arguments:
//
//	graph, err := dev.Capture(func(s *driver.Stream) error {
//		return s.Updatable(func(s *driver.Stream) error {
//			return s.Launch(attend, config, cache, int32(position))
//		})
//	})
//	position++
//	err = graph.Update()
//
// So fn must do nothing but queue work, on the stream that it is given, and the
// variables that it reads must not be reused for something else. Capture calls fn a second
// time, and fails if it then uses other buffers, or gives a kernel other arguments. fn may
// go on using buffers that are closed meanwhile.
//
// In a capture it is an error if fn leaves its stream unused. Work of zero length counts
// as a use.
//
// If fn only launches kernels, an update is quick and allocates nothing. Any other
// work has to be captured again, which takes tens of microseconds.
func (s *Stream) Updatable(fn func(*Stream) error) error {
	const op = "capture updatable work"
	if fn == nil {
		return cudaerr.Wrap(op, errNilFunc)
	}
	if !s.core().Usable() { // a Check that succeeds would count as work for an enclosing Updatable
		return s.core().Check(op)
	}
	if !s.core().Capturing() || launchLogOf(s) != nil { // the latter within another Updatable
		return fn(s)
	}
	state := core.PerCapture[captureState](s.core())
	dryRun, err := state.dryRunFor(op, s.core().Device())
	if err != nil {
		return err
	}
	p := &part{fn: fn}
	if err := p.capture(op, dryRun, &p.current); err != nil {
		return err
	}
	if child := p.current.child; !child.Offered && !child.Exposed {
		return cudaerr.Wrap(op, errors.Join(errWrongStream, p.current.release()))
	}
	p.outside = slices.DeleteFunc(slices.Clone(p.current.uses), isClosed)
	err = p.addTo(op, s)
	state.addPart(p, err)
	return cudaerr.Wrap(op, err)
}

// part is the work of one call of Updatable. It is in the graph as a node for each of
// its launches, or as one child graph if it has any other work.
type part struct {
	fn    func(*Stream) error
	index int // among the graph's parts
	nodes []cu.GraphNode

	// outside is what the first run used and left open, so without its own temporaries.
	// It is kept only until checkRepeats.
	outside []*core.Object

	current partVersion // what replays do
	next    partVersion // what an update in progress will change that to
}

// partVersion is what one run of a part's function has queued.
type partVersion struct {
	log   launchLog
	child *core.CapturedGraph // nil if the part only launches kernels
	uses  []*core.Object      // with a graph reference for each
}

// release lets go of what v keeps, and leaves its slices for the next run to reuse.
func (v *partVersion) release() error {
	err := core.DropGraphRefs(v.uses)
	if v.child != nil {
		err = errors.Join(err, v.child.Close())
	}
	clear(v.uses)
	v.uses, v.child = v.uses[:0], nil
	return err
}

// capture runs the part's function in a capture of its own.
func (p *part) capture(op string, dryRun *core.Stream, into *partVersion) (err error) {
	into.log.reset(false)
	into.child, err = dryRun.Device().Capture(op, dryRun, func(s *core.Stream) error {
		core.PerCapture[captureState](s).log = &into.log
		return p.fn(publicStream(s))
	})
	if err == nil {
		into.uses, into.child.Uses = into.child.Uses, nil
	}
	return err
}

// addTo adds the part's nodes to the capture of s.
func (p *part) addTo(op string, s *Stream) error {
	v := &p.current
	defer s.core().NoteCapturedUses(v.uses)
	if v.child.Exposed || len(v.child.Ops) != len(v.log.launches) {
		node, err := s.addChildGraph(op, v.child.Handle, nil)
		p.nodes = append(p.nodes, node)
		return err
	}
	for _, l := range v.log.launches {
		node, err := l.addNode(s)
		if err != nil {
			return err
		}
		p.nodes = append(p.nodes, node)
	}
	child := v.child
	v.child = nil
	return child.Close()
}

// run calls the part's function again, and leaves what it queues in p.next.
func (p *part) run(op string, dryRun *core.Stream) error {
	core.Reopen(&p.current.uses)
	defer core.EndReopen(&p.current.uses)
	if p.current.child != nil {
		return p.capture(op, dryRun, &p.next)
	}
	return p.runDry(op, dryRun)
}

func (p *part) runDry(op string, s *core.Stream) (err error) {
	p.next.log.reset(true)
	core.PerCapture[captureState](s).log = &p.next.log
	defer func() { // also after a panic
		var exposed bool
		if p.next.uses, exposed = s.EndDryRun(p.next.uses); exposed || errors.Is(err, core.ErrDryRun) {
			err = cudaerr.Wrap(op, cannotChange(p.index, otherWork(err)))
		}
	}()
	return p.fn(publicStream(s))
}

// otherWork describes work that a dry run has refused.
func otherWork(refusal error) string {
	what := "work for another library"
	if e := (*Error)(nil); errors.As(refusal, &e) {
		what = fmt.Sprintf("%q", e.Op)
	}
	return "it only launched kernels, and now also queues " + what
}

// difference says why the graph cannot take p.next, or returns "".
func (p *part) difference() string {
	if p.current.child == nil {
		return p.current.log.difference(&p.next.log)
	}
	before, now := p.current.child.Ops, p.next.child.Ops
	if len(before) != len(now) {
		return fmt.Sprintf("it queued %d operations %q, and now queues %d %q", len(before), before, len(now), now)
	}
	return ""
}

// change makes the part's nodes do to in place of from. If the driver refuses, they
// are left as they were.
func (p *part) change(t calls.Table, c cu.Context, exec cu.GraphExec, from, to *partVersion) error {
	if to.child != nil {
		err := t.GraphExecChildGraphNodeSetParams(c, exec, p.nodes[0], to.child.Handle)
		if errors.Is(err, cu.ErrorGraphExecUpdateFailure) {
			return cannotChange(p.index, fmt.Sprintf(
				"it queued %q and now queues %q, which differ in their kinds of work, their branches or their kinds of memory",
				from.child.Ops, to.child.Ops))
		}
		return err
	}
	for i, node := range p.nodes {
		if err := changeLaunch(t, c, exec, node, from.log.launches[i], to.log.launches[i]); err != nil {
			for j, node := range p.nodes[:i+1] {
				_ = changeLaunch(t, c, exec, node, to.log.launches[j], from.log.launches[j]) // the driver took these before
			}
			return fmt.Errorf("%s: %w", to.log.launches[i].kernel.op, err)
		}
	}
	return nil
}

const updateOp = "update graph"

func cannotChange(index int, difference string) error {
	return cudaerr.Invalid("the graph cannot follow its Updatable function %d: %s", index+1, difference)
}

// Update calls every function that the capture gave to [Stream.Updatable], and has
// later replays do what they queue now. Replays that are already queued do not change.
//
// Scalars, buffers, kernels and the sizes of grids, blocks and shared memory may all
// differ from before. The number and the kinds of the operations may not. The graph
// then keeps the new buffers, and lets go of those that it no longer uses.
//
// If a function fails, Update returns its error unchanged. If the graph cannot take a
// change, the error says what differs. Either way the graph stays as it was.
func (g *Graph) Update() (err error) {
	if g == nil || g.object.Device() == nil {
		return cudaerr.Wrap(updateOp, core.NotCreated(core.Graph))
	}
	if err := g.object.Hold(); err != nil {
		return cudaerr.Wrap(updateOp, err)
	}
	defer g.object.Drop()
	if len(g.parts) == 0 {
		return cudaerr.Wrap(updateOp, cudaerr.Invalid("the graph was captured with no call of Stream.Updatable"))
	}

	g.updating.Lock()
	defer g.updating.Unlock()
	defer func() { // next holds the versions that are not in use, whichever those are
		for _, p := range g.parts {
			err = cmp.Or(err, cudaerr.Wrap(updateOp, p.next.release()))
		}
	}()
	for _, p := range g.parts {
		if err := p.run(updateOp, g.dryRun); err != nil {
			return err
		}
		if difference := p.difference(); difference != "" {
			return cudaerr.Wrap(updateOp, cannotChange(p.index, difference))
		}
	}
	return g.object.Device().Call(updateOp, g.switchVersions)
}

// switchVersions exchanges the current and the next version of every part, or of none.
func (g *Graph) switchVersions(t calls.Table, c cu.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, p := range g.parts {
		if err := p.change(t, c, g.exec, &p.current, &p.next); err != nil {
			for _, p := range g.parts[:i] {
				_ = p.change(t, c, g.exec, &p.next, &p.current) // the driver took this before
			}
			return err
		}
	}
	usesDiffer := false
	for _, p := range g.parts {
		usesDiffer = usesDiffer || !slices.Equal(p.current.uses, p.next.uses)
		p.current, p.next = p.next, p.current
	}
	if usesDiffer {
		g.listUses()
	}
	return nil
}
