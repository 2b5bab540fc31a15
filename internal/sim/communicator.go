package sim

import (
	"bytes"
	"crypto/rand"
	"maps"
	"slices"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// The names under which [Sim.Fail] and [Sim.Calls] know the calls of a communicator.
const (
	joinCall  = "ncclCommInitRank"
	groupCall = "ncclGroupEnd"
)

// worlds maps the ID of each communicator that is waiting for ranks to its *world. It belongs
// to the process, so that ranks of different simulators can meet, as those of different hosts do.
var worlds sync.Map

// NewCommID implements [calls.Collectives].
func (s *Sim) NewCommID(cu.Context) (id calls.CommID, err error) {
	copy(id[:], calls.SimulatedCommID+rand.Text())
	worlds.Store(id, newWorld())
	return id, nil
}

// StartJoin implements [calls.Collectives].
func (s *Sim) StartJoin(c cu.Context, id calls.CommID, number, size int) (calls.Communicator, error) {
	x, err := s.enter(joinCall, c)
	s.leave()
	if err != nil {
		return nil, err
	}
	found, ok := worlds.Load(id)
	switch {
	case !bytes.HasPrefix(id[:], []byte(calls.SimulatedCommID)):
		return nil, cudaerr.Invalid("the ID is of a real GPU, and this device is simulated")
	case !ok:
		return nil, cudaerr.Invalid("the ID has been used already, or is from another process, which simulated ranks cannot reach")
	}
	r := &rank{sim: s, ctx: x, id: id, world: found.(*world), number: number, captured: map[*capture]*capturePoint{}}
	full, err := r.world.join(r, size)
	if full || err != nil {
		worlds.Delete(id)
	}
	if err != nil {
		r.report(joinCall, err)
		return nil, err
	}
	return r, nil
}

// A rank is one end of a simulated communicator.
type rank struct {
	sim    *Sim
	ctx    *context
	id     calls.CommID
	world  *world
	number int

	// The simulator's lock guards these.
	issued   uint64                     // groups that were queued outside a capture
	captured map[*capture]*capturePoint // the end of its latest group in each capture

	// The world's lock guards the rest.
	finished uint64  // how many of those have run
	posts    []*post // the operations of its running group that are not complete
	running  bool
	started  bool // it has queued a group
	connects bool // one of them had an operation of all ranks
	left     bool // it has been closed, or its context has faulted
	aborted  bool
	err      error
}

// report lists a mismatch among the simulator's violations.
func (r *rank) report(call string, mismatch error) {
	r.sim.mu.Lock()
	defer r.sim.mu.Unlock()
	r.sim.call = call
	_ = r.sim.violate(cu.ErrorInvalidValue, "%v", mismatch)
}

func (r *rank) Poll() (bool, error) {
	select {
	case <-r.ctx.faulted:
		r.leave(true)
		r.sim.mu.Lock()
		defer r.sim.mu.Unlock()
		return false, r.ctx.err
	default:
	}
	w := r.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.joined < len(w.ranks) {
		return false, r.err
	}
	// As in NCCL, a first collective operation is not queued until the other ranks call too. So a
	// program that has one goroutine for all its ranks does not pass here and hang there.
	return !r.connects || !slices.ContainsFunc(w.ranks, func(other *rank) bool { return !other.started && !other.left }), r.err
}

func (r *rank) StartFlush() error { return nil }
func (r *rank) Destroy() error    { r.leave(false); return nil }
func (r *rank) Abort() error      { r.leave(true); return nil }

func (r *rank) leave(abort bool) {
	worlds.Delete(r.id)
	w := r.world
	w.mu.Lock()
	defer w.mu.Unlock()
	r.left, r.aborted = true, r.aborted || abort
	w.failStranded()
	w.changed.Broadcast()
}

// A queuedOp is an operation with its memory.
type queuedOp struct {
	calls.Collective
	dst, src span
}

func (r *rank) StartGroup(ops []calls.Collective, h cu.Stream) error {
	r.world.mu.Lock()
	r.started = true
	r.connects = r.connects || slices.ContainsFunc(ops, func(o calls.Collective) bool { return !pointToPoint(o.Kind) })
	r.world.mu.Unlock()

	s := r.sim
	st, err := s.enterStream(groupCall, r.ctx.handle, h)
	defer s.leave()
	if err != nil {
		return err
	}
	group := make([]queuedOp, len(ops))
	var spans []span
	locate := func(addr cu.DevicePtr, size int) (p span) {
		if addr != 0 && err == nil {
			p, err = s.span(st.ctx, uint64(addr), uint64(size))
			spans = append(spans, p)
		}
		return p
	}
	for i, o := range ops {
		dstSize := o.Count * o.Number.Size()
		srcSize := dstSize
		switch o.Kind {
		case calls.AllGather:
			dstSize *= len(r.world.ranks)
		case calls.ReduceScatter:
			srcSize *= len(r.world.ranks)
		}
		group[i] = queuedOp{o, locate(o.Dst, dstSize), locate(o.Src, srcSize)}
	}
	if err != nil {
		return err
	}

	var turn uint64
	w := &work{what: groupCall, regions: s.regionsOf(spans...), run: func(*op) error {
		r.world.run(r, group, turn)
		return nil
	}}
	// A rank's groups run in the order in which they were queued, even on different streams.
	if st.capture != nil {
		return r.captureInOrder(st, w)
	}
	r.issued++
	turn = r.issued
	return s.submit(st, w)
}

// captureInOrder adds a group to the capture of st, after r's earlier ones on any branch.
func (r *rank) captureInOrder(st *stream, group *work) error {
	cp := st.capture
	maps.DeleteFunc(r.captured, func(other *capture, _ *capturePoint) bool { return other.ended })
	if previous := r.captured[cp]; previous != nil {
		if err := previous.join(st); err != nil {
			return err
		}
	}
	err := cp.add(st, group)
	r.captured[cp] = cp.point(st)
	return err
}
