package torture

import (
	"context"

	"github.com/purecuda/purecuda/async/tile"
)

type tensor = tile.Tensor[float32]

// onMatrices is the trial of an operation on two square matrices, whose kernels
// may have yet to be loaded. want gives the result's elements.
func (r *rig) onMatrices(run func(dst, src tensor) error, want func(dst, src []float32, row, col int) float32) trial {
	x, y, result := r.data()[:few], r.data()[:few], make([]float32, few)
	dst, src := r.holding("target", x), r.holding("source", y)
	for i := range result {
		result[i] = want(x, y, i/side, i%side)
	}
	return r.yields(dst, result, func(context.Context) error { return run(tile.Of(dst, side, side), tile.Of(src, side, side)) })
}

func tileOperations() []operation {
	return []operation{
		{"tile.Preload", 0, func(r *rig) trial {
			return trial{run: func(context.Context) error { return tile.Preload(r.dev) }}
		}},
		{"tile.Copy", 0, func(r *rig) trial {
			return r.onMatrices(func(dst, src tensor) error { return tile.Copy(r.s, dst, src) },
				func(_, src []float32, row, col int) float32 { return src[row*side+col] })
		}},
		{"tile.Transpose", 0, func(r *rig) trial {
			return r.onMatrices(func(dst, src tensor) error { return tile.Transpose(r.s, dst, src) },
				func(_, src []float32, row, col int) float32 { return src[col*side+row] })
		}},
		{"tile.Reduce", 0, func(r *rig) trial {
			return r.onMatrices(func(dst, src tensor) error { return tile.Reduce(r.s, tile.Add, dst, src, tile.Prefer(tile.Bulk)) },
				func(dst, src []float32, row, col int) float32 { return dst[row*side+col] + src[row*side+col] })
		}},
		{"tile.NewTensorMap", hopper, func(r *rig) trial {
			t := tile.Of(r.zeros("buffer"), r.n/side, side)
			return asking(func() (tile.TensorMap, error) { return tile.NewTensorMap(t, []int{8, side}) }, func(m tile.TensorMap) bool { return m != tile.TensorMap{} })
		}},
	}
}
