package interp

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
)

// grid is a running launch.
//
// Clusters start in order and run in parallel. So that the result does not
// depend on which core is faster, one of them at a time has the turn, and only
// that one may do what another could observe without a race: an atomic or
// volatile access to global memory, printing, or a fault. The others run ahead
// until they need the turn. It passes on when its holder ends or spins, to a
// cluster that depends on nothing but the kernel's own behaviour.
type grid struct {
	*Launch
	kernel *Kernel

	clusterShape, clusters [3]uint32
	// A worker takes a batch of consecutive clusters at a time, and below "cluster"
	// stands for that. It is a single one unless only a fault can need the turn.
	batch, total  uint64
	threadIndices [][3]uint32
	params        []byte
	workspace     []byte
	pointers      *pointers // of the kernel itself

	shadow   globalShadow
	depth    uint // of a view, in bits
	releases map[uint64]*release

	workers sync.WaitGroup
	ended   atomic.Bool   // there is a fault, or the time is up
	done    chan struct{} // closed when there is a fault

	mu      sync.Mutex
	started uint64              // clusters
	running map[uint64]*cluster // by their tickets
	holder  uint64              // has the turn
	queue   []uint64            // get the turn next
	fresh   uint64              // the first that has neither had the turn nor been queued
	race    raceReport
	fault   *Error

	// These belong to the holder of the turn.
	stuckTurns int       // how many turns in a row have changed nothing
	stuckSince time.Time // since when no cluster could make progress
}

func volume(d [3]uint32) uint64 { return uint64(d[0]) * uint64(d[1]) * uint64(d[2]) }

// coordinates turns a number into an index in a shape, with x running fastest.
func coordinates(n uint64, shape [3]uint32) (index [3]uint32) {
	for i, size := range shape {
		index[i], n = uint32(n%uint64(size)), n/uint64(size)
	}
	return index
}

func newGrid(k *Kernel, l *Launch) *grid {
	g := &grid{
		Launch: l, kernel: k, clusterShape: l.Cluster, params: make([]byte, k.params.end),
		done: make(chan struct{}), running: map[uint64]*cluster{}, fresh: 1,
	}
	if l.Cluster[0] == 0 {
		g.clusterShape = [3]uint32{1, 1, 1}
	}
	for i, size := range g.clusterShape {
		g.clusters[i] = l.Grid[i] / size
	}
	g.depth = viewDepth(volume(l.Grid))
	g.threadIndices = make([][3]uint32, volume(l.Block))
	for i := range g.threadIndices {
		g.threadIndices[i] = coordinates(uint64(i), l.Block)
	}
	for i, p := range k.params.extents {
		copy(g.params[p.offset:], l.Args[i])
	}
	if l.Cooperative {
		g.workspace = make([]byte, workspaceSize)
	}
	g.pointers = g.findPointers()
	return g
}

func (g *grid) multiprocessors() uint64 { return uint64(max(g.Multiprocessors, 1)) }

func (g *grid) sharedSize() uint64 {
	size := uint64(g.Shared)
	for _, v := range g.kernel.shared.extents {
		size += v.size
	}
	return size
}

// blockIndex returns the index in the grid of the block with that id.
func (g *grid) blockIndex(id uint32) [3]uint32 {
	size := volume(g.clusterShape)
	index, within := coordinates(uint64(id-1)/size, g.clusters), coordinates(uint64(id-1)%size, g.clusterShape)
	for i := range index {
		index[i] = index[i]*g.clusterShape[i] + within[i]
	}
	return index
}

func (g *grid) run() {
	workers := g.Workers
	switch {
	case raceDetector && g.NoRaceChecks:
		workers = 1 // the checks' locks are all that orders two blocks that store the same value
	case workers <= 0:
		workers = runtime.GOMAXPROCS(0)
	}
	const largestBatch, batchesPerWorker = 32, 16
	if g.batch = 1; g.kernel.commutes && !g.kernel.callsSystem {
		g.batch = min(max(volume(g.clusters)/uint64(workers*batchesPerWorker), 1), largestBatch)
	}
	g.total = (volume(g.clusters) + g.batch - 1) / g.batch
	if g.Timeout > 0 {
		timer := time.AfterFunc(g.Timeout, func() { g.ended.Store(true) })
		defer timer.Stop()
	}
	for range min(uint64(workers), g.total) - 1 {
		g.workers.Go(g.work)
	}
	g.work()
	g.workers.Wait()
	g.shadow.recycle()
}

