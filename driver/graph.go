package driver

import (
	"errors"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Graph is work from [Device.Capture] that a stream can replay with one call. It keeps
// the buffers and modules that the work uses until it is closed, even if they are
// closed first.
type Graph struct {
	object core.Object
	source *core.CapturedGraph // the driver needs it to name the nodes of exec
	exec   cu.GraphExec

	parts    []*part      // what Update can change
	dryRun   *core.Stream // nil without parts
	updating sync.Mutex   // guards the parts' versions

	// mu keeps uses and exec in step. The driver's graphs are not safe from two threads
	// at once either. It is taken before a stream's lock.
	mu   sync.Mutex
	uses []*core.Object // of the source and the parts together
}

func (g *Graph) listUses() {
	clear(g.uses)
	g.uses = append(g.uses[:0], g.source.Uses...)
	for _, p := range g.parts {
		g.uses = append(g.uses, p.current.uses...)
	}
}

type graphOwner Graph

// Release does not wait: the driver keeps a graph that is running, and each
// replay has recorded its own use of the objects.
func (g *graphOwner) Release(core.Fence) error {
	t, c := g.object.Device().Calls()
	return errors.Join(t.GraphExecDestroy(c, g.exec), (*Graph)(g).releaseSource())
}

// releaseSource releases whatever the capture has made so far.
func (g *Graph) releaseSource() error {
	var errs []error
	if g.source != nil {
		errs = append(errs, g.source.Close(), core.DropGraphRefs(g.source.Uses))
	}
	for _, p := range g.parts {
		errs = append(errs, p.current.release())
	}
	if g.dryRun != nil {
		errs = append(errs, g.dryRun.Close())
	}
	return errors.Join(errs...)
}

// with runs fn while the graph cannot be released, or used by another goroutine.
func (g *Graph) with(op string, fn func(*core.Device) error) error {
	if g == nil {
		return cudaerr.Wrap(op, core.NotCreated(core.Graph))
	}
	return g.object.With(op, core.Graph, func(d *core.Device) error {
		g.mu.Lock()
		defer g.mu.Unlock()
		return fn(d)
	})
}

// LaunchGraph queues a replay of g. Replays of one graph run one after another,
// whichever streams they are on.
//
// If s is being captured, the new graph gets a copy of g. The two share their buffers,
// and their replays do not wait for each other. A graph that [Graph.Update] can change
// cannot be copied, and gives [ErrCapturing].
func (s *Stream) LaunchGraph(g *Graph) error {
	const op = "launch graph"
	if err := s.checkNoForeignCapture(op); err != nil {
		return err
	}
	return g.with(op, func(d *core.Device) error {
		switch {
		case !d.SameGPU(s.core().Device()):
			return cudaerr.Invalid("the graph was captured on another GPU than the stream's")
		case s.core().Capturing():
			return s.captureGraph(op, g)
		}
		work := func(t calls.Table, c cu.Context, h cu.Stream) error {
			if err := t.GraphLaunch(c, g.exec, h); err != nil {
				return err
			}
			_ = s.core().Flush(t, c) // the replay is queued, and the next wait reports a fault
			return nil
		}
		return d.RetryOutOfMemory(func() error { return s.core().EnqueueHeld(op, work, g.uses...) })
	})
}

// DOT returns the graph's nodes, as they were captured, in Graphviz's DOT language.
// Each kernel has its name. To draw it, run "dot -Tsvg".
func (g *Graph) DOT() (dot string, err error) {
	const op = "draw graph"
	err = g.with(op, func(d *core.Device) error {
		return d.Call(op, func(t calls.Table, c cu.Context) error {
			dot, err = t.GraphDebugDotPrint(c, g.source.Handle)
			return err
		})
	})
	return dot, err
}

// Raw returns the CUgraph that was captured and the CUgraphExec that is replayed.
// They are valid until Close, or else 0. [Graph.Update] changes only the second.
func (g *Graph) Raw() (captured cu.Graph, exec cu.GraphExec) {
	_ = g.with("", func(*core.Device) error {
		captured, exec = g.source.Handle, g.exec
		return nil
	})
	return captured, exec
}

// Close releases the graph and lets go of what it kept. Queued replays still run.
func (g *Graph) Close() error {
	if g == nil || g.object.Device() == nil {
		return cudaerr.Wrap("close graph", core.NotCreated(core.Graph))
	}
	return g.object.Close()
}
