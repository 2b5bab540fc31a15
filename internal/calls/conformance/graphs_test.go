package conformance

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

func (g *gpu) capturing(s cu.Stream) bool { return testutil.Must(g.StreamIsCapturing(g.c, s))(g.t) }

// endCapture discards the graph, if there is one.
func (g *gpu) endCapture(s cu.Stream) error {
	graph, err := g.StreamEndCapture(g.c, s)
	if err == nil {
		g.ok(g.GraphDestroy(g.c, graph))
	}
	return err
}

// after makes one stream wait for another's work so far.
func (g *gpu) after(waiter, other cu.Stream) error {
	e := g.event(calls.EventDisableTiming)
	g.ok(g.EventRecord(g.c, e, other))
	return g.StreamWaitEvent(g.c, waiter, e)
}

func TestAGraphReplaysItsBranches(t *testing.T) {
	both(t, func(g *gpu) {
		p, result, affine := g.zeros(8), g.pinned(8), g.kernel("affine")
		s, side := g.stream(), g.stream()
		var called atomic.Int32
		g.ok(g.StreamBeginCapture(g.c, s))
		g.ok(g.LaunchKernel(g.c, launch(affine, 2, p, uint32(1), uint32(1)), s))
		g.ok(g.after(side, s))
		assert.True(g.t, g.capturing(side))
		g.ok(g.LaunchKernel(g.c, launch(affine, 1, p, uint32(2), uint32(0)), s))
		g.ok(g.LaunchKernel(g.c, launch(affine, 1, p+4, uint32(3), uint32(0)), side))
		g.ok(g.after(s, side))
		g.ok(g.MemcpyDtoHAsync(g.c, result, p, s))
		g.hostFunc(s, func() { called.Add(1) })
		assert.Equal(g.t, []uint32{0, 0}, g.words(p, 2), "capturing runs nothing")

		graph := testutil.Must(g.StreamEndCapture(g.c, s))(g.t)
		assert.False(g.t, g.capturing(s) || g.capturing(side))
		exec := testutil.Must(g.GraphInstantiate(g.c, graph))(g.t)
		g.ok(g.GraphDestroy(g.c, graph))
		for range 3 {
			g.ok(g.GraphLaunch(g.c, exec, g.s))
		}
		g.ok(g.GraphExecDestroy(g.c, exec))
		g.sync()
		assert.Equal(g.t, []byte{14, 0, 0, 0, 39, 0, 0, 0}, result)
		assert.EqualValues(g.t, 3, called.Load())
	})
}

