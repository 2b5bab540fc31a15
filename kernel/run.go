package kernel

import (
	"iter"
	"math"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// Run runs a kernel on this machine's cores, and returns when all its threads
// have ended. The run functions that cudagen writes come down to this call, which
// can also try out a function that has not been through cudagen:
//
//	kernel.Run("scale", config, func(b *kernel.Batch) {
//		for t := range b.Threads() {
//			scale(t, x, a)
//		}
//	})
//
// Blocks run in parallel. The threads of a block run one after another until one
// of them has to wait, and from then on each is a goroutine. Under the race
// detector they always are, so that it sees a missing [Thread.Sync].
//
// A panic, or threads that wait for each other in vain, give a [PanicError].
func Run(name string, config driver.LaunchConfig, body func(*Batch)) error {
	g, err := newGrid(name, config, body)
	if err == nil {
		err = g.run()
	}
	if err != nil {
		return cudaerr.Wrap("run "+name, err)
	}
	return nil
}

// Batch is some threads that [Run] wants run in turn. The loop over them is left
// to its caller so that Go can inline the kernel there.
type Batch struct {
	block     *block
	origin    Dim // the index in the grid of the block's first thread
	y, z      int // in the block
	next, end int // indices along X in the grid; next is running, or about to
	gridWidth int
}

// Threads yields the threads of the batch.
func (b *Batch) Threads() iter.Seq[Thread] {
	return func(yield func(Thread) bool) {
		for i, y := b.next, b.origin.Y+b.y; i < b.end; i++ {
			b.next = i
			if !yield(Thread{b, i, y}) {
				return
			}
		}
	}
}

// current returns the thread that is running, or that ran last.
func (b *Batch) current() Thread { return Thread{b, b.next, b.origin.Y + b.y} }

// grid is one call of Run.
type grid struct {
	name          string
	body          func(*Batch)
	dim, blockDim Dim
	blocks        int64
	sharedBytes   int
	cooperative   bool

	claimed atomic.Int64 // blocks that workers have taken

	mu       sync.Mutex
	panicked *PanicError
	panicAt  panicOrder
}

// The limits of a launch. Those on sizes are every GPU's.
const (
	maxThreads           = 1024
	maxSharedBytes       = 1 << 20
	maxCooperativeBlocks = 1 << 14
)

func newGrid(name string, config driver.LaunchConfig, body func(*Batch)) (*grid, error) {
	g := &grid{
		name: name, body: body, dim: sizeOf(config.Grid), blockDim: sizeOf(config.Block),
		sharedBytes: config.SharedMemory, cooperative: config.Cooperative,
	}
	g.blocks = int64(g.dim.X) * int64(g.dim.Y) * int64(g.dim.Z)
	switch b := g.blockDim; {
	case body == nil:
		return nil, cudaerr.Invalid("the function is nil")
	case !b.within(1, Dim{maxThreads, maxThreads, 64}) || b.count() > maxThreads:
		return nil, cudaerr.Invalid("the block %v must have from 1 to %d threads, and at most 64 along Z", config.Block, maxThreads)
	case !g.dim.within(0, Dim{min(math.MaxInt32, math.MaxInt/b.X), 65535, 65535}):
		return nil, cudaerr.Invalid("the grid %v has a side that is negative or too large", config.Grid)
	case g.sharedBytes < 0 || g.sharedBytes > maxSharedBytes:
		return nil, cudaerr.Invalid("the shared memory size %d is not between 0 and %d", g.sharedBytes, maxSharedBytes)
	case g.cooperative && g.blocks > maxCooperativeBlocks:
		return nil, cudaerr.Invalid("the cooperative grid %v has more than %d blocks", config.Grid, maxCooperativeBlocks)
	}
	return g, nil
}

// sizeOf applies driver.Dim's rule that a Y or Z of zero counts as 1.
func sizeOf(d driver.Dim) Dim {
	if d.Y == 0 {
		d.Y = 1
	}
	if d.Z == 0 {
		d.Z = 1
	}
	return Dim(d)
}

func (d Dim) within(least int, most Dim) bool {
	return min(d.X, d.Y, d.Z) >= least && d.X <= most.X && d.Y <= most.Y && d.Z <= most.Z
}

func (d Dim) count() int { return d.X * d.Y * d.Z }

// position returns the nth position in a box of size d, with X changing fastest.
func (d Dim) position(n int64) Dim {
	if n < int64(d.X) {
		return Dim{X: int(n)}
	}
	row := n / int64(d.X)
	return Dim{int(n % int64(d.X)), int(row % int64(d.Y)), int(row / int64(d.Y))}
}

func (g *grid) run() error {
	// Each worker takes several shares, so that uneven blocks even out.
	const sharesEach = 16
	workers := min(g.blocks, int64(runtime.GOMAXPROCS(0)))
	if g.cooperative {
		workers = g.blocks
	}
	share := max(1, g.blocks/max(1, workers*sharesEach))

	var wg sync.WaitGroup
	for range workers - 1 {
		wg.Go(func() { g.work(share) })
	}
	g.work(share)
	wg.Wait()
	if g.panicked != nil {
		return g.panicked
	}
	return nil
}

// work runs blocks, in rising order, until none is left.
func (g *grid) work(share int64) {
	b := &block{grid: g, dim: g.blockDim}
	for {
		end := g.claimed.Add(share)
		if end-share >= g.blocks {
			return
		}
		for n := end - share; n < min(end, g.blocks); n++ {
			b.run(n)
		}
	}
}

// panicOrder ranks panics, so that Run reports the same one each time.
type panicOrder struct {
	block    int64
	deadlock bool // often the result of another thread's panic
	thread   int
}

func (a panicOrder) before(b panicOrder) bool {
	switch {
	case a.block != b.block:
		return a.block < b.block
	case a.deadlock != b.deadlock:
		return b.deadlock
	}
	return a.thread < b.thread
}

// notePanic is called while t's stack is still there.
func (g *grid) notePanic(t Thread, value any) {
	_, stuck := value.(deadlock)
	at := panicOrder{t.batch.block.number, stuck, t.rank()}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.panicked == nil || at.before(g.panicAt) {
		file, line := panicSite()
		g.panicked, g.panicAt = &PanicError{g.name, file, line, describePanic(value), t.BlockIdx(), t.ThreadIdx()}, at
	}
}
