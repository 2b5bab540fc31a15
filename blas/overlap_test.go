package blas

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/core"
)

func viewAt(addr int, number calls.Number, count, rows, cols, stride, batchStride int) *view {
	return &view{
		memory: core.NewSpan(new(core.Object), cu.DevicePtr(addr), 1<<20), number: number,
		count: count, rows: rows, cols: cols, stride: stride, batchStride: batchStride,
	}
}

// countBytes adds 1 to uses for each byte of each element of v.
func countBytes(uses map[int]int, v *view) (shared bool) {
	size := v.number.Size()
	for m := range v.count {
		for i := range v.rows {
			for b := range v.cols * size {
				at := int(v.memory.Addr()) + (m*v.batchStride+i*v.stride)*size + b
				uses[at]++
				shared = shared || uses[at] > 1
			}
		}
	}
	return shared
}

func shareAByte(v, w *view) bool {
	first, second := map[int]int{}, map[int]int{}
	countBytes(first, v)
	countBytes(second, w)
	for at := range first {
		if second[at] > 0 {
			return true
		}
	}
	return false
}

func TestNoOverlapIsMissed(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	random := func() *view {
		number, cols := []calls.Number{calls.Int8, calls.Float16, calls.Float32}[r.IntN(3)], 1+r.IntN(3)
		return viewAt(number.Size()*r.IntN(24), number, 1+r.IntN(3), 1+r.IntN(3), cols, cols+r.IntN(10), r.IntN(24))
	}
	interleavedButAccepted := 0
	for range 10_000 {
		v, w := random(), random()
		if !mayOverlap(v, w) {
			require.False(t, shareAByte(v, w), "%+v and %+v", v, w)
			if v.extent().Overlaps(w.extent()) {
				interleavedButAccepted++
			}
		}
		if !v.overlapsItself() {
			require.False(t, countBytes(map[int]int{}, v), "%+v", v)
		}
	}
	assert.Greater(t, interleavedButAccepted, 100)
}

func TestOverlapIsExactForBlocksOfOneMatrix(t *testing.T) {
	const rows, cols, stride = 4, 4, 5
	var blocks []*view
	for first := range rows * cols {
		for last := range rows * cols {
			i0, j0, i1, j1 := first/cols, first%cols, last/cols+1, last%cols+1
			if i0 < i1 && j0 < j1 {
				blocks = append(blocks, viewAt(64+2*(i0*stride+j0), calls.Float16, 1, i1-i0, j1-j0, stride, 0))
			}
		}
	}
	for _, v := range blocks {
		for _, w := range blocks {
			require.Equal(t, shareAByte(v, w), mayOverlap(v, w), "%+v and %+v", v, w)
		}
	}
}
