package staging

import (
	"sync/atomic"
	"time"
)

// job is the host side of a transfer: the copying between slots and the caller's memory.
type job struct {
	copyHost  HostFunc
	stores    Stores
	pieceSize int
	workers   int // how many workers it can keep busy, besides the calling goroutine

	// readerQueue, if set, feeds the goroutines of a parallel read, which serve only this
	// job. A chunk is sent once for each of its pieces.
	readerQueue chan *chunk

	err      atomic.Pointer[error] // the first failure
	finished chan struct{}         // signalled when a chunk finishes; nil without workers
}

// chunk is the part of a transfer that goes through one slot. Running goroutines claim
// its pieces one at a time. Pieces are never assigned in advance, so a worker that is
// slow to wake delays nobody.
type chunk struct {
	job    *job
	slot   *slot
	offset int // in the transfer
	size   int

	claimed   atomic.Int64 // bytes claimed; may exceed size
	remaining atomic.Int64 // bytes neither copied nor cancelled
}

// startHostStage makes the chunk's pieces available to be claimed.
func (c *chunk) startHostStage() {
	c.remaining.Store(int64(c.size))
	if c.job.workers > 0 {
		sharedWorkers.submit(c)
	}
	for at := 0; c.job.readerQueue != nil && at < c.size; at += c.job.pieceSize {
		c.job.readerQueue <- c
	}
}

func (c *chunk) hasUnclaimed() bool { return c.claimed.Load() < int64(c.size) }

func (c *chunk) finished() bool { return c.remaining.Load() == 0 }

// copyPiece claims and copies one piece, and reports whether there was one.
func (c *chunk) copyPiece() bool { return c.copyPieceOf(c.job.pieceSize) }

func (c *chunk) copyPieceOf(size int) bool {
	if !c.hasUnclaimed() {
		return false
	}
	j := c.job
	from := int(c.claimed.Add(int64(size))) - size
	if from >= c.size {
		return false
	}
	to := min(from+size, c.size)
	defer c.finish(to - from) // also if a writer panics
	if j.failure() == nil {
		piece := c.slot.mem[from:to]
		if err := j.copyHost(piece, c.offset+from, j.stores); err != nil {
			j.fail(err)
		}
		j.stores.finish(piece)
	}
	return true
}

func (c *chunk) finish(size int) {
	if c.remaining.Add(int64(-size)) == 0 && c.job.finished != nil {
		select {
		case c.job.finished <- struct{}{}:
		default:
		}
	}
}

// cancelUnclaimed cancels the pieces that nobody has claimed.
func (c *chunk) cancelUnclaimed() {
	if claimed := c.claimed.Swap(int64(c.size)); claimed < int64(c.size) {
		c.remaining.Add(claimed - int64(c.size))
	}
}

// waitForClaimed waits for the pieces that other goroutines have claimed.
func (c *chunk) waitForClaimed() {
	for start := time.Now(); !c.finished(); {
		if time.Since(start) > spinTime {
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
