package tile

import (
	"slices"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/tensormap"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// tileBytes is the size of a tile to copy or reduce.
const tileBytes = 2048

func fitsTensorMap(j *job) bool {
	return !slices.ContainsFunc(j.axes[:j.rank], func(a axis) bool { return int64(max(a.dst, a.src)) >= strideLimit })
}

// mapRegion is a tensor of rank 3 to be mapped, innermost first.
type mapRegion struct {
	corner     int
	n, strides [3]int
}

// tensorMapOf maps a part of w's memory, in elements of strides[0] bytes.
func (o *operation) tensorMapOf(w *window, g mapRegion, dataType uint32, box [3]uint32, nan bool) (core.Packed, error) {
	t := calls.Tiling{DataType: dataType, Rank: 3, Base: w.memory.Sub(g.corner, 0).Addr()}
	for i := range 3 {
		t.Dims[i], t.Box[i], t.ElementStrides[i] = uint64(g.n[i]), box[i], 1
		if i > 0 {
			t.Strides[i-1] = uint64(max(g.strides[i], tk.Vector))
		}
	}
	if nan {
		t.OOBFill = fillNaN
	}
	return encode(o.kernels.dev, w.memory, &t)
}

func (o *operation) launchBulkBox(j *job, k *tk.Kernel, kernel *driver.Kernel) error {
	// A tile is at most 256 elements wide, so all types move as words, unless the
	// engine has to know which NaN to pad with.
	width, dataType := 4, uint32(tensormap.Uint32)
	if o.src.nan {
		width, dataType = o.src.width, o.number.mapDataType
	}

	dst, src := mapRegion{corner: j.dst}, mapRegion{corner: j.src}
	params := tk.Tiles{Arithmetic: o.arithmetic()}
	var tiles [3]int
	bytes := width
	for i, a := range j.axes[:3] {
		scale := 1
		if i == 0 {
			scale = tk.Vector / width
		}
		dst.n[i], dst.strides[i] = a.n*scale, a.dst
		src.n[i], src.strides[i] = a.length*scale, a.src
		src.corner += a.first * a.src

		side := min(dst.n[i], maxBoxSide, tileBytes/bytes)
		bytes *= side
		tiles[i] = ceilDiv(dst.n[i], side)
		params.Side[i], params.Origin[i] = uint32(side), int32(-a.first*scale)
	}
	params.Order, params.Bytes = tk.NewOrder(tiles[0], tiles[1], tiles[2]), uint32(bytes)

	to, err := o.tensorMapOf(&o.dst, dst, dataType, params.Side, false)
	if err != nil {
		return err
	}
	from, err := o.tensorMapOf(&o.src, src, dataType, params.Side, o.src.nan)
	if err != nil {
		return err
	}
	config := driver.LaunchConfig{Grid: driver.Dim{X: int(params.Order.Count)}, Block: driver.Dim{X: k.Threads}, SharedMemory: bytes}
	if k.Task == tk.Reduce {
		config.SharedMemory += ceilDiv(bytes, 128) * 128
	}
	return o.stream.Launch(kernel, config, to, from, params)
}

func (o *operation) launchBulkTranspose(j *job, k *tk.Kernel, kernel *driver.Kernel, config driver.LaunchConfig, tiles tk.Order) error {
	rows, cols, planes := j.axes[0], j.axes[1], j.axes[2]
	dataType, box := integer(k.Width, false).mapDataType, [3]uint32{uint32(k.Side), uint32(k.Side), 1}
	to, err := o.tensorMapOf(&o.dst, mapRegion{j.dst, [3]int{rows.n, cols.n, planes.n}, [3]int{k.Width, cols.dst, planes.dst}}, dataType, box, false)
	if err != nil {
		return err
	}
	from, err := o.tensorMapOf(&o.src, mapRegion{j.src, [3]int{cols.n, rows.n, planes.n}, [3]int{k.Width, rows.src, planes.src}}, dataType, box, false)
	if err != nil {
		return err
	}
	return o.stream.Launch(kernel, config, to, from, tk.Tiles{Order: tiles})
}
