package interp

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"

	"github.com/purecuda/purecuda/driver/cu"
)

// cluster is the blocks that run together on one goroutine. A worker uses the
// same one, with its memory, for each cluster of the grid that it runs.
type cluster struct {
	grid   *grid
	number uint64
	index  [3]uint32
	blocks []*block
	warps  []*warp // of all its blocks
	order  []*warp // in which they take turns
	live   int     // blocks
	steps  uint64  // instructions run, counting a warp's as one

	ticket   uint64        // the number of its batch, which is its place in the order of turns
	turn     chan struct{} // receives when it is given the grid's turn
	hasTurn  bool
	replaced bool // another worker has taken its place, because it had to wait

	activity activity // in this round
	progress

	segments  []*segment // for each memory operand, where it last pointed
	buffers   map[uint64]*segment
	barrier   clusterBarrier
	mbarriers map[uint64]*mbarrier
	agents    uint16 // how many mbarriers have been initialised
	clusterOrder

	scratch [2]lanes
}

// block is a block of threads.
type block struct {
	id               uint32 // counts from 1 through the grid, cluster by cluster
	rank             int
	index, inCluster [3]uint32
	warps            []*warp
	live             int // warps
	shared           []*segment
	barriers         [16]barrier
	firstExit        exit

	synced   uint32 // every access by its threads before this time is ordered before all of them
	hasViews bool
	repeated bool // a thread has stored the same value as another
}

// exit is a thread's end.
type exit struct {
	thread int
	at     *instruction // nil if there has been none
}

func newCluster(g *grid) *cluster {
	c := &cluster{
		grid: g, turn: make(chan struct{}, 1),
		segments: make([]*segment, g.kernel.addresses), buffers: map[uint64]*segment{},
	}
	c.forgetSegments()
	for rank := range int(volume(g.clusterShape)) {
		b := &block{rank: rank, inCluster: coordinates(uint64(rank), g.clusterShape)}
		b.shared = newSharedMemory(g, b)
		for i := range (len(g.threadIndices) + warpSize - 1) / warpSize {
			w := &warp{grid: g, cluster: c, block: b, index: i, constants: g.kernel.constants, root: g.kernel.entry.takeFrame()}
			w.frame = w.root
			b.warps = append(b.warps, w)
		}
		c.blocks, c.warps = append(c.blocks, b), append(c.warps, b.warps...)
	}
	return c
}

// recycle gives the cluster's larger allocations to later launches.
func (c *cluster) recycle() {
	for _, w := range c.warps {
		w.root.fn.spare.Put(w.root)
	}
}

func (fn *function) takeFrame() *frame {
	if f, ok := fn.spare.Get().(*frame); ok {
		return f
	}
	return newFrame(fn)
}

func (c *cluster) start() {
	g := c.grid
	c.index, c.live, c.steps = coordinates(c.number, g.clusters), len(c.blocks), 0
	c.progress, c.barrier, c.now, c.raced = progress{}, clusterBarrier{}, 0, false
	c.agents = 0
	clear(c.mbarriers)
	clear(c.releases)
	for _, b := range c.blocks {
		b.id = uint32(c.number)*uint32(len(c.blocks)) + uint32(b.rank) + 1
		for i, size := range g.clusterShape {
			b.index[i] = c.index[i]*size + b.inCluster[i]
		}
		b.live, b.synced, b.hasViews, b.repeated, b.firstExit = len(b.warps), 0, false, false, exit{}
		for _, s := range b.shared {
			s.reset()
		}
		for i := range b.barriers {
			if b.barriers[i].first != nil {
				b.barriers[i] = barrier{}
			}
		}
	}
	for _, w := range c.warps {
		w.start()
	}
	c.order = append(c.order[:0], c.warps...)
	if g.Seed != 0 {
		rand.New(rand.NewPCG(g.Seed, c.number)).Shuffle(len(c.order), func(i, j int) { c.order[i], c.order[j] = c.order[j], c.order[i] })
	}
}

const internalError = "the interpreter has a bug"

// run executes the cluster in rounds, in which each warp has a turn.
func (c *cluster) run() (fault *Error) {
	defer func() {
		if p := recover(); p != nil {
			if fault, _ = p.(*Error); fault == nil {
				fault = &Error{cu.ErrorUnknown, true, fmt.Sprintf("kernel %s: %s: %v\n%s", c.grid.kernel.name, internalError, p, debug.Stack())}
			}
			if c.locked != nil {
				c.unlockPage()
			}
		}
	}()
	for c.start(); c.live > 0; {
		c.checkRunning()
		c.activity = 0
		ran := false
		for _, w := range c.order {
			if w.runnable() {
				ran = true
				w.run()
			}
		}
		if !ran {
			c.reportDeadlock()
		}
		if c.live > 0 {
			c.watchProgress()
		}
	}
	return nil
}

// describe says which thread a report is about, and where that thread is.
func (w *warp) describe(lane int, what string) string { return w.describeAt(lane, w.at, what) }

func (w *warp) describeAt(lane int, at *instruction, what string) string {
	return fmt.Sprintf("kernel %s, %s: %s", w.grid.kernel.name, w.grid.locate(w.block.id, w.thread(lane), at.site), what)
}

// locate names a thread and an instruction.
func (g *grid) locate(block uint32, thread int, site uint32) string {
	b, t := g.blockIndex(block), g.threadIndices[thread]
	return fmt.Sprintf("block (%d,%d,%d), thread (%d,%d,%d), %s", b[0], b[1], b[2], t[0], t[1], t[2], g.kernel.position(g.kernel.sites[site]))
}

// mistake ends the kernel because of what a thread is doing.
func (w *warp) mistake(lane int, code cu.Result, format string, args ...any) {
	panic(&Error{code, true, w.describe(lane, fmt.Sprintf(format, args...))})
}
