package staging

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Ten workers fill a PCIe 5 link, and more only get in its way. But a long upload
	// uses ordinary stores, with which a core of a busy host copies only 3 GB/s.
	usualWorkers = 10
	maxWorkers   = 15

	// alone is the most that one goroutine moves sooner than others could be woken.
	alone = 1 << 20

	// linger is how long a goroutine looks for more to do before it sleeps: longer
	// than the bus takes over a slot, and about what being woken costs.
	linger = 150 * time.Microsecond

	// retireAfter is how long a worker sleeps before it ends.
	retireAfter = 100 * time.Millisecond
)

// crew is the goroutines that help with every transfer in the process. There
// are none while there are no transfers.
var crew pool

type pool struct {
	todo atomic.Pointer[[]*chunk] // oldest first; replaced, never changed
	bell bell

	mu       sync.Mutex
	jobs     int // between join and leave
	wanted   int // their workers in all
	cores    int
	awake    int
	sleeping int
}

// join wakes workers for a job, so that they are up by the time there is work.
func (p *pool) join(j *job) {
	cores := runtime.GOMAXPROCS(0)
	p.mu.Lock()
	p.jobs, p.wanted, p.cores = p.jobs+1, p.wanted+j.workers, cores
	p.mu.Unlock()
	p.rouse()
}

// leave also forgets the job's chunks, which refer to its caller's memory.
func (p *pool) leave(j *job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.jobs, p.wanted = p.jobs-1, p.wanted-j.workers
	p.keep()
}

// post offers a chunk's pieces to the workers.
func (p *pool) post(c *chunk) {
	p.mu.Lock()
	p.keep(c)
	p.mu.Unlock()
	p.rouse()
}

func (p *pool) keep(more ...*chunk) {
	todo := slices.Concat(p.chunks(), more)
	todo = slices.DeleteFunc(todo, func(c *chunk) bool { return !c.unclaimed() })
	p.todo.Store(&todo)
}

func (p *pool) chunks() []*chunk {
	if todo := p.todo.Load(); todo != nil {
		return *todo
	}
	return nil
}

// rouse wakes or starts as many workers as the jobs want. Each job's own
// goroutine has a core first.
func (p *pool) rouse() {
	p.mu.Lock()
	n := min(p.wanted, p.cores-p.jobs)
	wake := max(0, min(n-p.awake, p.sleeping))
	start := max(0, n-p.awake-wake)
	p.awake += wake + start
	p.sleeping -= wake
	p.bell.give(wake)
	p.mu.Unlock()
	p.bell.ring(wake)
	for range start {
		go p.serve()
	}
}

func (p *pool) serve() {
	for {
		for idle := time.Now(); time.Since(idle) < linger; {
			if slices.ContainsFunc(p.chunks(), (*chunk).work) {
				idle = time.Now()
			}
		}
		if !p.sleep() {
			return
		}
	}
}

// sleep reports whether the worker is wanted again.
func (p *pool) sleep() bool {
	p.mu.Lock()
	p.awake--
	p.sleeping++
	p.mu.Unlock()
	if p.bell.wait(retireAfter) {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bell.take() {
		return true
	}
	p.sleeping--
	return false
}

// workersFor returns how many workers a transfer is worth.
func workersFor(size int, up bool) int {
	const perWorker = 512 << 10
	if size <= alone {
		return 0
	}
	most := usualWorkers
	if up && size > long {
		most = maxWorkers
	}
	return min(size/perWorker, most, runtime.GOMAXPROCS(0)-1)
}
