package libcuda

import (
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

func (*table) StreamBeginCapture(c cu.Context, s cu.Stream) error {
	return cuStreamBeginCapture_v2(c, s, cu.StreamCaptureModeRelaxed).Err()
}

func (*table) StreamEndCapture(c cu.Context, s cu.Stream) (cu.Graph, error) {
	var g cu.Graph
	r := cuStreamEndCapture(c, s, &g)
	return g, r.Err()
}

func (*table) StreamIsCapturing(c cu.Context, s cu.Stream) (bool, error) {
	var status cu.StreamCaptureStatus
	r := cuStreamIsCapturing(c, s, &status)
	return status != cu.StreamCaptureStatusNone, r.Err()
}

func (*table) GraphDestroy(c cu.Context, g cu.Graph) error {
	return cuGraphDestroy(c, g).Err()
}

func (*table) GraphInstantiate(c cu.Context, g cu.Graph) (cu.GraphExec, error) {
	var exec cu.GraphExec
	r := cuGraphInstantiateWithFlags(c, &exec, g, 0)
	return exec, r.Err()
}

func (*table) GraphExecDestroy(c cu.Context, g cu.GraphExec) error {
	return cuGraphExecDestroy(c, g).Err()
}

func (*table) GraphLaunch(c cu.Context, g cu.GraphExec, s cu.Stream) error {
	return cuGraphLaunch(c, g, s).Err()
}

func (*table) StreamGetCaptureInfo(c cu.Context, s cu.Stream) (g cu.Graph, last []cu.GraphNode, err error) {
	var (
		status cu.StreamCaptureStatus
		first  *cu.GraphNode
		n      uint64
	)
	r := cuStreamGetCaptureInfo_v2(c, s, &status, nil, &g, &first, &n)
	if r != cu.Success || status != cu.StreamCaptureStatusActive {
		return 0, nil, r.Err()
	}
	// The array is the driver's, and changes with the next call on the stream.
	return g, slices.Clone(unsafe.Slice(first, n)), nil
}

func (*table) StreamUpdateCaptureDependencies(c cu.Context, s cu.Stream, node cu.GraphNode) error {
	return cuStreamUpdateCaptureDependencies(c, s, &node, 1, uint32(cu.StreamSetCaptureDependencies)).Err()
}

func (*table) EventRecordWithFlags(c cu.Context, e cu.Event, s cu.Stream) error {
	return cuEventRecordWithFlags(c, e, s, uint32(cu.EventRecordExternal)).Err()
}

func (*table) GraphAddChildGraphNode(c cu.Context, g cu.Graph, after []cu.GraphNode, child cu.Graph) (node cu.GraphNode, err error) {
	var first *cu.GraphNode
	if len(after) > 0 {
		first = &after[0]
	}
	r := cuGraphAddChildGraphNode(c, &node, g, first, uint64(len(after)), child)
	return node, r.Err()
}

// GraphDebugDotPrint goes through a temporary file, because the driver writes only to a path.
func (*table) GraphDebugDotPrint(c cu.Context, g cu.Graph) (string, error) {
	dir, err := os.MkdirTemp("", "purecuda-graph")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }() // the picture is good even if its file stays
	path := filepath.Join(dir, "graph.dot")
	if err := cuGraphDebugDotPrint(c, g, cString(path), 0).Err(); err != nil {
		return "", err
	}
	dot, err := os.ReadFile(path)
	return string(dot), err
}

func (t *table) GraphExecKernelNodeSetParams(c cu.Context, g cu.GraphExec, node cu.GraphNode, l *calls.Launch) error {
	scratch, args := t.pointToArgs(l)
	scratch.node = cu.KernelNodeParams{
		Func: l.Function, KernelParams: args, SharedMemBytes: l.Shared,
		GridDimX: l.Grid[0], GridDimY: l.Grid[1], GridDimZ: l.Grid[2],
		BlockDimX: l.Block[0], BlockDimY: l.Block[1], BlockDimZ: l.Block[2],
	}
	return cuGraphExecKernelNodeSetParams_v2(c, g, node, &scratch.node).Err()
}

func (*table) GraphExecChildGraphNodeSetParams(c cu.Context, g cu.GraphExec, node cu.GraphNode, child cu.Graph) error {
	return cuGraphExecChildGraphNodeSetParams(c, g, node, child).Err()
}

func (*table) GraphNodeSetEnabled(c cu.Context, g cu.GraphExec, node cu.GraphNode, enabled bool) error {
	var flag uint32
	if enabled {
		flag = 1
	}
	return cuGraphNodeSetEnabled(c, g, node, flag).Err()
}
