package kernel

import (
	"math/bits"

	"github.com/purecuda/purecuda/internal/intrinsic"
)

const allLanes = 1<<WarpSize - 1

// SyncWarp is [Thread.Sync] for the lanes of a warp.
func (t Thread) SyncWarp() {
	if intrinsic.GPU {
		intrinsic.Volatile[intrinsic.None]("bar.warp.sync 0xffffffff;")
		return
	}
	t.meetWarp("SyncWarp", 0)
}

// Ballot returns a bit for each lane of the warp that passed true. Like every
// warp operation, it must be called by all the lanes that have not ended.
func (t Thread) Ballot(vote bool) uint32 {
	if intrinsic.GPU {
		return intrinsic.Volatile[uint32]("vote.sync.ballot.b32 $0, $1, 0xffffffff;", vote)
	}
	var ballot uint32
	for lane, v := range &t.meetWarp("Ballot", oneIf(vote)).warps[0].values {
		ballot |= uint32(v) << lane
	}
	return ballot
}

// Any reports whether any lane of the warp passed true.
func (t Thread) Any(vote bool) bool {
	if intrinsic.GPU {
		return intrinsic.Volatile[bool]("vote.sync.any.pred $0, $1, 0xffffffff;", vote)
	}
	return t.meetWarp("Any", oneIf(vote)).votes > 0
}

// All reports whether every lane of the warp that has not ended passed true.
func (t Thread) All(vote bool) bool {
	if intrinsic.GPU {
		return intrinsic.Volatile[bool]("vote.sync.all.pred $0, $1, 0xffffffff;", vote)
	}
	return t.meetWarp("All", oneIf(!vote)).votes == 0
}

// Shuffle returns the v that another lane of the warp passed. Only the low five
// bits of lane count, as for the distances of the other shuffles.
//
// All the lanes that have not ended must call it. The value from a lane that has
// ended, or that the block does not have, is arbitrary.
func Shuffle[T Number](t Thread, v T, lane int) T {
	if intrinsic.GPU {
		return shuffleOnGPU("shfl.sync.idx.b32 $0, $1, $2, 31, 0xffffffff;", v, lane)
	}
	return shuffleOnCPU(t, "Shuffle", v, lane&(WarpSize-1))
}

// ShuffleUp is [Shuffle] from the lane whose number is less by distance. A lane
// that has none gets its own v.
func ShuffleUp[T Number](t Thread, v T, distance int) T {
	if intrinsic.GPU {
		return shuffleOnGPU("shfl.sync.up.b32 $0, $1, $2, 0, 0xffffffff;", v, distance)
	}
	return shuffleOnCPU(t, "ShuffleUp", v, t.Lane()-distance&(WarpSize-1))
}

// ShuffleDown is [Shuffle] from the lane whose number is greater by distance. A
// lane for which that is over 31 gets its own v.
func ShuffleDown[T Number](t Thread, v T, distance int) T {
	if intrinsic.GPU {
		return shuffleOnGPU("shfl.sync.down.b32 $0, $1, $2, 31, 0xffffffff;", v, distance)
	}
	return shuffleOnCPU(t, "ShuffleDown", v, t.Lane()+distance&(WarpSize-1))
}

// ShuffleXor is [Shuffle] from the lane t.Lane() ^ mask.
func ShuffleXor[T Number](t Thread, v T, mask int) T {
	if intrinsic.GPU {
		return shuffleOnGPU("shfl.sync.bfly.b32 $0, $1, $2, 31, 0xffffffff;", v, mask)
	}
	return shuffleOnCPU(t, "ShuffleXor", v, t.Lane()^mask&(WarpSize-1))
}

func shuffleOnGPU[T Number](instruction string, v T, operand int) T {
	n := uint32(operand) & (WarpSize - 1)
	switch {
	case sizeIs[T](8):
		whole := reinterpret[uint64](v)
		low := intrinsic.Volatile[uint32](instruction, uint32(whole), n)
		high := intrinsic.Volatile[uint32](instruction, uint32(whole>>32), n)
		return reinterpret[T](uint64(high)<<32 | uint64(low))
	case sizeIs[T](4):
		return intrinsic.Volatile[T](instruction, v, n)
	}
	return T(intrinsic.Volatile[uint32](instruction, uint32(v), n))
}

