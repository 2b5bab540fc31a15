package interp

import "math/bits"

// This file keeps the happens-before order, against which race.go checks accesses.
//
// Each cluster has a logical time that advances whenever its threads
// synchronise, and an access is stamped with its thread and that time. The two
// common cases cost one number each: a block's barrier orders all that the block
// did before some time, and so does a whole warp's for the warp. Whatever else a
// thread has learnt is in its view.

// view is a vector clock: for each thread of the grid, the time before which its
// accesses are known to have happened. It is a tree over the bits of a thread's
// key, five to a level, in which a node's time holds for all threads below it.
// Views never change, so they share their nodes. Nil knows nothing.
type view struct {
	time     uint32
	children []*view
}

const (
	levelBits = 5
	// Threads from firstAgent on stand for the copies that complete on a block's mbarriers.
	firstAgent = 1024
)

func threadKey(block uint32, thread uint16) uint64 {
	return uint64(block)*2*firstAgent + uint64(thread)
}

// viewDepth returns the bits in the keys of a grid's threads.
func viewDepth(blocks uint64) uint {
	return uint(roundUp(uint64(bits.Len64(threadKey(uint32(min(blocks, 1<<32-1)), 2*firstAgent-1))), levelBits))
}

func (v *view) covers(key uint64, depth uint, time uint32) bool {
	for v != nil {
		if time < v.time {
			return true
		}
		depth -= levelBits
		v = v.child(int(key >> depth % (1 << levelBits)))
	}
	return false
}

func (v *view) child(i int) *view {
	if i < len(v.children) {
		return v.children[i]
	}
	return nil
}

// parent returns a node whose only child is v.
func (v *view) parent(index uint64, time uint32) *view {
	children := make([]*view, index%(1<<levelBits)+1)
	children[len(children)-1] = v
	return &view{time, children}
}

// root returns the view that has only v, which is the node for a key at some level.
func (v *view) root(key uint64, level, depth uint) *view {
	for ; level < depth; level += levelBits {
		v = v.parent(key>>level, 0)
	}
	return v
}

// join returns what a and b know together. It is a or b itself if that knows it all.
func join(a, b *view) *view {
	switch {
	case a == nil || a == b:
		return b
	case b == nil:
		return a
	case a.children == nil && a.time <= b.time:
		return b
	case b.children == nil && b.time <= a.time:
		return a
	}
	var children [1 << levelBits]*view
	n, isA, isB := max(len(a.children), len(b.children)), a.time >= b.time, b.time >= a.time
	for i := range n {
		children[i] = join(a.child(i), b.child(i))
		isA, isB = isA && children[i] == a.child(i), isB && children[i] == b.child(i)
	}
	switch {
	case isB:
		return b
	case isA:
		return a
	}
	return &view{max(a.time, b.time), append([]*view(nil), children[:n]...)}
}

// warpOrder is what a warp's threads know.
type warpOrder struct {
	synced   uint32 // every access by its threads before this time is ordered before all of them
	views    *[warpSize]*view
	fences   *[2][warpSize]fence // each thread's latest of any scope, and of one wider than the block
	repeated bool                // a thread has stored the same value as another
}

// clusterOrder is a cluster's part in ordering and in finding races.
type clusterOrder struct {
	now      uint32
	releases map[uint64]*release // in shared memory
	lastJoin struct{ a, b, result *view }

	raced  bool // one race among its own threads has been found
	locked *page
	recent [64]*page
}

// tick advances the time, and returns one that is after every access so far.
func (c *cluster) tick() uint32 {
	c.now++
	return c.now
}

// join remembers its last result, because many threads in a row learn the same.
func (c *cluster) join(a, b *view) *view {
	if last := &c.lastJoin; last.a != a || last.b != b {
		last.a, last.b, last.result = a, b, join(a, b)
	}
	return c.lastJoin.result
}

// follows reports whether a barrier has ordered an earlier access before all that the block does now.
//
//go:norace
func (b *block) follows(r *record) bool {
	return r.block == b.id && r.time < b.synced && r.thread < firstAgent
}

// follows reports whether an earlier access is ordered before what a thread does now.
//
//go:norace
func (w *warp) follows(lane int, r *record) bool {
	if w.block.follows(r) {
		return true
	}
	if r.block == w.block.id && int(r.thread)/warpSize == w.index && (r.time < w.synced || int(r.thread)%warpSize == lane && r.time != inFlight) {
		return true
	}
	return w.views != nil && w.views[lane].covers(threadKey(r.block, r.thread), w.grid.depth, r.time)
}

// viewOf returns what some threads have learnt between them.
func (w *warp) viewOf(mask uint32) (v *view) {
	if w.views == nil {
		return nil
	}
	var last *view
	for lane := range each(mask) {
		if w.views[lane] != last {
			last = w.views[lane]
			v = w.cluster.join(v, last)
		}
	}
	return v
}

