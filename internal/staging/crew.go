package staging

import (
	"sync"
	"sync/atomic"
	"time"
)

// pieceSize is what one goroutine copies at a time: some 25 µs of work.
const pieceSize = 256 << 10

// chunk is the part of a transfer that goes through one slot.
type chunk struct {
	slot   *slot
	offset int // in the transfer
	size   int

	claimed int          // bytes handed to goroutines; guarded by the crew's lock
	left    atomic.Int32 // bytes that they have yet to finish
}

// crew does the host's half of a transfer. Work is claimed only by a goroutine
// that is already running, so none waits for one that is slow to wake.
type crew struct {
	move  func(mem []byte, offset int) error
	piece int

	mu       sync.Mutex
	posted   sync.Cond // there is work, or the crew has stopped
	finished sync.Cond // a chunk is done, or a piece has failed
	todo     []*chunk
	stopped  bool
	failed   atomic.Bool
	err      error
	workers  sync.WaitGroup
}

func (w *crew) start(workers int) {
	w.posted.L, w.finished.L = &w.mu, &w.mu
	for range workers {
		w.workers.Go(func() {
			for w.work(true) {
				continue
			}
		})
	}
}

func (w *crew) post(c *chunk) {
	c.left.Store(int32(c.size))
	w.mu.Lock()
	w.todo = append(w.todo, c)
	w.mu.Unlock()
	w.posted.Broadcast()
}

// work does one piece and reports whether there was one. If block is set, it
// waits for one until the crew stops.
func (w *crew) work(block bool) bool {
	w.mu.Lock()
	for block && len(w.todo) == 0 && !w.stopped {
		w.posted.Wait()
	}
	if len(w.todo) == 0 || w.stopped {
		w.mu.Unlock()
		return false
	}
	c := w.todo[0]
	from := c.claimed
	to := min(from+w.piece, c.size)
	if c.claimed = to; to == c.size {
		w.todo = w.todo[1:]
	}
	w.mu.Unlock()

	err := w.move(c.slot.mem[from:to], c.offset+from)
	if err != nil || c.left.Add(int32(from-to)) == 0 {
		w.mu.Lock()
		if err != nil && w.err == nil {
			w.err, w.stopped = err, true
			w.failed.Store(true)
		}
		w.mu.Unlock()
		w.finished.Signal()
	}
	return true
}

// await waits for the last pieces of a chunk, which others have in hand.
func (w *crew) await(c *chunk) {
	ready := func() bool { return c.left.Load() == 0 || w.failed.Load() }
	for start := time.Now(); time.Since(start) < 100*time.Microsecond; {
		if ready() {
			return // sooner than a sleeper could be woken
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for !ready() {
		w.finished.Wait()
	}
}

// stop returns once no goroutine is touching memory, with the first failure.
func (w *crew) stop() error {
	w.mu.Lock()
	w.stopped = true
	w.mu.Unlock()
	w.posted.Broadcast()
	w.workers.Wait()
	return w.err
}
