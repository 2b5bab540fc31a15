package calls

import "github.com/purecuda/purecuda/driver/cu"

// Graphs captures, changes and replays graphs.
type Graphs interface {
	// StreamBeginCapture starts a capture in relaxed mode.
	StreamBeginCapture(c cu.Context, s cu.Stream) error
	StreamEndCapture(c cu.Context, s cu.Stream) (cu.Graph, error)
	// StreamIsCapturing is true also for a capture that has been invalidated.
	StreamIsCapturing(c cu.Context, s cu.Stream) (bool, error)
	// StreamGetCaptureInfo returns the graph that s is being captured into, and the
	// nodes that its next node will depend on. Both are zero outside a valid capture.
	StreamGetCaptureInfo(c cu.Context, s cu.Stream) (cu.Graph, []cu.GraphNode, error)
	// StreamUpdateCaptureDependencies makes the next node of s depend on this one alone.
	StreamUpdateCaptureDependencies(c cu.Context, s cu.Stream, node cu.GraphNode) error
	// EventRecordWithFlags adds a node that records e in every replay. s is being captured.
	EventRecordWithFlags(c cu.Context, e cu.Event, s cu.Stream) error

	// GraphAddChildGraphNode adds a node that runs a copy of child.
	GraphAddChildGraphNode(c cu.Context, g cu.Graph, after []cu.GraphNode, child cu.Graph) (cu.GraphNode, error)
	// GraphDebugDotPrint returns g in Graphviz's DOT language.
	GraphDebugDotPrint(c cu.Context, g cu.Graph) (string, error)
	GraphDestroy(c cu.Context, g cu.Graph) error

	GraphInstantiate(c cu.Context, g cu.Graph) (cu.GraphExec, error)
	GraphExecDestroy(c cu.Context, g cu.GraphExec) error
	GraphLaunch(c cu.Context, g cu.GraphExec, s cu.Stream) error

	// These three change later launches of g, and not those already queued. The
	// node is one of the graph that g was instantiated from, which still exists.

	// GraphExecKernelNodeSetParams does not allocate. The node keeps its Cluster and Cooperative.
	GraphExecKernelNodeSetParams(c cu.Context, g cu.GraphExec, node cu.GraphNode, l *Launch) error
	// GraphExecChildGraphNodeSetParams needs a child with the same nodes and edges as before.
	GraphExecChildGraphNodeSetParams(c cu.Context, g cu.GraphExec, node cu.GraphNode, child cu.Graph) error
	GraphNodeSetEnabled(c cu.Context, g cu.GraphExec, node cu.GraphNode, enabled bool) error
}
