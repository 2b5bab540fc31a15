package kernel

import (
	"time"

	"github.com/purecuda/purecuda/internal/intrinsic"
)

// Barrier lets threads wait for copies, or for only some other threads. It is
// PTX's mbarrier, lives in [Shared] memory, and needs compute capability 9.0.
//
// It goes through phases, counted from 0. A phase ends when the number of arrivals
// given to Init have come and every [TensorMap.Load] started in it has finished.
type Barrier struct{ _ uint64 }

// maxArrivals is the hardware's limit.
const maxArrivals = 1<<20 - 1

// Init starts phase 0. One thread calls it, and a [Thread.Sync] comes before any
// other thread uses the barrier.
func (b *Barrier) Init(t Thread, arrivals int) {
	if arrivals < 1 || arrivals > maxArrivals {
		panic("a Barrier needs from 1 to 1048575 arrivals")
	}
	if intrinsic.GPU {
		intrinsic.Volatile[intrinsic.None](
			"mbarrier.init.shared::cta.b64 [$0], $1; fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;",
			b.address(), uint32(arrivals))
		return
	}
	s := t.scheduler()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.barriers == nil {
		s.barriers = map[*Barrier]*group{}
	}
	s.barriers[b] = &group{expected: arrivals}
}

// Arrive counts one arrival, and does not wait. Threads that wait for this phase
// will see what this thread wrote before it.
func (b *Barrier) Arrive(t Thread) {
	if intrinsic.GPU {
		intrinsic.Volatile[intrinsic.None]("mbarrier.arrive.shared::cta.b64 _, [$0];", b.address())
		return
	}
	s, g := b.lock(t)
	defer s.mu.Unlock()
	g.open("Barrier.Wait").arrived++
	s.finishIfComplete(g)
}

// ArriveAfterCopies is Arrive, put off until the thread's calls of [CopyAsync] so
// far have finished.
func (b *Barrier) ArriveAfterCopies(t Thread) {
	if intrinsic.GPU {
		intrinsic.Volatile[intrinsic.None]("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [$0];", b.address())
		return
	}
	b.Arrive(t)
}

// Wait waits until the given phase has ended. That must be the current phase or
// the one before. If the phase is long in ending and another thread has panicked,
// this one ends too.
func (b *Barrier) Wait(t Thread, phase int) {
	if intrinsic.GPU {
		b.waitOnGPU(uint32(phase & 1))
		return
	}
	s, g := b.lock(t)
	if g.held&1 != phase&1 {
		s.mu.Unlock()
		return
	}
	g.open("Barrier.Wait")
	s.sleep(g)
}

// waitOnGPU looks for a panic only after a long wait, and then ever more seldom.
// The record is in the host's memory, which the whole GPU reads one warp at a time:
// looking at every try makes a kernel a hundred times slower.
func (b *Barrier) waitOnGPU(parity uint32) { //nolint:unparam // parity is used on a GPU
	address := b.address()
	ended := func() bool {
		return intrinsic.Volatile[bool]("mbarrier.try_wait.parity.shared::cta.b64 $0, [$1], $2;", address, parity)
	}
	nanoseconds := func() uint64 { return intrinsic.Volatile[uint64]("mov.u64 $0, %globaltimer;") }
	if ended() {
		return
	}
	start, patience := nanoseconds(), uint64(10*time.Millisecond)
	for !ended() {
		if nanoseconds()-start > patience {
			intrinsic.ExitIfPanicked()
			patience *= 2
		}
	}
}

func (b *Barrier) address() uint32 {
	intrinsic.Require(90)
	return intrinsic.SharedAddress(b)
}

// lock returns the barrier's state on the CPU, with the scheduler locked.
func (b *Barrier) lock(t Thread) (*scheduler, *group) {
	s := t.scheduler()
	s.mu.Lock()
	g := s.barriers[b]
	if g == nil {
		s.mu.Unlock()
		panic("a Barrier is used before its Init and a Sync")
	}
	return s, g
}
