package sim

import "slices"

// QueueLength is how many operations a stream holds once stalls are enabled.
const QueueLength = 1024

// EnableStalls makes calls block where the real driver's do:
//
//   - Freeing memory without a stream, and loading a module, wait for all the work in
//     the context. Meanwhile every other call in the context waits too, except queries.
//   - Unloading a module waits for all the work, and holds nobody else up.
//   - A call that queues work waits while its stream holds [QueueLength] operations.
//     Meanwhile no event or stream can be created or destroyed.
//
// Stalls are off by default, because a free that waits hides a missing dependency.
func (s *Sim) EnableStalls() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stalls.enabled = true
}

// Stalled returns how many calls are blocked by stalls now, and the most that have
// been at once. On a real driver, each holds a thread.
func (s *Sim) Stalled() (now, peak int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stalls.blocked, s.stalls.peak
}

type stalls struct {
	enabled       bool
	blocked, peak int

	// locked has an entry for each context whose lock a stalling call holds. The
	// channel is closed when that call is done.
	locked map[*context]chan struct{}

	full []*op // what each call that a full queue has blocked is waiting for
}

var (
	lockingCalls  = []string{"cuMemFree", "cuMemFreeHost", "cuMemHostUnregister", "cuIpcCloseMemHandle", "cuModuleLoadData"}
	lockFreeCalls = []string{"cuEventQuery", "cuEventSynchronize", "cuStreamIsCapturing"}
	// exclusiveCalls wait for every call that a full queue has blocked.
	exclusiveCalls = []string{"cuEventCreate", "cuEventDestroy", "cuStreamCreate", "cuStreamDestroy"}
	// nonQueueingCalls take a stream but add nothing to it.
	nonQueueingCalls = []string{"cuStreamQuery", "cuStreamSynchronize", "cuStreamGetPriority", "cuStreamIsCapturing", "cuStreamBeginCapture", "cuStreamEndCapture"}
)

// stallInContext blocks the current call for as long as the driver would.
func (s *Sim) stallInContext(x *context) {
	if !s.stalls.enabled || slices.Contains(lockFreeCalls, s.call) {
		return
	}
	for s.stalls.locked[x] != nil {
		unlocked := s.stalls.locked[x]
		s.whileStalled(func() { s.unlocked(func() { <-unlocked }) })
	}
	switch {
	case slices.Contains(lockingCalls, s.call):
		if s.stalls.locked == nil {
			s.stalls.locked = map[*context]chan struct{}{}
		}
		s.stalls.locked[x] = make(chan struct{})
		s.awaitContext(x)
		close(s.stalls.locked[x])
		delete(s.stalls.locked, x)
	case s.call == "cuModuleUnload":
		s.awaitContext(x)
	case slices.Contains(exclusiveCalls, s.call):
		for _, o := range slices.Clone(s.stalls.full) {
			if o.stream.ctx == x {
				s.whileStalled(func() { s.block(o, x) })
			}
		}
	}
}

// awaitContext waits for the work that is queued in x now.
func (s *Sim) awaitContext(x *context) {
	var last []*op
	for st := range x.busy {
		if len(st.queue) > 0 {
			last = append(last, st.last())
		}
	}
	for _, o := range last {
		s.whileStalled(func() { _ = s.await(o) }) // the caller reports a fault
	}
}

// stallOnFullQueue blocks a call that queues work until st has room.
func (s *Sim) stallOnFullQueue(st *stream) {
	if !s.stalls.enabled || slices.Contains(nonQueueingCalls, s.call) {
		return
	}
	for len(st.queue) >= QueueLength && st.ctx.err == nil {
		oldest := st.queue[0]
		s.stalls.full = append(s.stalls.full, oldest)
		s.whileStalled(func() { s.block(oldest, st.ctx) })
		i := slices.Index(s.stalls.full, oldest)
		s.stalls.full = slices.Delete(s.stalls.full, i, i+1)
	}
}

func (s *Sim) whileStalled(wait func()) {
	s.stalls.blocked++
	s.stalls.peak = max(s.stalls.peak, s.stalls.blocked)
	wait()
	s.stalls.blocked--
}
