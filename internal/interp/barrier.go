package interp

import (
	"math/bits"
	"slices"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/ptx"
)

func init() {
	decoders["bar"] = (*decoder).barrier
	decoders["barrier"] = (*decoder).barrier
}

// barrier is one of a block's sixteen barriers. As on a GPU it counts warps, and
// a warp has arrived when all its threads have that have not exited.
type barrier struct {
	arrived [warpSize]uint32 // the threads of each warp
	warps   int              // how many it waits for, or 0 for all
	view    *view            // what the threads that gave a count have released
	whole   bool             // some gave none, so it orders the whole block

	first       *instruction // where the first thread arrived; nil if none has
	firstThread int
	firstPC     int32 // its index in the kernel, or -1 if it is in a device function
	aligned     bool

	threads, votes int // for bar.red
}

func (d *decoder) barrier() action {
	switch {
	case d.mods.Flag("warp"):
		return d.warpBarrier()
	case d.mods.Flag("cluster"):
		return d.clusterBarrier()
	}
	d.mods.Flag("cta")
	aligned, mode := d.mods.Flag("aligned") || d.in.Opcode == "bar", d.mods.Take("sync", "arrive", "red")
	d.require(mode != "")
	operands, vote := d.in.Operands, d.constant(0)
	var resume func(w *warp, mask uint32, b *barrier)
	if mode == "red" {
		operands = d.operands(3, 4)
		vote, resume = d.source(operands[len(operands)-1], ptx.Pred), d.barrierResult(operands[0])
		operands = operands[1 : len(operands)-1]
	} else {
		d.operands(1, 2)
	}
	id, count := d.source(operands[0], ptx.U32), d.constant(0)
	if len(operands) == 2 {
		count = d.source(operands[1], ptx.U32)
	}
	return func(w *warp, mask uint32) {
		lane := lowest(mask)
		b := w.arrive(mask, uint32(w.row(id)[lane]), uint32(w.row(count)[lane]), aligned)
		if resume != nil {
			b.threads += bits.OnesCount32(mask)
			b.votes += bits.OnesCount32(mask & truth(w.row(vote)))
		}
		if mode != "arrive" {
			w.suspend(mask, waiter{barrier: b, resume: resume})
		}
		w.block.settle(b)
	}
}

func (d *decoder) barrierResult(o ptx.Operand) func(w *warp, mask uint32, b *barrier) {
	operation, result := d.mods.Take("popc", "and", "or"), d.destination(o)
	d.require(operation != "" && d.mods.Type() != "")
	return func(w *warp, mask uint32, b *barrier) {
		value := uint64(b.votes)
		if operation != "popc" {
			value = bit(b.votes == b.threads || operation == "or" && b.votes > 0)
		}
		fill(w.row(result), mask, value)
	}
}

// arrive adds threads to a barrier that waits for count threads, or for all if count is 0.
func (w *warp) arrive(mask, id, count uint32, aligned bool) *barrier {
	lane := lowest(mask)
	if id >= uint32(len(w.block.barriers)) || count%warpSize != 0 {
		w.mistake(lane, cu.ErrorIllegalInstruction, "barrier %d for %d threads: there are 16 barriers, and the count is a multiple of 32", id, count)
	}
	b := &w.block.barriers[id]
	warps := int(count / warpSize)
	if warps == len(w.block.warps) {
		warps = 0
	}
	switch {
	case b.first == nil:
		b.first, b.firstThread, b.firstPC, b.warps, b.aligned = w.at, w.thread(lane), -1, warps, aligned && count == 0
		if w.frame == w.root {
			b.firstPC = w.pc - 1
		}
	case b.warps != warps:
		w.mistake(lane, cu.ErrorLaunchFailed, "the barrier's count of threads differs from that given by %s", w.grid.locate(w.block.id, b.firstThread, b.first.site))
	case b.aligned && aligned && count == 0 && b.first != w.at:
		w.mistake(lane, cu.ErrorLaunchFailed, "a barrier that not all threads reach: %s waits at another", w.grid.locate(w.block.id, b.firstThread, b.first.site))
	}
	b.arrived[w.index] |= mask
	if count == 0 {
		b.whole = true
	} else {
		b.view = join(b.view, w.release(mask))
	}
	return b
}

