package core

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

// holdQueue keeps s's queue lock, as a call that is blocked in the driver does.
func holdQueue(t *testing.T, s *Stream) (release func()) {
	entered, released := make(chan struct{}), make(chan struct{})
	var holder sync.WaitGroup
	holder.Go(func() {
		assert.NoError(t, s.Enqueue("test", func(calls.Table, cu.Context, cu.Stream) error {
			close(entered)
			<-released
			return nil
		}))
	})
	<-entered
	release = sync.OnceFunc(func() { close(released); holder.Wait() })
	t.Cleanup(release)
	return release
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 10*time.Second, time.Millisecond)
}

func TestWorkAbandonedBeforeItsTurnNeverRuns(t *testing.T) {
	d, _ := openSimulated(t)
	s := newStream(t, d)
	o := newObject(t, s)
	release := holdQueue(t, s)
	before := s.Tail()
	for range 3 { // the first waits for the lock, and the others for the first
		err := s.EnqueueContext(soon(t), "test", 1, func(calls.Table, cu.Context, cu.Stream) error {
			t.Error("the work ran")
			return nil
		}, &o.Object)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	release()
	eventually(t, func() bool { return len(s.helper) == 0 })
	assert.Equal(t, before, s.Tail())
	assert.Zero(t, o.Pending())
}

func TestWorkAbandonedInTheDriverKeepsItsPlaceAndItsObjects(t *testing.T) {
	d, _ := openSimulated(t)
	s := newStream(t, d)
	o := newObject(t, s)
	ctx, cancel := context.WithCancel(t.Context())
	returned := make(chan struct{})
	var order []string
	err := s.EnqueueContext(ctx, "test", maxPromptOperations+1, func(calls.Table, cu.Context, cu.Stream) error {
		cancel()
		<-returned
		order = append(order, "abandoned")
		return nil
	}, &o.Object)
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, o.Close())
	assert.False(t, o.releases[0].Done(), "the fence follows the work")

	close(returned)
	require.NoError(t, s.Enqueue("test", func(calls.Table, cu.Context, cu.Stream) error {
		order = append(order, "later")
		return nil
	}))
	assert.Equal(t, []string{"abandoned", "later"}, order)
	assert.NoError(t, o.releases[0].Wait(t.Context()))
}

func TestNoWaitSucceedsUnlessItWouldBlock(t *testing.T) {
	d, _ := openSimulated(t)
	s := newStream(t, d)
	_, unblock := block(t, s)
	for range maxPromptOperations - 2 {
		require.NoError(t, s.Enqueue("test", noWork))
	}
	require.NoError(t, s.EnqueueContext(NoWait, "test", 1, noWork))
	full := s.Tail()
	require.ErrorIs(t, s.EnqueueContext(NoWait, "test", 1, noWork), context.Canceled)
	assert.False(t, testutil.Must(s.TryEnqueue("test", noWork))(t))
	assert.Equal(t, full, s.Tail())

	// Nobody waits for s, yet it comes to be known to have room.
	unblock()
	require.NoError(t, s.EnqueueContext(t.Context(), "test", 1, noWork))
	eventually(t, func() bool { return s.EnqueueContext(NoWait, "test", 1, noWork) == nil })
}

func TestADelayedCheckpointStillPrecedesLaterWork(t *testing.T) {
	d, _ := openSimulated(t)
	s := newStream(t, d)
	release := holdQueue(t, s)
	s.helper <- struct{}{} // keeps a helper from recording it first
	m := testutil.Must(s.Checkpoint("test"))(t)
	release()
	block(t, s)
	<-s.helper
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	assert.NoError(t, m.Wait(ctx))
}

func TestPollReportsAFailureInTheBackground(t *testing.T) {
	d, simulator := openSimulated(t)
	s := newStream(t, d)
	for range maxPromptOperations + 1 {
		require.NoError(t, s.Enqueue("test", noWork))
	}
	failure := testutil.Must(simulator.Fail("cuEventRecord", 0, cu.ErrorOperatingSystem))(t)
	eventually(t, func() bool { return testutil.ErrOf(s.Tail().Poll()) != nil })
	failure.Stop()
	eventually(t, s.Tail().Done)
}

