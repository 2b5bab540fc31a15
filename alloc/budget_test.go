package alloc_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func newBudget(t *testing.T, dev *driver.Device, bytes int64) (*alloc.Budget, alloc.MakeOption) {
	budget := testutil.Must(alloc.NewBudget(stacked(byDefault)(t, dev), bytes))(t)
	return budget, alloc.From(budget)
}

// patient returns a context for a wait that must end by itself.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	t.Cleanup(cancel)
	return ctx
}

type made struct {
	buf alloc.Buffer[byte]
	err error
}

// joinQueue starts a MakeContext, and returns once it is waiting for the budget.
func joinQueue(ctx context.Context, t *testing.T, s *driver.Stream, budget *alloc.Budget, size int) <-chan made {
	t.Helper()
	before, result := budget.Waiting(), make(chan made, 1)
	go func() {
		buf, err := alloc.MakeContext[byte](ctx, s, size, alloc.From(budget), alloc.Uninitialized())
		result <- made{buf, err}
	}()
	require.Eventually(t, func() bool { return budget.Waiting() > before }, 10*time.Second, 100*time.Microsecond)
	return result
}

func receive(t *testing.T, result <-chan made) alloc.Buffer[byte] {
	t.Helper()
	r := <-result
	return keep(r.buf, r.err)(t)
}

func TestBudgetCountsMemoryUntilItsWorkIsDone(t *testing.T) {
	dev := gputest.Device(t)
	budget, from := newBudget(t, dev, 4*mib)
	first, second, idle := gputest.Stream(t, dev), gputest.Stream(t, dev), gputest.Stream(t, dev)
	releaseFirst, releaseSecond := gputest.Stall(t, first), gputest.Stall(t, second)
	buf := testutil.Must(alloc.MakeContext[byte](patient(t), first, 3*mib, from))(t)
	require.NoError(t, errors.Join(first.Use(buf), second.Use(buf), buf.Close()))

	err := testutil.ErrOf(alloc.MakeContext[byte](gputest.Soon(t), idle, 2*mib, from))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	require.Eventually(t, func() bool { return budget.Waiting() == 0 }, 10*time.Second, time.Millisecond)

	waiting := joinQueue(patient(t), t, idle, budget, 2*mib)
	releaseFirst()
	require.NoError(t, first.Wait(patient(t)))
	assert.EqualValues(t, 3*mib, budget.Stats().Live, "the second stream still uses it")
	releaseSecond()
	receive(t, waiting)
	assert.EqualValues(t, 3*mib, budget.Stats().Peak)
}

func TestBudgetServesRequestsInOrder(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	budget, from := newBudget(t, dev, 1000)
	held := uninitialized(t, s, 600, from)
	large := joinQueue(patient(t), t, s, budget, 900)
	small := joinQueue(patient(t), t, s, budget, 200) // it would fit now
	assert.ErrorIs(t, testutil.ErrOf(alloc.Make[byte](s, 1, from)), driver.ErrOutOfMemory, "Make does not jump the queue")

	require.NoError(t, held.Close())
	buf := receive(t, large)
	assert.Equal(t, 1, budget.Waiting())
	require.NoError(t, buf.Close())
	receive(t, small)
}

func TestCancelledRequestLetsLaterOnesIn(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	budget, from := newBudget(t, dev, 1000)
	defer uninitialized(t, s, 600, from).Close()
	ctx, cancel := context.WithCancel(t.Context())
	large, small := joinQueue(ctx, t, s, budget, 900), joinQueue(patient(t), t, s, budget, 400)
	cancel()
	err := (<-large).err
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorContains(t, err, "waiting for 900 B of a budget of 1000 B")
	receive(t, small)
	assert.EqualValues(t, 1000, budget.Stats().Live)
}

func TestStalledStreamDoesNotHoldUpTheBudget(t *testing.T) {
	dev, _ := gputest.Simulated(t)
	budget, from := newBudget(t, dev, 1000)
	stalled, slow := gputest.Stream(t, dev), gputest.Stream(t, dev)
	gputest.Stall(t, stalled)
	release := gputest.Stall(t, slow)
	for _, s := range []*driver.Stream{stalled, slow} {
		require.NoError(t, testutil.Must(alloc.Make[byte](s, 500, from))(t).Close())
	}
	waiting := joinQueue(patient(t), t, slow, budget, 500)
	release()
	receive(t, waiting)
}

func TestMakeWaitsOnlyForQueuedWork(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	_, from := newBudget(t, dev, 1024)
	release := gputest.Stall(t, s)
	buf := testutil.Must(alloc.Make[byte](s, 1024, from))(t)
	var refusal *alloc.OutOfMemoryError
	require.ErrorAs(t, testutil.ErrOf(alloc.Make[byte](s, 1, from)), &refusal)
	assert.Equal(t, alloc.OutOfMemoryError{Requested: 1, Live: 1024, Cached: 2*mib - 1024, Limited: true}, *refusal)

	require.NoError(t, buf.Close())
	soon := gputest.Soon(t)
	context.AfterFunc(soon, release)
	keep(alloc.Make[byte](s, 1024, from))(t)
	assert.Error(t, soon.Err(), "it did not wait")
}