func TestWhatACaptureAllows(t *testing.T) {
	both(t, func(g *gpu) {
		p, e, unrecorded, s := g.zeros(4), g.event(0), g.event(0), g.stream()
		managed, _ := g.managed(4096)
		g.ok(g.EventRecord(g.c, e, g.s))
		g.ok(g.StreamBeginCapture(g.c, s))
		graph := testutil.Must(g.StreamEndCapture(g.c, s))(g.t)
		exec := testutil.Must(g.GraphInstantiate(g.c, graph))(g.t)
		g.atEnd(func() error { return g.GraphExecDestroy(g.c, exec) })
		g.ok(g.GraphDestroy(g.c, graph))
		g.is(cu.Success, g.GraphLaunch(g.c, exec, g.s), "launch an empty graph")
		g.is(cu.ErrorIllegalState, g.endCapture(s), "end no capture")

		const spoilt = cu.ErrorStreamCaptureInvalidated
		for _, c := range []struct {
			what      string
			try       func() error
			want, end cu.Result
		}{
			{"begin again", func() error { return g.StreamBeginCapture(g.c, s) }, cu.ErrorIllegalState, cu.Success},
			{"read the priority", func() error { return testutil.ErrOf(g.StreamGetPriority(g.c, s)) }, cu.Success, cu.Success},
			{"read the context", func() error { return testutil.ErrOf(g.StreamGetCtx(g.c, s)) }, cu.Success, cu.Success},
			{"synchronise another stream", func() error { return g.StreamSynchronize(g.c, g.s) }, cu.Success, cu.Success},
			{"query another event", func() error { return testutil.ErrOf(g.EventQuery(g.c, e)) }, cu.Success, cu.Success},
			{"allocate and free", func() error { return g.MemFree(g.c, testutil.Must(g.MemAlloc(g.c, 4))(g.t)) }, cu.Success, cu.Success},
			{"wait for no record", func() error { return g.StreamWaitEvent(g.c, s, unrecorded) }, cu.Success, cu.Success},
			{"fill badly", func() error { return g.MemsetAsync(g.c, p+1, 0, 2, 1, s) }, cu.ErrorInvalidValue, cu.Success},
			{"query", func() error { return testutil.ErrOf(g.StreamQuery(g.c, s)) }, cu.ErrorStreamCaptureUnsupported, spoilt},
			{"synchronise", func() error { return g.StreamSynchronize(g.c, s) }, cu.ErrorStreamCaptureUnsupported, spoilt},
			{"launch a graph", func() error { return g.GraphLaunch(g.c, exec, s) }, cu.ErrorStreamCaptureUnsupported, spoilt},
			{"prefetch", func() error { return g.MemPrefetchAsync(g.c, managed, 8, calls.Location{}, s) }, cu.ErrorStreamCaptureUnsupported, spoilt},
			{"wait for outside work", func() error { return g.StreamWaitEvent(g.c, s, e) }, cu.ErrorStreamCaptureIsolation, spoilt},
			{"query a captured event", func() error {
				captured := g.event(0)
				g.ok(g.EventRecord(g.c, captured, s))
				return testutil.ErrOf(g.EventQuery(g.c, captured))
			}, cu.ErrorCapturedEvent, spoilt},
			{"leave a branch", func() error {
				side := g.stream()
				g.ok(g.after(side, s))
				return g.MemsetAsync(g.c, p, 0, 1, 1, side)
			}, cu.Success, cu.ErrorStreamCaptureUnjoined},
			{"end from a branch", func() error {
				side := g.stream()
				g.ok(g.after(side, s))
				return g.endCapture(side)
			}, cu.ErrorStreamCaptureUnmatched, spoilt},
			{"merge with another", func() error {
				other := g.stream()
				g.ok(g.StreamBeginCapture(g.c, other))
				defer func() { g.is(spoilt, g.endCapture(other), "end the other capture") }()
				return g.after(s, other)
			}, cu.ErrorStreamCaptureMerge, spoilt},
		} {
			g.ok(g.StreamBeginCapture(g.c, s))
			g.ok(g.MemsetAsync(g.c, p, 0, 1, 1, s))
			g.is(c.want, c.try(), c.what)
			if c.end == spoilt {
				assert.True(g.t, g.capturing(s), c.what)
				g.is(spoilt, g.MemsetAsync(g.c, p, 0, 1, 1, s), "fill after: ", c.what)
			}
			g.is(c.end, g.endCapture(s), "end after: ", c.what)
			assert.False(g.t, g.capturing(s), c.what)
		}
	})
}

func TestACapturedEventMeansNothingAfterwards(t *testing.T) {
	both(t, func(g *gpu) {
		s, e := g.stream(), g.event(calls.EventDisableTiming)
		g.ok(g.StreamBeginCapture(g.c, s))
		g.ok(g.EventRecord(g.c, e, s))
		g.ok(g.endCapture(s))
		g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.EventQuery(g.c, e)), "query")
		g.is(cu.ErrorInvalidValue, g.StreamWaitEvent(g.c, g.s, e), "wait")
		g.ok(g.EventRecord(g.c, e, g.s))
		g.eventually(func() (bool, error) { return g.EventQuery(g.c, e) })
	})
}

// capture returns the graph of what fn queues, which lasts until the test ends.
func (g *gpu) capture(fn func(cu.Stream)) cu.Graph {
	s := g.stream()
	g.ok(g.StreamBeginCapture(g.c, s))
	fn(s)
	graph := testutil.Must(g.StreamEndCapture(g.c, s))(g.t)
	g.atEnd(func() error { return g.GraphDestroy(g.c, graph) })
	return graph
}

func (g *gpu) instantiate(graph cu.Graph) cu.GraphExec {
	exec := testutil.Must(g.GraphInstantiate(g.c, graph))(g.t)
	g.atEnd(func() error { return g.GraphExecDestroy(g.c, exec) })
	return exec
}

func (g *gpu) captureInfo(s cu.Stream) (cu.Graph, []cu.GraphNode) {
	graph, last, err := g.StreamGetCaptureInfo(g.c, s)
	g.ok(err)
	return graph, last
}

