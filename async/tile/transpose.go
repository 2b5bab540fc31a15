package tile

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/core"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// A matrix with a side of at most thinSide would leave tiles nearly empty.
const thinSide = 8

// transpose queues a transpose. Its job's axes are the source's rows, its
// columns and the planes.
func (o *operation) transpose() error {
	turned := o.src
	turned.dims[0], turned.dims[1] = turned.dims[1], turned.dims[0]
	j := boxJob(&o.dst, &turned)

	width := o.dst.width
	to, from := o.addresses(&j)
	thin := min(j.axes[1].n, j.axes[2].n) <= thinSide && o.prefer == 0
	if thin || width > alignment(to|from|width) {
		// The copy kernels take any strides, and elements of any size. With the
		// shorter side innermost, they pass over each tensor only once.
		if j.axes[2].n < j.axes[1].n {
			j.axes[1], j.axes[2] = j.axes[2], j.axes[1]
		}
		return o.box(j)
	}
	j.drop(0)
	return j.cut(o.maxCount, func(j job) error { return o.launchTranspose(&j) })
}

func (o *operation) launchTranspose(j *job) error {
	rows, cols, planes, width := j.axes[0], j.axes[1], j.axes[2], o.dst.width
	to, from := o.addresses(j)
	vectors := alignment(to|from|rows.src|cols.dst|planes.dst|planes.src|rows.n*width|cols.n*width) == tk.Vector
	k, kernel, err := o.choose(tk.Transpose, width, vectors, vectors && fitsMap(j))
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
