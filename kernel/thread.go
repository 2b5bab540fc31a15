package kernel

import (
	"fmt"
	"iter"

	"github.com/purecuda/purecuda/internal/intrinsic"
)

// WarpSize is the number of threads in a warp.
const WarpSize = 32

// Thread is one of the threads that run a kernel. It is the kernel's first
// parameter, and is passed by value.
type Thread struct {
	// These are for the CPU; a GPU has registers that say the same. The commonest
	// numbers are held here, which helps a kernel stay small enough for Go to inline.
	batch         *Batch
	index, indexY int
}

// Dim is a position or a size in three dimensions.
type Dim struct{ X, Y, Z int }

func (d Dim) String() string { return fmt.Sprintf("(%d, %d, %d)", d.X, d.Y, d.Z) }

// Index returns the thread's number along X in the whole grid:
// BlockIdx().X*BlockDim().X + ThreadIdx().X.
func (t Thread) Index() int {
	if intrinsic.GPU {
		return gridIndex(0)
	}
	return t.index
}

// IndexY is [Thread.Index] along Y.
func (t Thread) IndexY() int {
	if intrinsic.GPU {
		return gridIndex(1)
	}
	return t.indexY
}

// IndexZ is [Thread.Index] along Z.
func (t Thread) IndexZ() int {
	if intrinsic.GPU {
		return gridIndex(2)
	}
	return t.batch.origin.Z + t.batch.z
}

func gridIndex(axis intrinsic.Axis) int {
	return intrinsic.BlockIdx(axis)*intrinsic.BlockDim(axis) + intrinsic.ThreadIdx(axis)
}

// ThreadIdx returns the thread's position in its block.
func (t Thread) ThreadIdx() Dim {
	if intrinsic.GPU {
		return Dim{intrinsic.ThreadIdx(0), intrinsic.ThreadIdx(1), intrinsic.ThreadIdx(2)}
	}
	return Dim{t.index - t.batch.origin.X, t.batch.y, t.batch.z}
}

// BlockIdx returns the block's position in the grid.
func (t Thread) BlockIdx() Dim {
	if intrinsic.GPU {
		return Dim{intrinsic.BlockIdx(0), intrinsic.BlockIdx(1), intrinsic.BlockIdx(2)}
	}
	return t.batch.block.idx
}

// BlockDim returns the size of a block, in threads.
func (t Thread) BlockDim() Dim {
	if intrinsic.GPU {
		return Dim{intrinsic.BlockDim(0), intrinsic.BlockDim(1), intrinsic.BlockDim(2)}
	}
	return t.batch.block.dim
}

// GridDim returns the size of the grid, in blocks.
func (t Thread) GridDim() Dim {
	if intrinsic.GPU {
		return Dim{intrinsic.GridDim(0), intrinsic.GridDim(1), intrinsic.GridDim(2)}
	}
	return t.batch.block.grid.dim
}

// rank numbers the threads of a block, with X changing fastest.
func (t Thread) rank() int {
	at, size := t.ThreadIdx(), t.BlockDim()
	return (at.Z*size.Y+at.Y)*size.X + at.X
}

// Lane returns the thread's number in its warp, from 0 to 31.
func (t Thread) Lane() int {
	if intrinsic.GPU {
		return int(intrinsic.Pure[uint32]("mov.u32 $0, %laneid;") & (WarpSize - 1))
	}
	return t.rank() & (WarpSize - 1)
}

// Warp returns the warp's number in its block. Warps take the block's threads in
// order, with X changing fastest.
func (t Thread) Warp() int { return t.rank() >> 5 }

// Range shares the numbers from 0 to n-1 among the grid's threads along X, so
// that a grid of any size covers them. It is a grid-stride loop: the thread gets
// [Thread.Index], and then that plus the grid's width, and so on.
//
//	for i := range t.Range(len(x)) {
//		x[i] *= a
//	}
func (t Thread) Range(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := t.Index(); i < n; i += t.gridWidth() {
			if !yield(i) {
				return
			}
		}
	}
}

func (t Thread) gridWidth() int {
	if intrinsic.GPU {
		return intrinsic.GridDim(0) * intrinsic.BlockDim(0)
	}
	return t.batch.gridWidth
}
