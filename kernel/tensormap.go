package kernel

import (
	"unsafe"

	"github.com/purecuda/purecuda/internal/intrinsic"
	"github.com/purecuda/purecuda/internal/tensormap"
)

// TensorMap lets one thread copy a whole box of a tensor to or from shared memory,
// with the GPU's copy engine (TMA). It needs compute capability 9.0.
//
// It is a kernel's parameter. The launcher takes a tile.TensorMap for it, and the
// run function one from [NewTensorMap].
//
// The methods take the coordinates of the box's first element, outermost first
// like the tensor's shape. The last must fall on a multiple of 16 bytes. The box
// in shared memory is dense, and starts on a multiple of 128 bytes, or of 8 times
// the span of a swizzle. A [Shared] array of the box's size does. A method panics
// if a rule is broken.
type TensorMap[T Number] struct {
	// The compiler fills in the first two fields from the launch's parameters.
	descriptor uint64 // the address of the driver's 128 bytes
	shape      tensormap.Shape
	slice      *sliceTensor[T] // on the CPU
}

// ReduceOp is how [TensorMap.Reduce] combines a box with the tensor.
type ReduceOp int

// The reductions, and the types that each takes.
const (
	ReduceAdd ReduceOp = iota + 1 // int32, uint32, uint64, float32, Float16 and BFloat16
	ReduceMin                     // integers of 32 and 64 bits, Float16 and BFloat16; NaN loses to a number
	ReduceMax                     // as ReduceMin
	ReduceInc                     // uint32: adds 1, or gives 0 if the element is at least the box's
	ReduceDec                     // uint32: subtracts 1, or gives the box's if the element is 0 or greater than that
	ReduceAnd                     // int32, uint32 and uint64
	ReduceOr                      // as ReduceAnd
	ReduceXor                     // as ReduceAnd
)

// Load starts to copy a box into dst, in shared memory, and makes the barrier's
// current phase wait for it. What lies outside the tensor reads as its padding.
//
//	if t.ThreadIdx().X == 0 {
//		in.Load(t, tile[:], ready, row, column)
//		ready.Arrive(t)
//	}
//	ready.Wait(t, 0)
func (m TensorMap[T]) Load(t Thread, dst []T, done *Barrier, at ...int) {
	c := m.check(dst, at, -maxCoordinate) //nolint:staticcheck // used on a GPU
	if !intrinsic.GPU {
		s, _ := done.lock(t)
		s.mu.Unlock()
		m.slice.load(dst, at)
		return
	}
	const (
		expect = "mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [$7], $8; cp.async.bulk.tensor"
		kind   = ".shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$1, "
		end    = "], [$7];"
	)
	var element T
	bytes := uint32(m.shape.BoxLen()) * uint32(unsafe.Sizeof(element)) //nolint:staticcheck // likewise
	m.issue(len(at), dst, c, done.address(), bytes,
		expect+".1d"+kind+at1+end, expect+".2d"+kind+at2+end, expect+".3d"+kind+at3+end,
		expect+".4d"+kind+at4+end, expect+".5d"+kind+at5+end)
}

// Store starts to copy src, in shared memory, to a box of the tensor. What lies
// past the tensor's end is dropped. No coordinate may be negative, and the tensor's
// rows must be multiples of 16 bytes.
//
// Before it, each thread that wrote src calls [Thread.FenceBulk] and then
// [Thread.Sync]. After it, this thread calls [Thread.CommitBulk] and
// [Thread.WaitBulk], before src is written again or the block ends.
func (m TensorMap[T]) Store(_ Thread, src []T, at ...int) {
	c := m.checkStore(src, at)
	if !intrinsic.GPU {
		m.slice.store(src, at)
		return
	}
	const (
		name = "cp.async.bulk.tensor"
		kind = ".global.shared::cta.tile.bulk_group [$1, "
		end  = "], [$0];"
	)
	m.issue(len(at), src, c, 0, 0,
		name+".1d"+kind+at1+end, name+".2d"+kind+at2+end, name+".3d"+kind+at3+end,
		name+".4d"+kind+at4+end, name+".5d"+kind+at5+end)
}

