package kernel

import "sync"

// scheduler lets the threads of a block wait for each other on the CPU, where
// each is a goroutine. It knows how many can still run, and so notices deadlock.
type scheduler struct {
	mu       sync.Mutex
	running  int // threads that have not ended and are not waiting
	block    group
	warps    []group
	barriers map[*Barrier]*group
}

// group is some threads that meet again and again.
type group struct {
	expected int      // arrivals that complete a meeting
	current  *meeting // nil until one arrives
	held     int      // meetings so far
}

// meeting is one barrier or warp operation. It does not change once it is done.
type meeting struct {
	done     chan struct{}
	failure  deadlock
	arrived  int
	sleepers int

	operation operation
	warps     []laneValues // what the threads brought, unless it is a mere barrier
	votes     int          // how many brought a value other than zero

	reduce  sync.Once // the first thread to wake does a reduction for all
	reduced uint64
}

// laneValues is what the lanes of one warp brought to a meeting.
type laneValues struct {
	values [WarpSize]uint64
	lanes  uint32 // those that came
}

// operation names what threads do together.
type operation string

// deadlock is the value with which a thread panics if it would wait for ever.
type deadlock string

// newScheduler is for a block whose threads before first have ended.
func newScheduler(first, threads int) *scheduler {
	s := &scheduler{running: threads - first, warps: make([]group, (threads+WarpSize-1)/WarpSize)}
	s.block.expected = s.running
	for rank := first; rank < threads; rank++ {
		s.warps[rank/WarpSize].expected++
	}
	return s
}

// meetBlock waits for the threads of t's block that have not ended.
func (t Thread) meetBlock(op operation, value uint64) *meeting {
	s := t.scheduler()
	return s.meet(&s.block, op, 0, 0, value)
}

// gatherBlock is meetBlock, and keeps each thread's value.
func (t Thread) gatherBlock(op operation, value uint64) *meeting {
	s := t.scheduler()
	return s.meet(&s.block, op, len(s.warps), t.rank(), value)
}

// meetWarp waits for the lanes of t's warp that have not ended, and keeps their values.
func (t Thread) meetWarp(op operation, value uint64) *meeting {
	s := t.scheduler()
	return s.meet(&s.warps[t.Warp()], op, 1, t.Lane(), value)
}

// meet keeps the values of the given number of warps, and this one at place.
func (s *scheduler) meet(g *group, op operation, warps, place int, value uint64) *meeting {
	s.mu.Lock()
	m := g.open(op)
	if m.operation != op {
		m.failure = deadlock("deadlock: threads that must act together wait in both " + min(op, m.operation) + " and " + max(op, m.operation))
	} else if warps > 0 {
		if m.warps == nil {
			m.warps = make([]laneValues, warps)
		}
		w := &m.warps[place/WarpSize]
		w.values[place%WarpSize] = value
		w.lanes |= 1 << (place % WarpSize)
	}
	if value != 0 {
		m.votes++
	}
	m.arrived++
	s.sleep(g)
	return m
}

// open returns the meeting that is under way, or starts one.
func (g *group) open(op operation) *meeting {
	if g.current == nil {
		g.current = &meeting{done: make(chan struct{}), operation: op}
	}
	return g.current
}

// sleep unlocks s, and waits until g's current meeting is done.
func (s *scheduler) sleep(g *group) {
	m := g.current
	m.sleepers++
	s.running--
	s.finishIfComplete(g)
	s.checkDeadlock()
	s.mu.Unlock()
	<-m.done
	if m.failure != "" {
		panic(m.failure)
	}
}

// leave notes that a thread has ended, so that nothing waits for it.
func (s *scheduler) leave(rank int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running--
	for _, g := range [...]*group{&s.block, &s.warps[rank/WarpSize]} {
		g.expected--
		s.finishIfComplete(g)
	}
	s.checkDeadlock()
}

func (s *scheduler) finishIfComplete(g *group) {
	if g.current != nil && g.current.arrived >= g.expected {
		s.finish(g)
	}
}

func (s *scheduler) finish(g *group) {
	s.running += g.current.sleepers
	close(g.current.done)
	g.current = nil
	g.held++
}

// checkDeadlock makes the waiting threads panic if no other can run.
func (s *scheduler) checkDeadlock() {
	if s.running > 0 {
		return
	}
	fail := func(g *group) {
		if m := g.current; m != nil {
			m.failure = deadlock("deadlock: " + m.operation + " waits for threads that wait elsewhere or will never arrive")
			s.finish(g)
		}
	}
	fail(&s.block)
	for i := range s.warps {
		fail(&s.warps[i])
	}
	for _, g := range s.barriers {
		fail(g)
	}
}