func TestRequestLargerThanTheBudgetSaysSo(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	_, from := newBudget(t, dev, mib)
	require.NoError(t, uninitialized(t, s, 1, from).Close()) // so that something is cached
	for size, want := range map[int]string{
		3 * mib: "3.0 MiB, which is more than the whole budget of 1.0 MiB",
		mib + 1: "1048577 B, which is more than the whole budget of 1048576 B",
	} {
		for _, err := range []error{
			testutil.ErrOf(alloc.Make[byte](s, size, from)), testutil.ErrOf(alloc.MakeContext[byte](patient(t), s, size, from)),
		} {
			assert.EqualError(t, err, "cuda: make buffer: out of memory: requested "+want)
			assert.ErrorIs(t, err, driver.ErrOutOfMemory)
			assert.ErrorAs(t, err, new(*alloc.OutOfMemoryError))
		}
	}
}

func TestBudgetArgumentsAreChecked(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	_, from := newBudget(t, dev, 1000)
	assert.ErrorIs(t, testutil.ErrOf(alloc.MakeContext[byte](patient(t), s, 1001, from)), driver.ErrOutOfMemory)
	assert.ErrorIs(t, testutil.ErrOf(alloc.NewBudget(nil, 1)), driver.ErrInvalid)
	assert.ErrorIs(t, testutil.ErrOf(alloc.NewBudget(stacked(byDefault)(t, dev), -1)), driver.ErrInvalid)
	for _, b := range []*alloc.Budget{nil, {}} {
		assert.ErrorIs(t, testutil.ErrOf(b.Allocate(s, 1)), driver.ErrInvalid)
		assert.ErrorIs(t, b.Free(alloc.Block{}, alloc.Fence{}), driver.ErrInvalid)
		assert.Zero(t, b.Stats())
	}
}

func TestClosingTheDeviceEndsTheQueue(t *testing.T) {
	dev := testutil.Must(testutil.Must(cudatest.New())(t).Open(0))(t)
	s := gputest.Stream(t, dev)
	budget, from := newBudget(t, dev, 1000)
	uninitialized(t, s, 1000, from)
	results := []<-chan made{joinQueue(patient(t), t, s, budget, 1000), joinQueue(patient(t), t, s, budget, 1000)}
	require.NoError(t, dev.Close())
	for _, result := range results {
		assert.ErrorIs(t, (<-result).err, driver.ErrClosed)
	}
}

// Requests time out at every stage, and leave work behind on streams of their own.
func TestBudgetBoundsTheCacheUnderTimeouts(t *testing.T) {
	const limit = 8 * mib
	dev := gputest.Device(t)
	budget, from := newBudget(t, dev, limit)
	var clients sync.WaitGroup
	for g := range 16 {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(g)))
			for range 20 {
				s, err := dev.NewStream()
				if !assert.NoError(t, err) {
					return
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(5000))*time.Microsecond)
				buf, err := alloc.MakeContext[byte](ctx, s, 2*mib, from, alloc.Uninitialized())
				if err == nil {
					assert.NoError(t, errors.Join(s.LaunchFunc(func() { time.Sleep(time.Millisecond) }), s.Use(buf), buf.Close()))
				} else {
					assert.ErrorIs(t, err, context.DeadlineExceeded)
				}
				cancel()
				assert.NoError(t, s.Close())
			}
		})
	}
	clients.Wait()
	require.NoError(t, testutil.Must(alloc.MakeContext[byte](patient(t), gputest.Stream(t, dev), 1, from, alloc.Uninitialized()))(t).Close())
	require.Eventually(t, func() bool { return budget.Stats().Live == 0 }, 10*time.Second, time.Millisecond)
	assert.Greater(t, budget.Stats().Allocations, int64(4))
	assert.LessOrEqual(t, budget.Stats().Peak, int64(limit))
	assert.LessOrEqual(t, testutil.Must(alloc.DefaultCache(dev))(t).Stats().Peak, int64(limit+2*mib))
}

func TestBudgetForgetsFinishedWorkUnasked(t *testing.T) {
	dev := gputest.Device(t)
	budget, from := newBudget(t, dev, 1<<40)
	for range 1000 {
		s := gputest.Stream(t, dev)
		require.NoError(t, errors.Join(testutil.Must(alloc.Make[byte](s, 1, from))(t).Close(), s.Wait(t.Context()), s.Close()))
	}
	assert.Less(t, budget.Stats().Peak, int64(200))
}