// Reduce is Store that combines each element, atomically, with the one in the
// tensor. op must suit T.
func (m TensorMap[T]) Reduce(_ Thread, op ReduceOp, src []T, at ...int) {
	c := m.checkStore(src, at)
	if !m.shape.CanReduce(int(op - ReduceAdd)) {
		panic("the copy engine does not have this reduction for the tensor's type")
	}
	if !intrinsic.GPU {
		m.slice.reduce(op, src, at)
		return
	}
	reduce := func(qualifier string) {
		const (
			name = "cp.reduce.async.bulk.tensor"
			end  = "], [$0];"
		)
		kind := ".global.shared::cta" + qualifier + ".tile.bulk_group [$1, "
		m.issue(len(at), src, c, 0, 0,
			name+".1d"+kind+at1+end, name+".2d"+kind+at2+end, name+".3d"+kind+at3+end,
			name+".4d"+kind+at4+end, name+".5d"+kind+at5+end)
	}
	switch op {
	case ReduceAdd:
		reduce(".add")
	case ReduceMin:
		reduce(".min")
	case ReduceMax:
		reduce(".max")
	case ReduceInc:
		reduce(".inc")
	case ReduceDec:
		reduce(".dec")
	case ReduceAnd:
		reduce(".and")
	case ReduceOr:
		reduce(".or")
	case ReduceXor:
		reduce(".xor")
	}
}

const (
	maxRank       = 5
	maxCoordinate = 1<<31 - 1

	// The coordinates among the operands that issue passes, for each rank.
	at1 = "{$2}"
	at2 = "{$2, $3}"
	at3 = "{$2, $3, $4}"
	at4 = "{$2, $3, $4, $5}"
	at5 = "{$2, $3, $4, $5, $6}"
)

// check refuses what would fault the GPU or overrun box. It returns the
// coordinates as the hardware takes them, innermost first.
func (m TensorMap[T]) check(box []T, at []int, least int) (c [maxRank]int32) {
	if len(at) == 0 || len(at) > maxRank || len(at) != m.shape.Rank() {
		panic("a bulk copy needs one coordinate for each dimension of its tensor map")
	}
	if len(box) < m.shape.BoxLen() {
		panic("the slice of a bulk copy is shorter than the tensor map's box")
	}
	for i, x := range at {
		if x < least || x > maxCoordinate {
			panic("a coordinate of a bulk copy is too large, or is negative in a store")
		}
		c[len(at)-1-i] = int32(x)
	}
	if c[0]*int32(unsafe.Sizeof(box[0]))&15 != 0 {
		panic("the last coordinate of a bulk copy is not on a multiple of 16 bytes")
	}
	if intrinsic.GPU && intrinsic.SharedAddress(&box[0])&uint32(max(128, 8*m.shape.Swizzle())-1) != 0 {
		panic("the slice of a bulk copy is not aligned to 128 bytes, or to 8 times its swizzle")
	}
	return c
}

// checkStore is check for a copy to the tensor.
func (m TensorMap[T]) checkStore(box []T, at []int) [maxRank]int32 {
	if m.shape.Ragged() {
		panic("a bulk store needs a tensor whose rows are multiples of 16 bytes")
	}
	return m.check(box, at, 0)
}

// issue executes the instruction for the given rank.
func (m TensorMap[T]) issue(rank int, box []T, c [maxRank]int32, barrier, bytes uint32, rank1, rank2, rank3, rank4, rank5 string) {
	intrinsic.Require(90)
	execute := func(text string) {
		intrinsic.Volatile[intrinsic.None](text, intrinsic.SharedAddress(&box[0]), m.descriptor, c, barrier, bytes)
	}
	switch rank {
	case 1:
		execute(rank1)
	case 2:
		execute(rank2)
	case 3:
		execute(rank3)
	case 4:
		execute(rank4)
	default:
		execute(rank5)
	}
}

// FenceBulk makes the thread's writes to shared memory visible to the copy engine.
func (t Thread) FenceBulk() {
	if intrinsic.GPU {
		intrinsic.Require(90)
		intrinsic.Volatile[intrinsic.None]("fence.proxy.async.shared::cta;")
	}
}

// CommitBulk makes a group of the thread's calls of [TensorMap.Store] and
// [TensorMap.Reduce] since the last commit.
func (t Thread) CommitBulk() {
	if intrinsic.GPU {
		intrinsic.Require(90)
		intrinsic.Volatile[intrinsic.None]("cp.async.bulk.commit_group;")
	}
}

// WaitBulk waits until at most the thread's newest pending groups of bulk stores
// are unfinished. pending is a constant.
func (t Thread) WaitBulk(pending int) {
	checkPending(pending)
	if intrinsic.GPU && pending >= 0 {
		intrinsic.Require(90)
		intrinsic.Volatile[intrinsic.None]("cp.async.bulk.wait_group #0;", pending)
	}
}

// WaitBulkRead is [Thread.WaitBulk], but waits only until the groups have read
// their shared memory. That is enough to write it again or to end the block.
func (t Thread) WaitBulkRead(pending int) {
	checkPending(pending)
	if intrinsic.GPU && pending >= 0 {
		intrinsic.Require(90)
		intrinsic.Volatile[intrinsic.None]("cp.async.bulk.wait_group.read #0;", pending)
	}
}