// settle releases a barrier if enough warps have arrived.
func (blk *block) settle(b *barrier) {
	var complete uint32 // warps
	for i, w := range blk.warps {
		if b.arrived[i] != 0 && b.arrived[i]&w.live == w.live {
			complete |= 1 << i
		} else if w.live != 0 && b.warps == 0 {
			return
		}
	}
	if complete == 0 || bits.OnesCount32(complete) < b.warps {
		return
	}
	c := blk.warps[0].cluster
	if b.aligned && blk.firstExit.at != nil && b.firstPC >= 0 && c.grid.kernel.entry.cannotSkip(b.firstPC) {
		w := blk.warps[b.firstThread/warpSize]
		what := "a barrier that not all threads reach: " + c.grid.locate(blk.id, blk.firstExit.thread, blk.firstExit.at.site) + " went past it and exited"
		panic(&Error{cu.ErrorLaunchFailed, true, w.describeAt(b.firstThread%warpSize, b.first, what)})
	}
	if b.whole {
		blk.synchronize(c)
	}
	for i := range each(complete) {
		blk.warps[i].leaveBarrier(b, b.view)
		b.arrived[i] = 0
	}
	b.threads, b.votes = 0, 0
	if b.arrived == [warpSize]uint32{} {
		b.first, b.view, b.whole = nil, nil, false
	}
}

// leaveBarrier wakes the warp's threads that wait at b.
func (w *warp) leaveBarrier(b *barrier, learnt *view) {
	w.waiting = slices.DeleteFunc(w.waiting, func(wait waiter) bool {
		if wait.barrier != b {
			return false
		}
		w.acquire(wait.mask, learnt)
		if wait.resume != nil {
			w.finish(wait, func() { wait.resume(w, wait.mask, b) })
		} else {
			w.wake(wait.group)
		}
		return true
	})
}

// exited releases the barriers that were waiting only for threads that have now exited.
func (blk *block) exited(w *warp, mask uint32) {
	c := w.cluster
	if blk.firstExit.at == nil && w.frame == w.root {
		blk.firstExit = exit{w.thread(lowest(mask)), w.at}
	}
	for i := range blk.barriers {
		if b := &blk.barriers[i]; b.first != nil {
			blk.settle(b)
		}
	}
	if len(c.blocks) > 1 {
		c.barrier.gathering = join(c.barrier.gathering, w.release(mask))
	}
	c.settleBarrier()
	if w.live != 0 {
		return
	}
	if blk.live--; blk.live == 0 {
		if c.live--; c.live > 0 {
			c.forgetSegments() // so that an access to this block's shared memory is noticed
		}
	}
}

// clusterBarrier is the barrier for all threads of a cluster, at which arriving and waiting are two instructions.
type clusterBarrier struct {
	waiters             barrier // only its identity matters
	active              bool    // some thread has arrived
	gathering, complete *view
}

func (d *decoder) clusterBarrier() action {
	d.operands(0, 0)
	d.mods.Flag("aligned")
	mode, sem := d.mods.Take("arrive", "wait"), d.semantics()
	d.require(mode != "")
	if mode == "wait" {
		return func(w *warp, mask uint32) {
			b := &w.cluster.barrier
			if stray := mask &^ w.owesWait; stray != 0 {
				w.mistake(lowest(stray), cu.ErrorLaunchFailed, "the thread waits at the cluster's barrier without having arrived")
			}
			w.owesWait &^= mask
			w.acquire(mask&^w.atCluster, b.complete)
			if early := mask & w.atCluster; early != 0 {
				w.suspend(early, waiter{barrier: &b.waiters})
			}
		}
	}
	return func(w *warp, mask uint32) {
		b := &w.cluster.barrier
		if again := mask & w.atCluster; again != 0 {
			w.mistake(lowest(again), cu.ErrorLaunchFailed, "the thread arrives at the cluster's barrier again before it is complete")
		}
		w.atCluster, w.owesWait, b.active = w.atCluster|mask, w.owesWait|mask, true
		if !sem.relaxed {
			b.gathering = join(b.gathering, w.release(mask))
		} else if w.fences != nil {
			for lane := range each(mask) {
				b.gathering = join(b.gathering, w.expand(&w.fences[1][lane], 1<<lane))
			}
		}
		w.cluster.settleBarrier()
	}
}

func (c *cluster) settleBarrier() {
	b := &c.barrier
	if !b.active || slices.ContainsFunc(c.warps, func(w *warp) bool { return w.live&^w.atCluster != 0 }) {
		return
	}
	b.active, b.complete = false, b.gathering
	for _, w := range c.warps {
		w.atCluster = 0
		w.leaveBarrier(&b.waiters, b.complete)
	}
}