func TestCloseOfABlockedStreamFinishesInTheBackground(t *testing.T) {
	d, _ := openSimulated(t)
	s := newStream(t, d)
	var ran atomic.Bool
	m := queueFunc(t, s, func() { ran.Store(true) })
	release := holdQueue(t, s)
	require.NoError(t, s.Close())
	assert.Error(t, s.Check("test"))
	release()
	require.NoError(t, m.Wait(t.Context()))
	assert.True(t, ran.Load())
	eventually(t, func() bool { return d.keptHandles() == 1 })
}

func TestOnlyIdlePrivateHandlesAreReused(t *testing.T) {
	d, simulator := openSimulated(t)
	reused := func(old *Stream, priority int) bool {
		s := testutil.Must(d.NewStream(priority))(t)
		return s.handle == old.handle
	}
	idle, exposed, busy := newStream(t, d), newStream(t, d), newStream(t, d)
	require.NoError(t, idle.Close())
	assert.False(t, reused(idle, -1), "another priority")
	assert.True(t, reused(idle, 0))
	assert.Error(t, idle.Enqueue("test", noWork), "the old stream stays closed")

	exposed.Expose()
	require.NoError(t, exposed.Close())
	assert.Equal(t, 1, simulator.Calls("cuStreamDestroy"))

	end, unblock := block(t, busy)
	require.NoError(t, busy.Close())
	spare := newStream(t, d)
	assert.NotEqual(t, busy.handle, spare.handle)
	unblock()
	require.NoError(t, end.Wait(t.Context()))
	require.NoError(t, spare.Close())
	assert.True(t, reused(spare, 0))
	assert.True(t, reused(busy, 0), "once its work is done")
	assert.Zero(t, d.KeptHandles())
}

func TestKeptHandlesAreBoundedAndGoWithTheDevice(t *testing.T) {
	d, simulator := openSimulated(t)
	var streams []*Stream
	for range maxKeptHandles + 10 {
		streams = append(streams, newStream(t, d))
	}
	for _, s := range streams {
		require.NoError(t, s.Close())
	}
	assert.Equal(t, maxKeptHandles, simulator.Live().Streams)
	require.NoError(t, d.Close())
	assert.Equal(t, len(streams), simulator.Calls("cuStreamDestroy"))
}

// slowOwner is released only when the test lets it be.
type slowOwner struct {
	Object
	proceed chan struct{}
}

func (o *slowOwner) Release(Fence) error {
	<-o.proceed
	return nil
}

func TestTheLastDropKeepsItsDeadline(t *testing.T) {
	d, _ := openSimulated(t)
	o := &slowOwner{proceed: make(chan struct{})}
	require.NoError(t, o.Track(d, Buffer, o, Mark{}))
	require.NoError(t, o.Hold())
	require.NoError(t, o.Close())
	o.DropContext(soon(t))
	o.proceed <- struct{}{} // the release is going on
}

// countingProbe has a progress that the test sets.
type countingProbe struct{ progress atomic.Uint64 }

func (p *countingProbe) poll() (uint64, error) { return p.progress.Load(), nil }

func TestThePollerWakesExactlyTheWaitersThatAreDueOrCancelled(t *testing.T) {
	const n = 300
	d, _ := openSimulated(t)
	probe, q := new(countingProbe), &d.primary.poller
	waiting := func(want int) func() bool {
		return func() bool {
			q.mu.Lock()
			defer q.mu.Unlock()
			return q.waiting[probe] != nil && q.waiting[probe].Len() == want
		}
	}
	cancellable, cancel := context.WithCancel(t.Context())
	defer cancel()
	var all sync.WaitGroup
	for i := range uint64(n) {
		target := i*7%n + 1 // each once, out of order
		all.Go(func() {
			if target%3 == 0 {
				assert.ErrorIs(t, d.primary.sleepUntil(cancellable, probe, target), context.Canceled)
				return
			}
			assert.NoError(t, d.primary.sleepUntil(t.Context(), probe, target))
			assert.GreaterOrEqual(t, probe.progress.Load(), target)
		})
	}
	eventually(t, waiting(n))
	cancel()
	eventually(t, waiting(2*n/3))
	probe.progress.Store(n / 2)
	eventually(t, waiting(n/3))
	probe.progress.Store(n)
	all.Wait()
}
