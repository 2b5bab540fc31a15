package interp

import (
	"strconv"
	"strings"
	"time"

	"github.com/purecuda/purecuda/internal/ptx"
)

// dimensions are the special registers that have an x, a y and a z.
var dimensions = map[string]func(w *warp, lane int) *[3]uint32{
	"%tid":            func(w *warp, lane int) *[3]uint32 { return &w.grid.threadIndices[w.thread(lane)] },
	"%ntid":           func(w *warp, _ int) *[3]uint32 { return &w.grid.Block },
	"%ctaid":          func(w *warp, _ int) *[3]uint32 { return &w.block.index },
	"%nctaid":         func(w *warp, _ int) *[3]uint32 { return &w.grid.Grid },
	"%clusterid":      func(w *warp, _ int) *[3]uint32 { return &w.cluster.index },
	"%nclusterid":     func(w *warp, _ int) *[3]uint32 { return &w.grid.clusters },
	"%cluster_ctaid":  func(w *warp, _ int) *[3]uint32 { return &w.block.inCluster },
	"%cluster_nctaid": func(w *warp, _ int) *[3]uint32 { return &w.grid.clusterShape },
}

var scalars = map[string]func(w *warp, lane int) uint64{
	"%laneid":              func(_ *warp, lane int) uint64 { return uint64(lane) },
	"%lanemask_eq":         func(_ *warp, lane int) uint64 { return 1 << lane },
	"%lanemask_lt":         func(_ *warp, lane int) uint64 { return 1<<lane - 1 },
	"%lanemask_le":         func(_ *warp, lane int) uint64 { return 2<<lane - 1 },
	"%lanemask_ge":         func(_ *warp, lane int) uint64 { return allLanes << lane },
	"%lanemask_gt":         func(_ *warp, lane int) uint64 { return allLanes << lane << 1 },
	"%warpid":              func(w *warp, _ int) uint64 { return uint64(w.index) },
	"%nwarpid":             func(*warp, int) uint64 { return 64 },
	"%smid":                func(w *warp, _ int) uint64 { return uint64(w.block.id-1) % w.grid.multiprocessors() },
	"%nsmid":               func(w *warp, _ int) uint64 { return w.grid.multiprocessors() },
	"%gridid":              func(*warp, int) uint64 { return 1 },
	"%cluster_ctarank":     func(w *warp, _ int) uint64 { return uint64(w.block.rank) },
	"%cluster_nctarank":    func(w *warp, _ int) uint64 { return uint64(len(w.cluster.blocks)) },
	"%is_explicit_cluster": func(w *warp, _ int) uint64 { return bit(w.grid.Cluster[0] != 0) },
	"%dynamic_smem_size":   func(w *warp, _ int) uint64 { return uint64(w.grid.Shared) },
	"%total_smem_size":     func(w *warp, _ int) uint64 { return w.grid.sharedSize() },
	"%aggr_smem_size":      func(w *warp, _ int) uint64 { return w.grid.sharedSize() + dynamicShared },
	"%clock":               func(w *warp, _ int) uint64 { return w.clock() },
	"%clock64":             func(w *warp, _ int) uint64 { return w.clock() },
	"%clock_hi":            func(w *warp, _ int) uint64 { return w.clock() >> 32 },
	"%globaltimer":         func(w *warp, _ int) uint64 { return w.timer() },
	"%globaltimer_lo":      func(w *warp, _ int) uint64 { return w.timer() },
	"%globaltimer_hi":      func(w *warp, _ int) uint64 { return w.timer() >> 32 },
	// Cooperative groups find the memory for the grid's barrier here.
	"%envreg1": func(w *warp, _ int) uint64 { return bit(w.grid.Cooperative) * workspace >> 32 },
}

// reservedShared is where cooperative groups keep the state of tiles larger than a warp.
var reservedShared = &ptx.Variable{Space: ptx.Shared, Type: ptx.B8, Name: "the reserved array", Dims: []int64{dynamicShared}}

// special returns how to read a special register, or nil if the name is none.
func (d *decoder) special(name ptx.Name) func(w *warp, lane int) uint64 {
	base, selector := name.Split()
	zero := func(*warp, int) uint64 { return 0 }
	if vector := dimensions[base]; vector != nil && len(selector) == 1 {
		if axis := strings.Index("xyz", selector); axis >= 0 {
			return func(w *warp, lane int) uint64 { return uint64(vector(w, lane)[axis]) }
		}
		return zero
	}
	if read := scalars[string(name)]; read != nil {
		return read
	}
	if part, found := strings.CutPrefix(string(name), "%reserved_smem_offset_"); found {
		offset := d.placeOnce(&variable{Variable: reservedShared}, &d.shared)
		if part == "end" || part == "cap" {
			offset += uint64(reservedShared.Size())
		}
		return func(w *warp, _ int) uint64 { return w.origin(sharedSpace) + offset }
	}
	for _, family := range []string{"%envreg", "%pm"} {
		number, found := strings.CutPrefix(strings.TrimSuffix(string(name), "_64"), family)
		if n, err := strconv.Atoi(number); found && err == nil && n < 32 {
			return zero
		}
	}
	return nil
}

// specialRow returns a row that holds a special register when the instruction runs.
func (d *decoder) specialRow(name ptx.Name, read func(w *warp, lane int) uint64) operand {
	if strings.HasPrefix(string(name), "%tid") || strings.HasPrefix(string(name), "%lane") {
		return d.computed(read)
	}
	result := d.temporary()
	d.prepare(func(w *warp, mask uint32) { fill(w.row(result), mask, read(w, 0)) })
	return result
}

// cyclesPerStep makes the clock advance about as fast, in real time, as a GPU's does.
const cyclesPerStep = 64

// clock counts the instructions that the cluster has run, so it is the same in every run.
func (w *warp) clock() uint64 {
	w.cluster.activity |= readClock
	return w.cluster.steps * cyclesPerStep
}

// timer is the real time in nanoseconds, because kernels use it to wait for the host.
func (w *warp) timer() uint64 {
	w.polled = true
	w.cluster.activity |= readTimer
	return uint64(processStart.UnixNano() + int64(time.Since(processStart)))
}

var processStart = time.Now()

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
