package sim

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// LaunchKernel implements [calls.Modules]. Unlike the real one, it allocates.
func (s *Sim) LaunchKernel(c cu.Context, l *calls.Launch, h cu.Stream) error {
	st, err := s.enterStream("cuLaunchKernel", c, h)
	defer s.leave()
	if err != nil {
		return err
	}
	w, err := s.launchWork(st.ctx, l)
	if err != nil {
		return err
	}
	return s.submit(st, w)
}

// launchWork checks a launch, and returns the work that runs it.
func (s *Sim) launchWork(x *context, l *calls.Launch) (*work, error) {
	f, err := find[*function](s, x, "kernel", uintptr(l.Function))
	if err != nil {
		return nil, err
	}
	grid := Grid{Blocks: l.Grid, Threads: l.Block, Cluster: l.Cluster, Shared: l.Shared}
	if grid.Cluster == [3]uint32{} {
		grid.Cluster = f.cluster
	}
	if err := f.checkShape(&grid); err != nil {
		return nil, err
	}
	if err := f.checkCluster(&grid); err != nil {
		return nil, err
	}
	if l.Cooperative {
		if !f.ctx.dev.has(cu.DeviceAttributeCooperativeLaunch) {
			return nil, cu.ErrorNotSupported
		}
		if volume(l.Grid) > uint64(f.resident(int(volume(l.Block)), int(l.Shared))) {
			return nil, cu.ErrorCooperativeLaunchTooLarge
		}
	}
	if len(l.Args) != len(f.params) {
		return nil, s.violate(cu.ErrorInvalidValue, "kernel %s takes %d arguments and is given %d", f.name, len(f.params), len(l.Args))
	}
	for i, p := range f.params {
		if len(l.Args[i]) != p.size {
			return nil, s.violate(cu.ErrorInvalidValue, "argument %d of kernel %s has %d bytes, not %d", i, f.name, len(l.Args[i]), p.size)
		}
	}
	if f.kernel == nil {
		return s.interpret(f, grid, l)
	}
	return s.bind(f, grid, l.Args), nil
}

func volume(d [3]uint32) uint64 { return uint64(d[0]) * uint64(d[1]) * uint64(d[2]) }

func (f *function) checkShape(g *Grid) error {
	d := f.ctx.dev.attrs
	for i := range cu.DeviceAttribute(3) {
		if g.Blocks[i] == 0 || int64(g.Blocks[i]) > int64(d[cu.DeviceAttributeMaxGridDimX+i]) ||
			g.Threads[i] == 0 || int64(g.Threads[i]) > int64(d[cu.DeviceAttributeMaxBlockDimX+i]) {
			return cu.ErrorInvalidValue
		}
	}
	if volume(g.Threads) > uint64(f.attrs[cu.FuncAttributeMaxThreadsPerBlock]) ||
		f.threads[0] > 0 && g.Threads != f.threads ||
		int64(g.Shared) > int64(f.attrs[cu.FuncAttributeMaxDynamicSharedSizeBytes]) {
		return cu.ErrorInvalidValue
	}
	return nil
}

func (f *function) checkCluster(g *Grid) error {
	if g.Cluster == [3]uint32{} {
		return nil
	}
	if !f.ctx.dev.has(cu.DeviceAttributeClusterLaunch) {
		return cu.ErrorNotSupported
	}
	for i, n := range g.Cluster {
		if n == 0 || g.Blocks[i]%n != 0 {
			return cu.ErrorInvalidClusterSize
		}
	}
	const portable = 8
	if volume(g.Cluster) > portable<<f.attrs[cu.FuncAttributeNonPortableClusterSizeAllowed] ||
		f.cluster[0] > 0 && g.Cluster != f.cluster {
		return cu.ErrorInvalidClusterSize
	}
	return nil
}
