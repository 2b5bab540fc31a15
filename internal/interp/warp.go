package interp

import (
	"encoding/binary"
	"iter"
	"math"
	"math/bits"
	"slices"
)

const (
	warpSize = 32
	allLanes = 1<<warpSize - 1

	// poison fills registers and memory that nothing has written. It is a NaN in every format.
	poison = math.MaxUint64
)

// warp is 32 threads. Those that are at the same instruction form a group and
// run together. Of several groups, the one furthest behind runs first, so that
// threads meet again where their paths join. A group that is spinning, or has run
// for long, yields to the others, so every thread makes progress.
type warp struct {
	grid    *grid
	cluster *cluster
	block   *block
	index   int    // in the block
	live    uint32 // the threads that have not exited

	group                  // the one that is running
	at        *instruction // what it is executing
	rows      []lanes      // its frame's
	constants []lanes
	limit     int32 // it stops here, because another group may join it
	budget    int   // the instructions that it may still run before it yields
	polled    bool  // it has looked for a change since its last backward branch

	ready, yielded []group
	waiting        []waiter

	root      *frame
	frames    map[*function][]*frame // not in use
	stacks    [warpSize][]byte       // local memory
	lastLocal localRange

	// The threads that have arrived at the cluster's barrier: in its current phase, and since their last wait.
	atCluster, owesWait uint32

	exchange exchange
	copies   *[warpSize]copyQueues // nil until there is an asynchronous copy
	warpOrder
}

// group is the threads of a warp that are at one instruction of one call.
type group struct {
	frame *frame
	pc    int32
	mask  uint32
}

// waiter is a group that is blocked at a barrier or a warp-wide instruction.
type waiter struct {
	group      // where it goes on
	at         *instruction
	barrier    *barrier
	collective *collective
	resume     func(w *warp, mask uint32, b *barrier) // may be nil
}

// quantum is about how many instructions a group runs before it yields.
const quantum = 4096

func (w *warp) thread(lane int) int { return w.index*warpSize + lane }

// start puts every thread at the start of the kernel.
func (w *warp) start() {
	threads := min(len(w.grid.threadIndices)-w.index*warpSize, warpSize)
	w.live = uint32(uint64(1)<<threads - 1)
	w.enter(w.root, w.live)
	w.ready, w.yielded, w.waiting = append(w.ready[:0], group{w.root, 0, w.live}), w.yielded[:0], w.waiting[:0]
	w.polled, w.atCluster, w.owesWait, w.warpOrder = false, 0, 0, warpOrder{}
	if w.copies != nil {
		clear(w.copies[:])
	}
}

func (w *warp) runnable() bool { return len(w.ready)+len(w.yielded) > 0 }

// run gives the warp its turn, which ends when every group has yielded, is blocked or has exited.
func (w *warp) run() {
	for len(w.yielded) > 0 {
		w.wake(w.yielded[0])
	}
	w.budget = quantum
	for len(w.ready) > 0 {
		w.choose()
		w.execute()
		if w.mask != 0 {
			w.wake(w.group)
		}
	}
}

// choose takes the next group from those that are ready: the one in the
// deepest call, and there the one that is furthest behind.
func (w *warp) choose() {
	best := 0
	for i, g := range w.ready {
		if b := w.ready[best]; g.frame.depth > b.frame.depth || g.frame.depth == b.frame.depth && g.pc < b.pc {
			best = i
		}
	}
	w.group, w.limit = w.ready[best], math.MaxInt32
	w.rows, w.lastLocal = w.frame.rows, localRange{}
	w.ready[best] = w.ready[len(w.ready)-1]
	w.ready = w.ready[:len(w.ready)-1]
	for _, g := range w.ready {
		if g.frame == w.frame {
			w.limit = min(w.limit, g.pc)
		}
	}
}

//go:norace
func (w *warp) execute() {
	code, c := w.frame.fn.code, w.cluster
	for {
		in, mask := &code[w.pc], w.mask
		w.at = in
		w.pc++
		c.steps++
		if in.guarded {
			mask &= truth(w.row(in.guard)) ^ in.negate
		}
		if mask != 0 {
			in.run(w, mask)
			if c.locked != nil {
				c.unlockPage()
			}
		}
		if w.mask == 0 || w.pc >= w.limit {
			return
		}
	}
}

// wake makes a group ready, together with any other that is at the same place.
func (w *warp) wake(g group) {
	w.limit = 0 // the running group may no longer be the one to run
	for i, other := range w.yielded {
		if other.frame == g.frame && other.pc == g.pc {
			g.mask |= other.mask
			w.yielded = slices.Delete(w.yielded, i, i+1)
			break
		}
	}
	w.ready = joinGroup(w.ready, g)
}

