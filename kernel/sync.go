package kernel

import (
	"sync/atomic"

	"github.com/purecuda/purecuda/internal/intrinsic"
)

// Sync waits until every thread of the block has reached a Sync or has ended.
// Each then sees what the others wrote before it. It is CUDA's __syncthreads.
func (t Thread) Sync() {
	if intrinsic.GPU {
		intrinsic.Volatile[intrinsic.None]("barrier.sync 0;")
		return
	}
	t.meetBlock("Sync", 0)
}

// SyncCount is [Thread.Sync], and returns how many threads passed true.
// All the threads that meet there must use SyncCount.
func (t Thread) SyncCount(vote bool) int {
	if intrinsic.GPU {
		return int(intrinsic.Volatile[uint32]("barrier.red.popc.u32 $0, 0, $1;", vote))
	}
	return t.meetBlock("SyncCount", oneIf(vote)).votes
}

func oneIf(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// Fence keeps the thread's reads and writes before it ahead of those after it, as
// every thread of the grid sees them. It does not wait for other threads. Use it
// with [AtomicAdd] to publish a result; package sync/atomic needs none.
func (t Thread) Fence() {
	if intrinsic.GPU {
		intrinsic.Volatile[intrinsic.None]("fence.sc.gpu;")
	}
	// On the CPU, the atomic operations that make a fence observable are fences.
}

// FenceBlock is [Thread.Fence] for the threads of the block alone, and cheaper.
func (t Thread) FenceBlock() {
	if intrinsic.GPU {
		intrinsic.Volatile[intrinsic.None]("fence.sc.cta;")
	}
}

// FenceSystem is [Thread.Fence] for the host and other GPUs too.
func (t Thread) FenceSystem() {
	if intrinsic.GPU {
		intrinsic.Volatile[intrinsic.None]("fence.sc.sys;")
	}
}

// BlockReduce combines the values of all the block's threads that have not ended,
// and returns the result to each. All of them must call it, and it includes a
// [Thread.Sync]. combine is associative and commutative.
//
// The order of combining depends only on which threads take part, so a sum of
// floats is the same in every run, on the GPU and on the CPU.
func BlockReduce[T Word](t Thread, v T, combine func(a, b T) T) T {
	if !intrinsic.GPU {
		return reduceOnCPU(t.gatherBlock("BlockReduce", toBits(v)), combine)
	}
	type partials struct {
		values [maxThreads / WarpSize]T
		warps  uint32 // a bit for each that has written its value, if some threads have ended
	}
	p := Shared[partials](t)

	v, lanes := warpReduceOnGPU(t, v, combine)
	warp := t.Warp() & (WarpSize - 1)
	leader := lanes&(1<<uint(t.Lane())-1) == 0
	if leader {
		p.values[warp] = v
	}
	if threads := t.BlockDim().count(); t.SyncCount(true) == threads {
		v = p.values[0]
		for w := 1; w < (threads+WarpSize-1)>>5; w++ {
			v = combine(v, p.values[w&(WarpSize-1)])
		}
	} else {
		atomic.StoreUint32(&p.warps, 0)
		t.Sync()
		if leader {
			atomic.OrUint32(&p.warps, 1<<uint(warp))
		}
		t.Sync()
		v = p.values[lowestBit(p.warps)]
		for rest := p.warps & (p.warps - 1); rest != 0; rest &= rest - 1 {
			v = combine(v, p.values[lowestBit(rest)])
		}
	}
	t.Sync() // so that the next call in a loop does not overwrite what is being read
	return v
}

// BlockSum is [BlockReduce] with addition.
func BlockSum[T Word](t Thread, v T) T { return BlockReduce(t, v, add[T]) }

// BlockMin is [BlockReduce] with Go's min.
func BlockMin[T Word](t Thread, v T) T { return BlockReduce(t, v, lesser[T]) }

// BlockMax is [BlockReduce] with Go's max.
func BlockMax[T Word](t Thread, v T) T { return BlockReduce(t, v, greater[T]) }

func add[T Number](a, b T) T     { return a + b }
func lesser[T Number](a, b T) T  { return min(a, b) }
func greater[T Number](a, b T) T { return max(a, b) }
