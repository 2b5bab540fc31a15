package tile

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/core"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// transpose queues a transpose. Its job's axes are the source's rows, its
// columns and the planes.
func (o *operation) transpose() error {
	transposed := o.src
	transposed.dims[0], transposed.dims[1] = transposed.dims[1], transposed.dims[0]
	j := boxJob(&o.dst, &transposed)

	tiled := j
	tiled.drop(0)

	width := o.dst.width
	to, from := o.addresses(&j)
	if o.prefer == 0 && o.tooNarrowToTile(&tiled) || width > alignment(to|from|width) {
		// The copy kernels take any strides, and elements of any size. With the
		// shorter side innermost, they pass over each tensor only once.
		if j.axes[2].n < j.axes[1].n {
			j.axes[1], j.axes[2] = j.axes[2], j.axes[1]
		}
		return o.box(j)
	}
	return tiled.split(o.maxCount, func(j job) error { return o.launchTranspose(&j) })
}

// tooNarrowToTile reports whether tiles would be so empty that a copy kernel is faster.
// With exactly 8 columns, tiles are faster only if cp.async can fill them.
func (o *operation) tooNarrowToTile(j *job) bool {
	const side = 8
	rows, cols := j.axes[0].n, j.axes[1].n
	return rows <= side || cols < side || cols == side && (!o.has(tk.Transpose, tk.Pipelined, o.dst.width) || !o.vectorRows(j))
}

// vectorRows reports whether every row of both matrices is whole, aligned vectors.
func (o *operation) vectorRows(j *job) bool {
	rows, cols, width := j.axes[0], j.axes[1], o.dst.width
	to, from := o.addresses(j)
	bits := to | from | rows.src | cols.dst | rows.n*width | cols.n*width
	for _, planes := range j.axes[2:j.rank] {
		bits |= planes.dst | planes.src
	}
	return alignment(bits) == tk.Vector
}

func (o *operation) launchTranspose(j *job) error {
	rows, cols, planes, width := j.axes[0], j.axes[1], j.axes[2], o.dst.width
	vectors := o.vectorRows(j)
	k, kernel, err := o.choose(tk.Transpose, width, vectors, vectors && fitsTensorMap(j))
	if err != nil {
		return err
	}
	tiles := tk.NewOrder(ceilDiv(rows.n, k.Side), ceilDiv(cols.n, k.Side), planes.n)
	config := driver.LaunchConfig{Grid: driver.Dim{X: int(tiles.Count)}, Block: driver.Dim{X: k.Threads}}
	if k.Path == tk.Bulk {
		return o.launchBulkTranspose(j, k, kernel, config, tiles)
	}
	return o.stream.Launch(kernel, config, core.Ref(o.dst.memory.Sub(j.dst, 0)), core.Ref(o.src.memory.Sub(j.src, 0)), tk.Matrices{
		DstRow: int64(cols.dst), DstPlane: int64(planes.dst), SrcRow: int64(rows.src), SrcPlane: int64(planes.src),
		Rows: uint32(rows.n), Cols: uint32(cols.n), Tiles: tiles,
	})
}
