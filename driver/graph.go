package driver

import (
	"errors"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Graph is captured work that a stream can replay with one call. It keeps the
// buffers and modules that the work uses until it is closed, even if they are
// closed first.
type Graph struct {
	object core.Object
	handle cu.GraphExec
	uses   []*core.Object
	mu     sync.Mutex
}

// Capture records, without running it, the work that fn queues on its stream.
// The caller closes the graph, or leaves that to the device.
//
// The stream exists only for fn, and the capture ends when fn does, by
// returning, with an error that Capture returns unchanged, or by panicking.
// Launches, copies between buffers, host functions and allocation can be
// captured. Waits, events and transfers of Go slices fail with [ErrCapturing].
// Other streams are not affected, on any goroutine.
func (d *Device) Capture(fn func(*Stream) error) (*Graph, error) {
	const op = "capture graph"
	if fn == nil {
		return nil, cudaerr.Wrap(op, errNilFunc)
	}
	var g *Graph
	err := d.core().Capture(op,
		func(s *core.Stream) error { return fn(publicStream(s)) },
		func(handle cu.GraphExec, uses []*core.Object) {
			g = &Graph{handle: handle, uses: uses}
			_ = g.object.Track(d.core(), core.Graph, (*graphOwner)(g), core.Mark{}) // cannot fail here
		})
	return g, err
}

type graphOwner Graph

// Release does not wait: the driver keeps a graph that is running, and each
// replay has recorded its own use of the objects.
func (g *graphOwner) Release(core.Fence) error {
	t, c := g.object.Device().Calls()
	return errors.Join(t.GraphExecDestroy(c, g.handle), core.DropGraphRefs(g.uses))
}

// LaunchGraph queues a replay of g. Replays of one graph run one after another,
// whichever streams they are on.
func (s *Stream) LaunchGraph(g *Graph) error {
	const op = "launch graph"
	if err := s.core().CheckNotCapturing(op); err != nil {
		return err
	}
	if g == nil {
		return cudaerr.Wrap(op, core.NotCreated(core.Graph))
	}
	return g.object.With(op, core.Graph, func(d *core.Device) error {
		if !d.SameGPU(s.core().Device()) {
			return cudaerr.Invalid("the graph was captured on another GPU than the stream's")
		}
		work := func(t calls.Table, c cu.Context, h cu.Stream) error {
			// The driver's graph objects are not safe from two threads at once.
			g.mu.Lock()
			defer g.mu.Unlock()
			return t.GraphLaunch(c, g.handle, h)
		}
		return d.RetryOutOfMemory(func() error { return s.core().EnqueueHeld(op, work, g.uses...) })
	})
}

// Close releases the graph and lets go of what it kept. Queued replays still run.
func (g *Graph) Close() error {
	if g == nil || g.object.Device() == nil {
		return cudaerr.Wrap("close graph", core.NotCreated(core.Graph))
	}
	return g.object.Close()
}