func TestChangingAKernelNodeAffectsOnlyLaterReplays(t *testing.T) {
	both(t, func(g *gpu) {
		p, affine := g.zeros(8), g.kernel("affine")
		var last []cu.GraphNode
		graph := g.capture(func(s cu.Stream) {
			_, last = g.captureInfo(s)
			assert.Empty(g.t, last)
			g.ok(g.LaunchKernel(g.c, launch(affine, 1, p, uint32(10), uint32(1)), s))
			_, last = g.captureInfo(s)
		})
		require.Len(g.t, last, 1)
		exec, node := g.instantiate(graph), last[0]
		replay := func() { g.ok(g.GraphLaunch(g.c, exec, g.s)) }

		replay()
		g.ok(g.GraphExecKernelNodeSetParams(g.c, exec, node, launch(affine, 2, p, uint32(10), uint32(2))))
		replay()
		g.ok(g.GraphNodeSetEnabled(g.c, exec, node, false))
		replay()
		g.ok(g.GraphExecKernelNodeSetParams(g.c, exec, node, launch(affine, 1, p, uint32(10), uint32(3))))
		replay()
		g.ok(g.GraphNodeSetEnabled(g.c, exec, node, true))
		assert.Error(g.t, g.GraphExecKernelNodeSetParams(g.c, exec, node, launch(affine, 4096, p, uint32(0), uint32(0))))
		replay()
		g.sync()
		assert.Equal(g.t, []uint32{123, 2}, g.words(p, 2))

		outside, _ := g.captureInfo(g.s)
		assert.Zero(g.t, outside)
	})
}

func TestAChildGraphCanBeReplacedByOneOfTheSameShape(t *testing.T) {
	both(t, func(g *gpu) {
		p, affine := g.zeros(12), g.kernel("affine")
		appendDigit := func(s cu.Stream, digit uint32) {
			g.ok(g.LaunchKernel(g.c, launch(affine, 1, p, uint32(10), digit), s))
		}
		child := func(digit uint32, copyTo cu.DevicePtr) cu.Graph {
			return g.capture(func(s cu.Stream) {
				appendDigit(s, digit)
				g.ok(g.MemcpyAsync(g.c, copyTo, p, 4, s))
			})
		}
		first := child(2, p+4)
		var node cu.GraphNode
		parent := g.capture(func(s cu.Stream) {
			appendDigit(s, 1)
			graph, last := g.captureInfo(s)
			node = testutil.Must(g.GraphAddChildGraphNode(g.c, graph, last, first))(g.t)
			g.ok(g.StreamUpdateCaptureDependencies(g.c, s, node))
			appendDigit(s, 3)
		})
		exec := g.instantiate(parent)
		g.ok(g.GraphLaunch(g.c, exec, g.s))
		g.ok(g.GraphExecChildGraphNodeSetParams(g.c, exec, node, child(7, p+8)))
		shorter := g.capture(func(s cu.Stream) { appendDigit(s, 9) })
		g.is(cu.ErrorGraphExecUpdateFailure, g.GraphExecChildGraphNodeSetParams(g.c, exec, node, shorter), "another shape")
		g.ok(g.GraphLaunch(g.c, exec, g.s))
		g.sync()
		assert.Equal(g.t, []uint32{123173, 12, 12317}, g.words(p, 3))

		dot := testutil.Must(g.GraphDebugDotPrint(g.c, parent))(g.t)
		assert.Contains(g.t, dot, "digraph")
		assert.Equal(g.t, 3, strings.Count(dot, "affine"), dot)
	})
}

func TestAGraphRecordsEventsInEachReplay(t *testing.T) {
	both(t, func(g *gpu) {
		start, end := g.event(0), g.event(0)
		g.is(cu.ErrorIllegalState, g.EventRecordWithFlags(g.c, start, g.s), "outside a capture")
		exec := g.instantiate(g.capture(func(s cu.Stream) {
			g.ok(g.EventRecordWithFlags(g.c, start, s))
			g.hostFunc(s, func() { time.Sleep(2 * time.Millisecond) })
			g.ok(g.EventRecordWithFlags(g.c, end, s))
		}))
		g.is(cu.ErrorInvalidHandle, testutil.ErrOf(g.EventElapsedTime(g.c, start, end)), "before a replay")
		g.ok(g.GraphLaunch(g.c, exec, g.s))
		g.eventually(func() (bool, error) { return g.EventQuery(g.c, end) })
		assert.GreaterOrEqual(g.t, testutil.Must(g.EventElapsedTime(g.c, start, end))(g.t), float32(1))
	})
}