func joinGroup(groups []group, g group) []group {
	for i := range groups {
		if other := &groups[i]; other.frame == g.frame && other.pc == g.pc {
			other.mask |= g.mask
			return groups
		}
	}
	return append(groups, g)
}

// jump sends some of the running threads elsewhere. The cost is how many
// instructions they will run again, and is positive for whatever can make a loop.
func (w *warp) jump(to group, cost int) {
	if cost > 0 {
		if w.budget -= cost; w.budget < 0 || w.polled {
			if w.polled {
				w.cluster.activity |= spun
			}
			w.budget, w.polled = quantum, false
			w.mask &^= to.mask
			w.yielded = joinGroup(w.yielded, to)
			return
		}
	}
	if to.mask == w.mask && to.frame == w.frame {
		w.pc = to.pc
		return
	}
	w.mask &^= to.mask
	w.wake(to)
}

// suspend blocks some of the running threads, until someone wakes the waiter's group.
func (w *warp) suspend(mask uint32, wait waiter) {
	wait.group, wait.at = group{w.frame, w.pc, mask}, w.at
	w.mask &^= mask
	w.waiting = append(w.waiting, wait)
}

// finish completes the instruction at which a group was blocked, and wakes it.
func (w *warp) finish(wait waiter, complete func()) {
	frame, at := w.frame, w.at
	w.frame, w.rows, w.at = wait.frame, wait.frame.rows, wait.at
	complete()
	w.frame, w.rows, w.at = frame, frame.rows, at
	w.wake(wait.group)
}

// exit ends threads. Nothing waits for them any more.
func (w *warp) exit(mask uint32) {
	w.mask &^= mask
	w.live &^= mask
	w.cluster.activity |= changed
	w.settleCollectives()
	w.block.exited(w, mask)
}

//go:norace
func (w *warp) row(o operand) *lanes {
	if o < 0 {
		return &w.constants[^o]
	}
	return &w.rows[o]
}

// pack lays one thread's values of size bytes each side by side.
func (w *warp) pack(bytes []byte, lane int, values []operand, size int) {
	for i, o := range values {
		putBytes(bytes[i*size:], size, w.row(o)[lane])
	}
}

// unpack is the inverse of pack.
func (w *warp) unpack(bytes []byte, lane int, values []operand, size int) {
	for i, o := range values {
		w.row(o)[lane] = getBytes(bytes[i*size:], size)
	}
}

func getBytes(b []byte, size int) uint64 {
	switch size {
	case 4:
		return uint64(binary.LittleEndian.Uint32(b))
	case 8:
		return binary.LittleEndian.Uint64(b)
	case 2:
		return uint64(binary.LittleEndian.Uint16(b))
	}
	return uint64(b[0])
}

func putBytes(b []byte, size int, v uint64) {
	switch size {
	case 4:
		binary.LittleEndian.PutUint32(b, uint32(v))
	case 8:
		binary.LittleEndian.PutUint64(b, v)
	case 2:
		binary.LittleEndian.PutUint16(b, uint16(v))
	default:
		b[0] = byte(v)
	}
}

// The functions below touch only registers, which no two goroutines share. They
// are kept from Go's race detector, which would slow them tenfold.

func lowest(mask uint32) int { return bits.TrailingZeros32(mask) % warpSize }

// each yields the lanes of a mask in order.
func each(mask uint32) iter.Seq[int] {
	return func(yield func(int) bool) {
		for m := mask; m != 0 && yield(lowest(m)); m &= m - 1 { //nolint:revive // the condition does the work
		}
	}
}

// truth returns the lanes in which a predicate is true.
//
//go:norace
func truth(p *lanes) (mask uint32) {
	for i := warpSize - 4; i >= 0; i -= 4 {
		mask = mask<<4 | uint32(p[i]&1|p[i+1]&1<<1|p[i+2]&1<<2|p[i+3]&1<<3)
	}
	return mask
}

//go:norace
func fill(out *lanes, mask uint32, value uint64) {
	if mask == allLanes {
		for i := range out {
			out[i] = value
		}
		return
	}
	for ; mask != 0; mask &= mask - 1 {
		out[lowest(mask)] = value
	}
}

//go:norace
func assign(out *lanes, mask uint32, in *lanes) {
	for ; mask != 0; mask &= mask - 1 {
		out[lowest(mask)] = in[lowest(mask)]
	}
}

// holding returns the lanes whose low 32 bits are value.
//
//go:norace
func holding(row *lanes, value uint32) (mask uint32) {
	for i, v := range row {
		if uint32(v) == value {
			mask |= 1 << i
		}
	}
	return mask
}
