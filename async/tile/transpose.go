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
	task := o.transposeTask(&tiled)
	if task == tk.Copy || width > alignment(to|from|width) {
		// The copy kernels take any strides, and elements of any size. With the
		// shorter side innermost, they pass over each tensor only once.
		if j.axes[2].n < j.axes[1].n {
			j.axes[1], j.axes[2] = j.axes[2], j.axes[1]
		}
		return o.box(j)
	}
	return tiled.split(o.maxCount, func(j job) error { return o.launchTranspose(&j, task) })
}

const (
	// Tiles would be so empty that other kernels are faster: the narrow one up to
	// maxNarrowCols, and otherwise a copy kernel if either side is up to maxUntiledSide.
	maxNarrowCols  = 15
	maxUntiledSide = 8

	// Shifting an unaligned transpose's columns can add a row of tiles, which pays only if
	// there are several.
	minUnalignedRows = 512
)

// transposeTask returns the kind of kernel that suits a job. A path that the caller
// prefers always gets tiles.
func (o *operation) transposeTask(j *job) tk.Task {
	rows, cols, width := j.axes[0], j.axes[1], o.dst.width
	if o.prefer == 0 {
		switch {
		case rows.n > maxUntiledSide && 1 < cols.n && cols.n <= maxNarrowCols && o.has(tk.TransposeNarrow, tk.Plain, width):
			return tk.TransposeNarrow
		case min(rows.n, cols.n) <= maxUntiledSide:
			return tk.Copy
		}
	}
	to, _ := o.addresses(j)
	wanted := o.prefer == Pipelined || o.prefer == 0 && rows.n >= minUnalignedRows
	if wanted && (to|cols.dst)%tk.Sector != 0 && !o.vectorRows(j) && o.has(tk.TransposeUnaligned, tk.Pipelined, width) {
		return tk.TransposeUnaligned
	}
	return tk.Transpose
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

func (o *operation) launchTranspose(j *job, task tk.Task) error {
	rows, cols, planes, width := j.axes[0], j.axes[1], j.axes[2], o.dst.width
	vectors := o.vectorRows(j)
	k, kernel, err := o.choose(task, width, vectors || task == tk.TransposeUnaligned, vectors && fitsTensorMap(j))
	if err != nil {
		return err
	}
	var tiles tk.Order
	switch task {
	case tk.TransposeNarrow:
		const warp = 32
		group := min(warp, ceilDiv(rows.n, k.Steps))
		tiles = tk.NewOrder(group, ceilDiv(rows.n, group*k.Steps), planes.n)
	case tk.TransposeUnaligned:
		tiles = tk.NewOrder(ceilDiv(rows.n+tk.Sector/width-1, k.Rows), ceilDiv(cols.n, k.Side), planes.n)
	default:
		tiles = tk.NewOrder(ceilDiv(rows.n, k.Side), ceilDiv(cols.n, k.Side), planes.n)
	}
	config := driver.LaunchConfig{Grid: driver.Dim{X: int(tiles.Count)}, Block: driver.Dim{X: k.Threads}}
	if task == tk.TransposeNarrow {
		config = driver.Cover(int(tiles.Count), k.Threads)
	}
	if k.Path == tk.Bulk {
		return o.launchBulkTranspose(j, k, kernel, config, tiles)
	}
	return o.stream.Launch(kernel, config, core.Ref(o.dst.memory.Sub(j.dst, 0)), core.Ref(o.src.memory.Sub(j.src, 0)), tk.Matrices{
		DstRow: int64(cols.dst), DstPlane: int64(planes.dst), SrcRow: int64(rows.src), SrcPlane: int64(planes.src),
		Rows: uint32(rows.n), Cols: uint32(cols.n), Tiles: tiles,
	})
}