func shuffleOnCPU[T Number](t Thread, op operation, v T, from int) T {
	m := &t.meetWarp(op, toBits(v)).warps[0]
	switch {
	case from < 0 || from >= WarpSize:
		return v
	case m.lanes>>from&1 == 0:
		return fromBits[T](^uint64(0)) // NaN or -1, to be noticed if it is used
	}
	return fromBits[T](m.values[from])
}

// WarpReduce combines the values of all the warp's lanes that have not ended, and
// returns the result to each. All of them must call it. combine is associative
// and commutative.
//
// The order of combining depends only on which lanes take part, so a sum of floats
// is the same in every run, on the GPU and on the CPU.
func WarpReduce[T Word](t Thread, v T, combine func(a, b T) T) T {
	if !intrinsic.GPU {
		return reduceOnCPU(t.meetWarp("WarpReduce", toBits(v)), combine)
	}
	v, _ = warpReduceOnGPU(t, v, combine)
	return v
}

// WarpSum is [WarpReduce] with addition.
func WarpSum[T Word](t Thread, v T) T { return WarpReduce(t, v, add[T]) }

// WarpMin is [WarpReduce] with Go's min.
func WarpMin[T Word](t Thread, v T) T { return WarpReduce(t, v, lesser[T]) }

// WarpMax is [WarpReduce] with Go's max.
func WarpMax[T Word](t Thread, v T) T { return WarpReduce(t, v, greater[T]) }

// warpReduceOnGPU also returns the lanes that took part. A whole warp combines its
// values as a tree, and any other from the lowest lane up.
func warpReduceOnGPU[T Number](t Thread, v T, combine func(a, b T) T) (result T, lanes uint32) {
	if lanes = t.Ballot(true); lanes == allLanes {
		v = combine(v, ShuffleXor(t, v, 16))
		v = combine(v, ShuffleXor(t, v, 8))
		v = combine(v, ShuffleXor(t, v, 4))
		v = combine(v, ShuffleXor(t, v, 2))
		return combine(v, ShuffleXor(t, v, 1)), lanes
	}
	result = Shuffle(t, v, lowestBit(lanes))
	for rest := lanes & (lanes - 1); rest != 0; rest &= rest - 1 {
		result = combine(result, Shuffle(t, v, lowestBit(rest)))
	}
	return result, lanes
}

// reduceOnCPU combines in the GPU's order, but needs only one meeting.
func reduceOnCPU[T Number](m *meeting, combine func(a, b T) T) T {
	m.reduce.Do(func() {
		var partials []T
		for i := range m.warps {
			if m.warps[i].lanes != 0 {
				partials = append(partials, reduceLanes(&m.warps[i], combine))
			}
		}
		result := partials[0]
		for _, v := range partials[1:] {
			result = combine(result, v)
		}
		m.reduced = toBits(result)
	})
	return fromBits[T](m.reduced)
}

func reduceLanes[T Number](m *laneValues, combine func(a, b T) T) T {
	var values [WarpSize]T
	for lane, v := range &m.values {
		values[lane] = fromBits[T](v)
	}
	if m.lanes == allLanes {
		for half := WarpSize / 2; half > 0; half /= 2 {
			for i := range half {
				values[i] = combine(values[i], values[i+half])
			}
		}
		return values[0]
	}
	result := values[lowestBit(m.lanes)]
	for rest := m.lanes & (m.lanes - 1); rest != 0; rest &= rest - 1 {
		result = combine(result, values[lowestBit(rest)])
	}
	return result
}

// lowestBit returns the number of the lowest bit that is set. There must be one.
func lowestBit(set uint32) int { return bits.TrailingZeros32(set) & (WarpSize - 1) }
