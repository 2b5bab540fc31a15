package staging

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/semaphore"
)

const (
	// spinTime is how long a goroutine spins, looking for work, before it sleeps. It is
	// longer than the bus takes to move one slot, and about the cost of a wake-up.
	spinTime = 150 * time.Microsecond

	// idleTimeout is how long a worker sleeps before it exits.
	idleTimeout = 100 * time.Millisecond
)

// sharedWorkers copies host memory for every transfer in the process. It has no
// goroutines while there are no transfers.
var sharedWorkers workerPool

// workerPool is a set of goroutines that claim pieces of pending chunks and copy them.
type workerPool struct {
	pending atomic.Pointer[[]*chunk] // oldest first; copied on write, so workers read it without the lock
	wakeups semaphore.Semaphore

	mu       sync.Mutex
	jobs     int // transfers in progress
	wanted   int // the sum of the workers that they want
	cores    int // core.Cores when the last job was added
	awake    int
	sleeping int

	lastShared time.Time // when a job last ended beside another
}

// addJob wakes workers for a job, so that they are running by the time its first chunk
// is submitted.
func (p *workerPool) addJob(j *job) {
	cores := core.Cores()
	p.mu.Lock()
	p.jobs, p.wanted, p.cores = p.jobs+1, p.wanted+j.workers, cores
	p.mu.Unlock()
	p.wake()
}

// removeJob undoes addJob. It also drops the job's chunks, so that the pool keeps no
// reference to the caller's memory.
func (p *workerPool) removeJob(j *job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.jobs > 1 {
		p.lastShared = time.Now()
	}
	p.jobs, p.wanted = p.jobs-1, p.wanted-j.workers
	p.updatePending()
}

// uncontended reports whether a transfer that began now could expect to have the workers
// to itself: none is using them, and no two have lately.
func (p *workerPool) uncontended() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.jobs == 0 && time.Since(p.lastShared) > idleTimeout
}

// submit offers a chunk's pieces to the workers.
func (p *workerPool) submit(c *chunk) {
	p.mu.Lock()
	p.updatePending(c)
	p.mu.Unlock()
	p.wake()
}

// updatePending adds chunks to the list, and removes those with no piece left to claim.
// The caller holds mu.
func (p *workerPool) updatePending(more ...*chunk) {
	pending := slices.Concat(p.chunks(), more)
	pending = slices.DeleteFunc(pending, func(c *chunk) bool { return !c.hasUnclaimed() })
	p.pending.Store(&pending)
}

func (p *workerPool) chunks() []*chunk {
	if pending := p.pending.Load(); pending != nil {
		return *pending
	}
	return nil
}

// wake wakes or starts as many workers as the jobs want, leaving one core for each job's
// own goroutine.
func (p *workerPool) wake() {
	p.mu.Lock()
	n := min(p.wanted, p.cores-p.jobs)
	toWake := max(0, min(n-p.awake, p.sleeping))
	toStart := max(0, n-p.awake-toWake)
	p.awake += toWake + toStart
	p.sleeping -= toWake
	p.wakeups.Add(toWake)
	p.mu.Unlock()
	p.wakeups.Wake(toWake)
	for range toStart {
		go p.runWorker()
	}
}

func (p *workerPool) runWorker() {
	for {
		for idle := time.Now(); time.Since(idle) < spinTime; {
			if slices.ContainsFunc(p.chunks(), (*chunk).copyPiece) {
				idle = time.Now()
			}
		}
		if !p.sleep() {
			return
		}
	}
}

// sleep blocks an idle worker. It returns true if the worker was woken, and false if it
// timed out and should exit.
func (p *workerPool) sleep() bool {
	p.mu.Lock()
	p.awake--
	p.sleeping++
	p.mu.Unlock()
	if p.wakeups.Acquire(idleTimeout) {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.wakeups.TryAcquire() {
		return true
	}
	p.sleeping--
	return false
}
