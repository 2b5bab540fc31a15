package kerneltest

import (
	"sync/atomic"

	"github.com/purecuda/purecuda/kernel"
)

type identity struct {
	Index, Thread, Block, BlockDim, GridDim kernel.Dim
	Lane, Warp                              int
}

//cuda:kernel
func identify(t kernel.Thread, out, _ []identity) {
	width, height := t.GridDim().X*t.BlockDim().X, t.GridDim().Y*t.BlockDim().Y
	out[(t.IndexZ()*height+t.IndexY())*width+t.Index()] = identity{
		kernel.Dim{X: t.Index(), Y: t.IndexY(), Z: t.IndexZ()}, t.ThreadIdx(), t.BlockIdx(), t.BlockDim(), t.GridDim(), t.Lane(), t.Warp(),
	}
}

// strides notes which thread gets each index, until it meets a negative input.
//
//cuda:kernel
func strides(t kernel.Thread, out, in []int) {
	for i := range t.Range(len(out)) {
		if in[i] < 0 {
			break
		}
		out[i] += t.Index() + 1
	}
}

// fromNeighbour has a variable for each place that it is called from, so it needs
// no barrier at its end.
func fromNeighbour(t kernel.Thread, v int32) int32 {
	values := kernel.Shared[[64]int32](t)
	values[t.ThreadIdx().X] = v
	t.Sync()
	return values[(t.ThreadIdx().X+1)%64]
}

//cuda:kernel block=64
func shareStatic(t kernel.Thread, out [][4]int32, in []int32) {
	id, v := t.ThreadIdx().X, in[t.Index()]
	a, b := kernel.Shared[[64]int32](t), kernel.Shared[[64]int32](t)
	a[id], b[id] = v, -v
	second := fromNeighbour(t, fromNeighbour(t, v))
	var kept int32
	for round := range 3 {
		if own := &kernel.Shared[[64]int32](t)[id]; round == 0 {
			*own = v
		} else {
			*own += v
			kept = *own
		}
	}
	out[t.Index()] = [4]int32{a[63-id], b[63-id], second, kept}
}

// shareSlice has one thread choose a slice for the others.
//
//cuda:kernel
func shareSlice(t kernel.Thread, out, in []int32) {
	chosen := kernel.Shared[[]int32](t)
	if t.ThreadIdx().X == 0 {
		*chosen = in[in[0]:]
	}
	t.Sync()
	out[t.Index()] = (*chosen)[t.Index()]
}

// shareDynamic writes words and reads them back as bytes.
//
//cuda:kernel
func shareDynamic(t kernel.Thread, out []int, in []uint32) {
	words, bytes := kernel.DynamicShared[uint32](t), kernel.DynamicShared[byte](t)
	for i := t.ThreadIdx().X; i < len(words); i += t.BlockDim().X {
		words[i] = in[0] + uint32(i)
	}
	t.Sync()
	out[t.Index()] = len(bytes)<<8 | int(bytes[4*(len(words)-1-t.ThreadIdx().X)])
}

type exchanged[T any] struct{ From, Up, Down, Xor, Far T }

func exchange[T kernel.Number](t kernel.Thread, v T) exchanged[T] {
	return exchanged[T]{
		kernel.Shuffle(t, v, t.Lane()*7), kernel.ShuffleUp(t, v, 3), kernel.ShuffleDown(t, v, 5),
		kernel.ShuffleXor(t, v, 9), kernel.ShuffleDown(t, v, 33),
	}
}

type shuffled struct {
	Int8    exchanged[int8]
	Uint16  exchanged[uint16]
	Float32 exchanged[float32]
	Int     exchanged[int]
	Float64 exchanged[float64]
}

//cuda:kernel
func shuffle(t kernel.Thread, out []shuffled, in []int) {
	v := in[t.Index()]
	out[t.Index()] = shuffled{exchange(t, int8(v)), exchange(t, uint16(v)), exchange(t, float32(v)), exchange(t, v), exchange(t, float64(v))}
}

type collected struct {
	Ballot                                      uint32
	Any, All                                    bool
	Count                                       int
	WarpSum, WarpMin, WarpMax, WarpXor          int32
	BlockSum, BlockMin, BlockMax, RepeatedTotal int32
	Inexact                                     [2]float32
}

