package staging

import (
	"sync/atomic"
	"time"
)

// pieceSize is the most that one goroutine copies at a time: some 25 µs of work.
const pieceSize = 256 << 10

// job is the host's half of a transfer.
type job struct {
	move    func(mem []byte, offset int) error
	piece   int
	workers int // how many it can keep busy, besides its own goroutine

	// own, if set, feeds goroutines that work for this job alone: a chunk for each piece.
	own chan *chunk

	err      atomic.Pointer[error] // the first failure
	finished chan struct{}         // signalled when a chunk is; nil without workers
}

// chunk is the part of a transfer that goes through one slot. Its pieces are
// claimed only by goroutines that are running, so none waits for one that is
// slow to wake.
type chunk struct {
	job    *job
	slot   *slot
	offset int // in the transfer
	size   int

	claimed atomic.Int64 // bytes, counting on past size
	left    atomic.Int64 // bytes not yet moved or given up
}

// post starts a chunk's stage on the host.
func (c *chunk) post() {
	c.left.Store(int64(c.size))
	if c.job.workers > 0 {
		crew.post(c)
	}
	for at := 0; c.job.own != nil && at < c.size; at += c.job.piece {
		c.job.own <- c
	}
}

func (c *chunk) unclaimed() bool { return c.claimed.Load() < int64(c.size) }

func (c *chunk) finished() bool { return c.left.Load() == 0 }

// work moves one piece, and reports whether there was one.
func (c *chunk) work() bool {
	if !c.unclaimed() {
		return false
	}
	j := c.job
	from := int(c.claimed.Add(int64(j.piece))) - j.piece
	if from >= c.size {
		return false
	}
	to := min(from+j.piece, c.size)
	defer c.finish(to - from) // also if a writer panics
	if j.failure() == nil {
		if err := j.move(c.slot.mem[from:to], c.offset+from); err != nil {
			j.fail(err)
		}
	}
	return true
}

func (c *chunk) finish(size int) {
	if c.left.Add(int64(-size)) == 0 && c.job.finished != nil {
		select {
		case c.job.finished <- struct{}{}:
		default:
		}
	}
}

// abandon gives up the pieces that nobody has claimed.
func (c *chunk) abandon() {
	if claimed := c.claimed.Swap(int64(c.size)); claimed < int64(c.size) {
		c.left.Add(claimed - int64(c.size))
	}
}

// await waits for the pieces that other goroutines have claimed.
func (c *chunk) await() {
	for start := time.Now(); !c.finished(); {
		if time.Since(start) > linger {
			<-c.job.finished
		}
	}
}

func (j *job) fail(err error) { j.err.CompareAndSwap(nil, &err) }

func (j *job) failure() error {
	if err := j.err.Load(); err != nil {
		return *err
	}
	return nil
}
