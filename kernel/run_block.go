package kernel

import (
	"sync"
	"sync/atomic"
)

// block runs one block after another on the CPU.
type block struct {
	grid   *grid
	dim    Dim
	number int64 // in the grid, with X changing fastest
	idx    Dim

	serial  Batch      // the threads that run on the worker's own goroutine
	waits   *scheduler // nil while the threads run one after another
	threads sync.WaitGroup

	sharedMu sync.Mutex
	shared   atomic.Pointer[sharedVariable] // a list, newest first

	_ [128]byte // keeps each worker's writes out of the next one's cache lines
}

func (b *block) run(number int64) {
	b.number, b.idx, b.waits = number, b.grid.dim.position(number), nil
	if b.shared.Load() != nil {
		b.shared.Store(nil)
	}
	origin := Dim{b.idx.X * b.dim.X, b.idx.Y * b.dim.Y, b.idx.Z * b.dim.Z}
	b.serial = Batch{block: b, origin: origin, gridWidth: b.grid.dim.X * b.dim.X}
	if raceDetector {
		b.waits = newScheduler(0, b.dim.count())
		b.startFrom(0)
	} else {
		b.runSerially()
	}
	if b.waits != nil {
		b.threads.Wait()
	}
}

// runSerially runs rows of threads until all are done, or until one of the
// threads has waited, and so has started those after it.
func (b *block) runSerially() {
	s := &b.serial
	for s.z = 0; s.z < b.dim.Z; s.z++ {
		for s.y = 0; s.y < b.dim.Y; s.y++ {
			s.next, s.end = s.origin.X, s.origin.X+b.dim.X
			for !s.call() && s.next+1 < s.end {
				s.next++ // past the thread that panicked
			}
			if b.waits != nil {
				b.waits.leave(s.current().rank())
				return
			}
		}
	}
}

// startFrom gives a goroutine to each thread from the given rank on.
func (b *block) startFrom(first int) {
	batches := make([]Batch, b.dim.count()-first)
	for i := range batches {
		rank, s := first+i, &batches[i]
		at := b.dim.position(int64(rank))
		*s = b.serial
		s.y, s.z, s.next, s.end = at.Y, at.Z, s.origin.X+at.X, s.origin.X+at.X+1
		b.threads.Go(func() {
			defer b.waits.leave(rank)
			s.call()
		})
	}
}

// call runs the batch, and reports whether it got to the end without a panic.
// It is not inlined, so that [callChain] can recognise its frame.
//
//go:noinline
func (b *Batch) call() (finished bool) {
	defer func() {
		if value := recover(); value != nil {
			b.block.grid.notePanic(b.current(), value)
		}
	}()
	b.block.grid.body(b)
	return true
}

// scheduler returns the means for t to wait for other threads of its block.
// The first to ask starts the threads after it. Those before it have ended.
func (t Thread) scheduler() *scheduler {
	b := t.batch.block
	if b.waits == nil {
		rank := t.rank()
		t.batch.end = t.index + 1
		b.waits = newScheduler(rank, b.dim.count())
		b.startFrom(rank + 1)
	}
	return b.waits
}