// collect votes and reduces among the threads whose input is not negative.
//
//cuda:kernel
func collect(t kernel.Thread, out []collected, in []int32) {
	v := in[t.Index()]
	if v < 0 {
		return
	}
	c := &out[t.Index()]
	c.Ballot, c.Any, c.All, c.Count = t.Ballot(v%2 == 1), t.Any(v > 990), t.All(v > 10), t.SyncCount(v%2 == 1)
	c.WarpSum, c.WarpMin, c.WarpMax = kernel.WarpSum(t, v), kernel.WarpMin(t, v), kernel.WarpMax(t, v)
	c.WarpXor = kernel.WarpReduce(t, v, func(a, b int32) int32 { return a ^ b })
	c.BlockSum, c.BlockMin, c.BlockMax = kernel.BlockSum(t, v), kernel.BlockMin(t, v), kernel.BlockMax(t, v)
	for round := range int32(t.GridDim().X) {
		c.RepeatedTotal += kernel.BlockSum(t, v+round)
	}
	c.Inexact = [2]float32{kernel.WarpSum(t, 1/float32(v+1)), kernel.BlockSum(t, 1/float32(v+1))}
}

//cuda:kernel block=32
func syncWarp(t kernel.Thread, out, in []int32) {
	values := kernel.Shared[[32]int32](t)
	values[t.Lane()] = in[t.Index()]
	t.SyncWarp()
	out[t.Index()] = values[31-t.Lane()]
}

type totals[T kernel.Word] struct{ Sum, Min, Max T }

func (s *totals[T]) include(v T) {
	kernel.AtomicAdd(&s.Sum, v)
	kernel.AtomicMin(&s.Min, v)
	kernel.AtomicMax(&s.Max, v)
}

type allTotals struct {
	Int32    totals[int32]
	Uint32   totals[uint32]
	Float32  totals[float32]
	Int      totals[int]
	Uint64   totals[uint64]
	Float64  totals[float64]
	InShared totals[float32]
	Ticket   int32
	Taken    [256]int32
	NaN      float32
}

//cuda:kernel
func atomics(t kernel.Thread, out []allTotals, in []int) {
	v, o := in[t.Index()], &out[0]
	o.Int32.include(int32(v))
	o.Uint32.include(uint32(v))
	o.Float32.include(float32(v))
	o.Int.include(int(int64(v) << 33))
	o.Uint64.include(uint64(v))
	o.Float64.include(float64(v))
	o.Taken[kernel.AtomicAdd(&o.Ticket, 1)]++
	if t.Index() == 7 {
		kernel.AtomicMax(&o.NaN, kernel.NaN())
	} else {
		kernel.AtomicMax(&o.NaN, float32(v))
	}

	local := kernel.Shared[totals[float32]](t)
	if t.ThreadIdx().X == 0 {
		*local = totals[float32]{}
	}
	t.Sync()
	local.include(float32(v))
	t.Sync()
	if t.ThreadIdx().X == 0 {
		kernel.AtomicAdd(&o.InShared.Sum, local.Sum)
		kernel.AtomicMin(&o.InShared.Min, local.Min)
		kernel.AtomicMax(&o.InShared.Max, local.Max)
	}
}

// lastBlockSums publishes a sum from each block, and the block that finishes last
// adds them up. out holds the total, a counter, and the sums.
//
//cuda:kernel
func lastBlockSums(t kernel.Thread, out, in []int32) {
	sum := kernel.BlockSum(t, in[t.Index()])
	if t.ThreadIdx().X > 0 {
		return
	}
	sums := out[2:]
	sums[t.BlockIdx().X] = sum
	t.FenceBlock()
	t.FenceSystem()
	t.Fence()
	if int(kernel.AtomicAdd(&out[1], 1)) == len(sums)-1 {
		t.Fence()
		for _, s := range sums {
			out[0] += s
		}
	}
}

// rendezvous makes every block wait for all the others.
//
//cuda:kernel block=1
func rendezvous(t kernel.Thread, out, _ []int32) {
	atomic.AddInt32(&out[0], 1)
	for int(atomic.LoadInt32(&out[0])) < t.GridDim().X {
		continue
	}
}

// swapKept keeps v for the thread, and returns what it kept before.
func swapKept(t kernel.Thread, v int32, first bool) (old int32) {
	kept := &kernel.Shared[[64]int32](t)[t.ThreadIdx().X]
	if !first {
		old = *kept
	}
	*kept = v
	return old
}

// shareInSteps has one call of Shared, whose caller is known only once the loop is unrolled.
//
//cuda:kernel
func shareInSteps(t kernel.Thread, out, in []int32) {
	for i, step := range [...]func(kernel.Thread, int32, bool) int32{swapKept, swapKept} {
		out[t.Index()] = step(t, in[t.Index()], i == 0)
	}
}
