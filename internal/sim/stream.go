package sim

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

type stream struct {
	owned
	priority int
	capture  *capture

	queue  []*op
	issued uint64 // the seq of the newest work
	wanted uint64 // work up to this seq has been asked for
	wake   chan struct{}
	rand   *rand.Rand
	lag    time.Duration
	ran    atomic.Bool // as op.ran, for the newest work done
}

func (*stream) count(n *Objects) { n.Streams++ }

// discard leaves queued work to finish, as the driver does.
func (st *stream) discard(s *Sim) {
	if cp := st.capture; cp != nil && cp.origin == st {
		cp.end(s, false)
	}
}

func (st *stream) last() *op { return st.queue[len(st.queue)-1] }

func (s *Sim) newStream(x *context, priority int) *stream {
	s.streams++
	return &stream{
		owned: owned{x}, priority: min(max(priority, greatestPriority), leastPriority),
		wake: make(chan struct{}, 1), rand: rand.New(rand.NewPCG(s.cfg.Seed, s.streams)),
	}
}

// lastDefaultStream is the highest of the handles that name a default stream:
// null, legacy and per-thread. Here all three are one stream.
const lastDefaultStream = 2

func (s *Sim) stream(x *context, h cu.Stream) (*stream, error) {
	if h > lastDefaultStream {
		return find[*stream](s, x, "stream", uintptr(h))
	}
	if x.legacy == nil {
		x.legacy = s.newStream(x, 0)
	}
	return x.legacy, nil
}

// enterStream is enter for a call on a stream.
func (s *Sim) enterStream(call string, c cu.Context, h cu.Stream) (*stream, error) {
	x, err := s.enter(call, c)
	if err != nil {
		return nil, err
	}
	st, err := s.stream(x, h)
	if err != nil {
		return nil, err
	}
	s.stallOnFullQueue(st)
	return st, x.err
}

// StreamCreate implements [calls.Streams].
func (s *Sim) StreamCreate(c cu.Context, priority int) (cu.Stream, error) {
	x, err := s.enter("cuStreamCreate", c)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	return cu.Stream(s.add(s.newStream(x, priority))), nil
}

// StreamDestroy implements [calls.Streams].
func (s *Sim) StreamDestroy(c cu.Context, h cu.Stream) error {
	return destroy[*stream](s, "cuStreamDestroy", c, "stream", uintptr(h))
}

// StreamGetCtx implements [calls.Streams].
func (s *Sim) StreamGetCtx(c cu.Context, h cu.Stream) (cu.Context, error) {
	_, err := s.enter("cuStreamGetCtx", c)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	if h <= lastDefaultStream {
		return c, nil
	}
	st, err := find[*stream](s, nil, "stream", uintptr(h))
	if err != nil {
		return 0, err
	}
	return st.ctx.handle, nil
}

// StreamGetPriority implements [calls.Streams].
func (s *Sim) StreamGetPriority(c cu.Context, h cu.Stream) (int, error) {
	st, err := s.enterStream("cuStreamGetPriority", c, h)
	defer s.leave()
	if err != nil {
		return 0, err
	}
	return st.priority, nil
}

// StreamQuery implements [calls.Streams].
func (s *Sim) StreamQuery(c cu.Context, h cu.Stream) (idle bool, err error) {
	st, err := s.enterStream("cuStreamQuery", c, h)
	defer s.leave()
	switch {
	case err != nil:
		return false, err
	case st.capture != nil:
		return false, st.capture.invalidate(cu.ErrorStreamCaptureUnsupported)
	case len(st.queue) > 0:
		return s.poll(st.last()), nil
	}
	st.ran.Load()
	return true, nil
}

// StreamSynchronize implements [calls.Streams].
func (s *Sim) StreamSynchronize(c cu.Context, h cu.Stream) error {
	st, err := s.enterStream("cuStreamSynchronize", c, h)
	defer s.leave()
	switch {
	case err != nil:
		return err
	case st.capture != nil:
		return st.capture.invalidate(cu.ErrorStreamCaptureUnsupported)
	}
	if err := s.drain(st); err != nil {
		return err
	}
	for _, p := range st.ctx.pools {
		p.trim(p.threshold)
	}
	return nil
}

// drain waits for the work that is in the stream now.
func (s *Sim) drain(st *stream) error {
	if len(st.queue) > 0 {
		return s.await(st.last())
	}
	st.ran.Load()
	return nil
}

// LaunchHostFunc implements [calls.Streams].
func (s *Sim) LaunchHostFunc(c cu.Context, h cu.Stream, f calls.HostFunc) error {
	st, err := s.enterStream("cuLaunchHostFunc", c, h)
	defer s.leave()
	if err != nil {
		return err
	}
	return s.submit(st, &work{what: s.call, run: func(*op) error { f.Run(); return nil }})
}
