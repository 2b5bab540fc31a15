package libcuda

import (
	"github.com/purecuda/purecuda/driver/cu"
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
