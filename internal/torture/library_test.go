package torture

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/blas"
	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
)

// product returns a matrix, and what multiplies twice the identity by others to leave want in it.
func (r *rig) product() (c buffer, want []float32, mul func(*driver.Stream) error) {
	x, twice := r.data()[:few], make([]float32, few)
	for i := range side {
		twice[i*side+i] = 2
	}
	a, b, c := r.holding("left", twice), r.holding("right", x), r.holding("result", twice)
	matrix := func(b buffer) blas.Matrix[float32] { return blas.MatrixOf(b, side, side) }
	return c, doubled(x), func(s *driver.Stream) error { return blas.Mul(s, matrix(c), matrix(a), matrix(b)) }
}

// allReduce sets up a communicator of the rig's GPU and its peer. It returns a buffer, and for each
// rank what queues its part of a sum that leaves want there. Ranks that are connected do not wait for
// each other to queue, so one goroutine can be both.
func (r *rig) allReduce() (dst buffer, want []float32, ours func(context.Context, *driver.Stream) error, theirs call) {
	comms := must(collective.JoinAll(background, []*driver.Device{r.dev, r.peer}))
	own(r, "communicator", comms[0])
	src, x := r.filled("source")
	dst = r.zeros("target")

	peerStream := own(r, lent, must(r.peer.NewStream()))
	peerData := own(r, lent, must(alloc.Make[float32](peerStream, r.n)))
	ensure(async.Upload(background, peerStream, peerData, x))
	own(r, lent, comms[1]) // closed first, which ends an operation of ours that the peer never queued

	connected := make(chan error, 1)
	go func() { connected <- comms[1].Run(background, peerStream, collective.Broadcast(peerData, 0)) }()
	ensure(errors.Join(comms[0].Run(background, r.s, collective.Broadcast(src, 0)), <-connected))

	ours = func(ctx context.Context, s *driver.Stream) error {
		return comms[0].Run(ctx, s, collective.AllReduce(dst, src, collective.Sum))
	}
	theirs = func(ctx context.Context) error {
		return comms[1].Run(ctx, peerStream, collective.AllReduce(peerData, peerData, collective.Sum))
	}
	return dst, doubled(x), ours, theirs
}

// replayed captures work, and replays it on r.s.
func (r *rig) replayed(work func(*driver.Stream) error) error {
	graph, err := r.dev.Capture(work)
	if err != nil {
		return err
	}
	return errors.Join(r.s.LaunchGraph(graph), graph.Close())
}

// A communicator fails for good if NCCL does, so its operations cannot be tried again.
var libraryOperations = []operation{
	{"blas.Mul", library, func(r *rig) trial {
		c, want, mul := r.product()
		return r.yields(c, want, func(context.Context) error { return mul(r.s) })
	}},
	{"blas.Mul in a graph", library, func(r *rig) trial {
		c, want, mul := r.product()
		return r.yields(c, want, func(context.Context) error { return r.replayed(mul) })
	}},
	{"blas.MulBatch", library, func(r *rig) trial {
		x, two := r.data()[:side], r.holding("left", []float32{2})
		b, c := r.holding("right", x), r.holding("result", make([]float32, side))
		scalars := func(b buffer) blas.Batch[float32] { return blas.BatchOf(b, side, 1, 1) }
		return r.yields(c, doubled(x), func(context.Context) error {
			return blas.MulBatch(r.s, scalars(c), blas.MatrixOf(two, 1, 1).Batch(side, 0), scalars(b))
		})
	}},
	{"Job.Join alone, and Comm.Run", once, func(r *rig) trial {
		src, x := r.filled("source")
		dst := r.zeros("target")
		return r.yields(dst, x, func(ctx context.Context) error {
			comm, err := collective.Job{Size: 1}.Join(ctx, r.dev)
			if err != nil {
				return err
			}
			return own(r, "result", comm).Run(ctx, r.s, collective.AllReduce(dst, src, collective.Sum))
		})
	}},
	{"collective.JoinAll", library | twoGPUs, func(r *rig) trial {
		return trial{run: func(ctx context.Context) error {
			comms, err := collective.JoinAll(ctx, []*driver.Device{r.dev, r.peer})
			for _, comm := range comms {
				own(r, "result", comm)
			}
			return err
		}}
	}},
	{"Comm.Run", library | twoGPUs | once, func(r *rig) trial {
		dst, want, ours, theirs := r.allReduce()
		return r.yields(dst, want, func(ctx context.Context) error {
			return inTurn(func() error { return ours(ctx, r.s) }, func() error { return theirs(ctx) })
		})
	}},
	{"Comm.Run in a graph", library | twoGPUs | once, func(r *rig) trial {
		dst, want, ours, theirs := r.allReduce()
		return r.yields(dst, want, func(ctx context.Context) error {
			captured := func(s *driver.Stream) error { return ours(ctx, s) }
			return inTurn(func() error { return r.replayed(captured) }, func() error { return theirs(ctx) })
		})
	}},
}

// The ranks are simulated, so this is not among the timed calls, which also run on a GPU.
func TestCollectivesKeepTheirDeadlinesBesideEachTrigger(t *testing.T) {
	for _, trigger := range triggers {
		t.Run(trigger.name, func(t *testing.T) {
			s := newScene(t, trigger)
			if s.sim == nil {
				t.Skip("the device is real")
			}
			comm, b := own(s.rig, "communicator", must(collective.JoinAll(t.Context(), []*driver.Device{s.dev}))[0]), s.zeros("buffer")
			run := func(ctx context.Context) error { return comm.Run(ctx, s.s, collective.AllReduce(b, b, collective.Sum)) }
			id := must(collective.NewID(s.dev))
			release := gputest.Stall(t, s.s)
			wait := s.startTrigger(t)

			if err := run(gputest.Soon(t)); !errors.Is(err, context.DeadlineExceeded) {
				assert.NoError(t, err)
			}
			assert.ErrorIs(t, closeIfMade(collective.Join(gputest.Soon(t), s.dev, id, 0, 2)), context.DeadlineExceeded)
			release()
			wait()
			assert.NoError(t, run(t.Context()), "a call that queued nothing has left the communicator usable")
		})
	}
}