// work runs clusters, one after another in the same memory.
func (g *grid) work() {
	var c *cluster
	for {
		g.mu.Lock()
		number := g.started
		if number == g.total || g.fault != nil {
			g.mu.Unlock()
			return
		}
		if c == nil {
			c = newCluster(g)
			defer c.recycle()
		}
		g.started++
		g.running[number], c.ticket, c.hasTurn = c, number, false
		if number == g.holder {
			c.turn <- struct{}{}
		}
		g.mu.Unlock()

		for c.number = number * g.batch; c.number < min((number+1)*g.batch, volume(g.clusters)); c.number++ {
			if fault := c.run(); fault != nil {
				g.fail(c, fault)
				return
			}
		}
		if g.retire(c); c.replaced {
			return
		}
	}
}

// retire removes a cluster that has ended, and passes on the turn if it has it.
func (g *grid) retire(c *cluster) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.running, c.ticket)
	if g.holder == c.ticket {
		if !c.hasTurn {
			<-c.turn
		}
		g.stuckTurns = 0
		g.giveTurn()
	}
}

// giveTurn passes the turn to the next cluster that has not ended.
func (g *grid) giveTurn() {
	for {
		switch {
		case len(g.queue) > 0:
			g.holder, g.queue = g.queue[0], g.queue[1:]
		case g.fresh < g.total:
			g.holder = g.fresh
			g.fresh++
		default:
			return
		}
		if c := g.running[g.holder]; c != nil {
			c.turn <- struct{}{}
			return
		}
		if g.holder >= g.started {
			return
		}
	}
}

// takeTurn waits until the cluster has the turn.
func (c *cluster) takeTurn() {
	if c.hasTurn {
		return
	}
	if c.locked != nil {
		c.unlockPage()
	}
	select {
	case <-c.turn:
		c.hasTurn = true
	case <-c.grid.done:
		panic(errAbandoned)
	}
}

// errAbandoned unwinds a cluster once another has ended the kernel.
var errAbandoned = &Error{}

// passTurn lets the other clusters have their turns, and one more start if the
// device has room for it. It returns how many are waiting for each other.
func (c *cluster) passTurn() int {
	g := c.grid
	g.mu.Lock()
	room := max(uint64(g.Resident)/volume(g.clusterShape), 1)
	if g.fresh < g.total && (g.Cooperative || uint64(len(g.queue)+1) < room) {
		g.queue = append(g.queue, g.fresh)
		g.fresh++
		g.stuckTurns = 0
	}
	waiting := len(g.queue) + 1
	if waiting > 1 {
		g.queue, c.hasTurn = append(g.queue, c.ticket), false
		if !c.replaced && g.started < g.total {
			c.replaced = true
			g.workers.Go(g.work)
		}
		g.giveTurn()
	}
	g.mu.Unlock()
	c.takeTurn()
	return waiting
}

// fail ends the kernel. It first waits a while for the turn, so that of several
// faults every run reports the same.
func (g *grid) fail(c *cluster, fault *Error) {
	if fault == errAbandoned {
		return
	}
	if !c.hasTurn && fault.Code != cu.ErrorLaunchTimeout {
		select {
		case <-c.turn:
		case <-g.done:
		case <-time.After(patience):
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.fault == nil {
		g.fault = fault
		close(g.done)
		g.ended.Store(true)
	}
}

// checkRunning unwinds the cluster if the kernel has faulted, been stopped or run out of time.
func (c *cluster) checkRunning() {
	g := c.grid
	select {
	case <-g.Stop:
		panic(&Error{Code: cu.ErrorLaunchTimeout, Message: c.describeRunning("the kernel was stopped here")})
	default:
	}
	if !g.ended.Load() {
		return
	}
	select {
	case <-g.done:
		panic(errAbandoned)
	default:
		panic(&Error{cu.ErrorLaunchTimeout, true, c.describeRunning(fmt.Sprintf("the kernel is still running after %v", g.Timeout))})
	}
}
