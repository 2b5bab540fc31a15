package collective_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/collective/nccl"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// These mistakes would hang real GPUs or give wrong results, so they are made only on the simulator.

func TestTheSimulatorReportsCallsThatDoNotMatch(t *testing.T) {
	type (
		buffer = alloc.Buffer[float32]
		calls  = [][]collective.Op // of Run
	)
	sum := func(b buffer) collective.Op { return collective.AllReduce(b, b, collective.Sum) }
	// unlike has the last rank differ from the rest.
	unlike := func(usual, odd func(buffer) collective.Op) func(*testing.T, *rank, buffer) calls {
		return func(_ *testing.T, r *rank, b buffer) calls {
			if r.Rank() == 3 {
				return calls{{odd(b)}}
			}
			return calls{{usual(b)}}
		}
	}
	for name, tc := range map[string]struct {
		calls func(*testing.T, *rank, buffer) calls
		want  string
	}{
		"kind": {
			unlike(sum, func(b buffer) collective.Op { return collective.Broadcast(b, 0) }),
			`rank \d calls AllReduce \(Sum\) of 8 float32, and rank 3 calls Broadcast of 32 bytes from rank 0`,
		},
		"length": {unlike(sum, func(b buffer) collective.Op { return sum(b.Slice(0, 7)) }), `of 8 float32, and rank 3 calls .* of 7 float32`},
		"reduction": {
			unlike(sum, func(b buffer) collective.Op { return collective.AllReduce(b, b, collective.Max) }), `\(Sum\).* rank 3 calls AllReduce \(Max\)`,
		},
		"type": {func(t *testing.T, r *rank, b buffer) calls {
			ints := gputest.Make[int32](t, r.s, b.Len())
			return unlike(sum, func(buffer) collective.Op { return collective.AllReduce(ints, ints, collective.Sum) })(t, r, b)
		}, `of 8 float32, and rank 3 calls .* of 8 int32`},
		"root": {func(_ *testing.T, r *rank, b buffer) calls {
			return calls{{collective.Broadcast(b, r.Rank()/3)}}
		}, `from rank 0, and rank 3 calls .* from rank 1`},
		"size of a message": {func(_ *testing.T, r *rank, b buffer) calls {
			return calls{{collective.Send(b.Slice(0, 4), r.next()), collective.Receive(b.Slice(4, 7), r.previous())}}
		}, `calls Send of 16 bytes to rank \d, and rank \d calls Receive of 12 bytes`},
		"every rank sends first": {func(_ *testing.T, r *rank, b buffer) calls {
			return calls{{collective.Send(b, r.next())}, {collective.Receive(b, r.previous())}}
		}, `deadlock: rank 0 waits in Send of 32 bytes to rank 1, .* rank 3 waits in Send of 32 bytes to rank 0; .* one group`},
		"a message among collectives": {
			unlike(sum, func(b buffer) collective.Op { return collective.Receive(b, 0) }), `deadlock: rank 0 waits in AllReduce.* rank 3 waits in Receive`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			devs, sim := simulatedGPUs(t, 4)
			inGoroutines(t, devs, func(t *testing.T, r *rank) {
				var err error
				for _, ops := range tc.calls(t, r, gputest.Make[float32](t, r.s, 8)) {
					err = errors.Join(err, r.Run(limited(t), r.s, ops...))
				}
				err = errors.Join(err, r.s.Wait(limited(t)))
				require.ErrorIs(t, err, nccl.InvalidUsage)
				assert.Regexp(t, tc.want, err.Error())
			})
			violations := sim.Violations()
			require.Len(t, violations, 1)
			assert.Regexp(t, tc.want, violations[0].Error())
		})
	}
}

func TestWrongSizesSayWhichBufferNeedsHowMuch(t *testing.T) {
	devs, _ := simulatedGPUs(t, 2)
	inGoroutines(t, devs, func(t *testing.T, r *rank) {
		dst, src := gputest.Make[float32](t, r.s, 3), gputest.Make[float32](t, r.s, 1)
		refused(t, r.Run(limited(t), r.s, collective.AllGather(dst, src)), driver.ErrInvalid,
			"src has 4 bytes, so with 2 ranks dst needs 8, but it has 12")
		refused(t, r.Run(limited(t), r.s, collective.ReduceScatter(dst, src, collective.Sum)), driver.ErrInvalid,
			"dst has 12 bytes, so with 2 ranks src needs 24, but it has 4")
	})
}

func TestTheSimulatorReportsARankThatLeavesEarly(t *testing.T) {
	devs, _ := simulatedGPUs(t, 4)
	inGoroutines(t, devs, func(t *testing.T, r *rank) {
		if buf := gputest.Make[float32](t, r.s, 8); r.Rank() != 1 {
			err := r.Run(limited(t), r.s, collective.AllReduce(buf, buf, collective.Sum))
			refused(t, errors.Join(err, r.s.Wait(limited(t))), nccl.RemoteError, "has left")
		}
	})
}

func TestTheSimulatorReportsJoinsThatDoNotMatch(t *testing.T) {
	type place struct{ gpu, rank, size int }
	for want, places := range map[string][2]place{
		"ranks, and another expects":  {{0, 0, 2}, {1, 1, 3}},
		"two ranks have the number 1": {{0, 1, 2}, {1, 1, 2}},
		"are on the same GPU":         {{0, 0, 2}, {0, 1, 2}},
	} {
		devs, sim := simulatedGPUs(t, 2)
		ctx, id := limited(t), testutil.Must(collective.NewID(devs[0]))(t)
		var ranks sync.WaitGroup
		for _, p := range places {
			ranks.Go(func() {
				refused(t, testutil.ErrOf(collective.Join(ctx, devs[p.gpu], id, p.rank, p.size)), nccl.InvalidUsage, want)
			})
		}
		ranks.Wait()
		assert.Len(t, sim.Violations(), 1)
		assert.ErrorContains(t, testutil.ErrOf(collective.Join(context.Background(), devs[0], id, 0, 2)), "has been used already")
	}
}
