package core

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestOneEventAnswersForAllEarlierWork(t *testing.T) {
	d, simulator := openSimulated(t)
	s := newStream(t, d)
	var marks []Mark
	for range 100 {
		require.NoError(t, s.Enqueue("test", noWork))
		marks = append(marks, s.Tail())
	}
	assert.Zero(t, simulator.Calls("cuEventRecord"), "queueing recorded an event")

	require.NoError(t, marks[0].Wait(t.Context()))
	for _, m := range marks {
		require.NoError(t, m.Wait(t.Context()))
		assert.True(t, m.Reached())
	}
	assert.Equal(t, 1, simulator.Calls("cuEventRecord"))
}

func TestEventsAreReused(t *testing.T) {
	d, simulator := openSimulated(t)
	s := newStream(t, d)
	for range 50 {
		require.NoError(t, s.Enqueue("test", noWork))
		require.NoError(t, s.Wait(t.Context(), "test"))
	}
	assert.Equal(t, stockedCheckpoints, simulator.Calls("cuEventCreate"))
}

// Random work, waits and dependencies on several streams: a mark never counts as
// reached before its work has run, and each stream's numbers stay in order.
func TestAMarkIsNeverReachedEarly(t *testing.T) {
	d, _ := openSimulated(t)
	streams := []*Stream{newStream(t, d), newStream(t, d), newStream(t, d)}
	type work struct {
		end Mark
		ran *atomic.Bool
	}
	var all []work
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		s, ran := streams[r.IntN(len(streams))], new(atomic.Bool)
		all = append(all, work{queueFunc(t, s, func() { ran.Store(true) }), ran})
		switch earlier := all[r.IntN(len(all))]; r.IntN(8) {
		case 0:
			require.NoError(t, earlier.end.Wait(t.Context()))
			require.True(t, earlier.ran.Load())
		case 1:
			require.NoError(t, s.After("test", earlier.end))
			queueFunc(t, s, func() { assert.True(t, earlier.ran.Load(), "After did not order the streams") })
		case 2:
			testutil.Must(earlier.end.Poll())(t)
		}
		for _, w := range all {
			if w.end.Reached() && !w.ran.Load() {
				t.Fatal("a mark was reached before its work ran")
			}
		}
		require.LessOrEqual(t, s.done.Load(), s.recorded.Load())
		require.LessOrEqual(t, s.recorded.Load(), s.queued.Load())
	}
}

func TestACheckpointExcludesLaterWork(t *testing.T) {
	d, _ := openSimulated(t)
	s := newStream(t, d)
	require.NoError(t, s.Enqueue("test", noWork))
	checkpoint := testutil.Must(s.Checkpoint("test"))(t)
	later, _ := block(t, s)
	require.NoError(t, checkpoint.Wait(t.Context()))
	assert.False(t, later.Done())
}

func TestMarksOutliveTheirStream(t *testing.T) {
	d, _ := openSimulated(t)
	s := newStream(t, d)
	end, unblock := block(t, s)
	require.NoError(t, s.Close())
	assert.ErrorIs(t, s.Enqueue("test", noWork), cudaerr.ErrClosed)
	assert.False(t, end.Done())
	unblock()
	assert.NoError(t, end.Wait(t.Context()))
}

func TestACancelledWaitLeavesTheMarkUsable(t *testing.T) {
	d, _ := openSimulated(t)
	end, unblock := block(t, newStream(t, d))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, end.Wait(ctx), context.Canceled)
	unblock()
	assert.NoError(t, end.Wait(t.Context()))
}

func TestAFaultEndsWaitsButIsNeverSuccess(t *testing.T) {
	d, simulator := openSimulated(t)
	s := newStream(t, d)
	require.NoError(t, s.Enqueue("test", noWork))
	end := s.Tail()
	require.NoError(t, simulator.Fault(0, cu.ErrorIllegalAddress))

	assert.ErrorIs(t, end.Wait(t.Context()), cu.ErrorIllegalAddress)
	assert.ErrorIs(t, d.Health(), cu.ErrorIllegalAddress)
	assert.True(t, end.Done(), "nothing can still run")
	assert.NoError(t, end.WaitUninterruptibly())

	require.NoError(t, s.Close())
	passed, err := end.Poll()
	assert.False(t, passed)
	assert.ErrorIs(t, err, cu.ErrorIllegalAddress)
}