// fence is a moment in a thread's life, with all that it knew then.
type fence struct {
	time, warpSynced, blockSynced uint32 // time is 0 if there has been no fence
	view                          *view
	complete                      bool // view includes the times
}

func (w *warp) moment(mask uint32) fence {
	return fence{time: w.cluster.tick(), warpSynced: w.synced, blockSynced: w.block.synced, view: w.viewOf(mask)}
}

// expand returns a moment of some threads as a view.
func (w *warp) expand(f *fence, mask uint32) *view {
	if f.complete || f.time == 0 {
		return f.view
	}
	node := &view{time: f.time}
	if mask != allLanes {
		leaf := node
		node = &view{f.warpSynced, make([]*view, bits.Len32(mask))}
		for lane := range each(mask) {
			node.children[lane] = leaf
		}
	}
	own := node.parent(uint64(w.index), f.blockSynced).root(threadKey(w.block.id, 0), 2*levelBits, w.grid.depth)
	f.view, f.complete = join(f.view, own), true
	return f.view
}

// release returns all that some threads have done and learnt, for others to acquire.
func (w *warp) release(mask uint32) *view {
	if w.grid.NoRaceChecks {
		return nil
	}
	f := w.moment(mask)
	return w.expand(&f, mask)
}

// acquire orders all that v knows before what some threads do from now on.
func (w *warp) acquire(mask uint32, v *view) {
	if v == nil {
		return
	}
	if w.views == nil {
		w.views, w.block.hasViews = new([warpSize]*view), true
	}
	for lane := range each(mask) {
		w.views[lane] = w.cluster.join(w.views[lane], v)
	}
}

// synchronize orders what some threads of the warp have done before what they do next.
func (w *warp) synchronize(mask uint32) {
	if mask == w.live {
		w.synced = w.cluster.tick()
		w.acquire(mask, w.viewOf(allLanes))
	} else {
		w.acquire(mask, w.release(mask))
	}
}

// synchronize orders what the block's threads have done before what they do next.
func (b *block) synchronize(c *cluster) {
	if b.synced = c.tick(); !b.hasViews {
		return
	}
	var all *view
	for _, w := range b.warps {
		all = c.join(all, w.viewOf(allLanes))
	}
	for _, w := range b.warps {
		if w.views == nil {
			w.views = new([warpSize]*view)
		}
		for lane := range w.views {
			w.views[lane] = all
		}
	}
}

// fence lets the later strong writes of some threads release what they have done so far.
func (w *warp) fence(mask uint32, blockOnly bool) {
	if w.grid.NoRaceChecks {
		return
	}
	if w.fences == nil {
		w.fences = new([2][warpSize]fence)
	}
	for lane := range each(mask) {
		if w.fences[0][lane] = w.moment(1 << lane); !blockOnly {
			w.fences[1][lane] = w.fences[0][lane]
		}
	}
}

// release is what the strong writes to an address have released.
type release struct {
	toAll   *view
	toBlock map[uint32]*view
}

// releasesOf returns the table for a span's memory. That of global memory belongs to the holder of the turn.
func (w *warp) releasesOf(p span) *map[uint64]*release {
	if p.space == globalSpace {
		return &w.grid.releases
	}
	return &w.cluster.releases
}

// releaseTo follows a strong write.
func (w *warp) releaseTo(p span, lane int, sem semantics) {
	var near, far *view
	if w.fences != nil {
		far = w.expand(&w.fences[1][lane], 1<<lane)
		if f := &w.fences[0][lane]; f.time != w.fences[1][lane].time {
			near = w.expand(f, 1<<lane)
		}
	}
	if sem.release && sem.blockOnly {
		near = w.release(1 << lane)
	} else if sem.release {
		near, far = nil, w.release(1<<lane)
	}
	if near == nil && far == nil || p.space == globalSpace && w.grid.kernel.commutes { // which nothing acquires
		return
	}
	table := w.releasesOf(p)
	if *table == nil {
		*table = map[uint64]*release{}
	}
	r := (*table)[p.address]
	if r == nil {
		r = &release{}
		(*table)[p.address] = r
	}
	if r.toAll = w.cluster.join(r.toAll, far); near != nil {
		if r.toBlock == nil {
			r.toBlock = map[uint32]*view{}
		}
		r.toBlock[w.block.id] = join(r.toBlock[w.block.id], near)
	}
}

// acquireFrom follows a strong read. Any strong read acquires, fence or not,
// because much working CUDA code has a fence only on the side that writes.
func (w *warp) acquireFrom(p span, lane int) {
	if r := (*w.releasesOf(p))[p.address]; r != nil {
		w.acquire(1<<lane, r.toAll)
		w.acquire(1<<lane, r.toBlock[w.block.id])
	}
}
