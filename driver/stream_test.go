package driver_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestHostFunctionsRunInOrder(t *testing.T) {
	const n = 2500 // more than purego has callbacks
	s := gputest.Stream(t, gputest.Device(t))
	var next atomic.Int32
	for i := range int32(n) {
		require.NoError(t, s.LaunchFunc(func() { next.CompareAndSwap(i, i+1) }))
	}
	require.NoError(t, s.Wait(t.Context()))
	assert.EqualValues(t, n, next.Load())
}

func TestHostFunctionPanicGoesToTheNextWait(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	require.NoError(t, s.LaunchFunc(func() { panic("oh no") }))
	assert.ErrorContains(t, s.Wait(t.Context()), "oh no")
	assert.NoError(t, s.Wait(t.Context()))
}

func TestCancelledWaitLeavesTheStreamUsable(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	release := gputest.Stall(t, s)
	var ran atomic.Bool
	require.NoError(t, s.LaunchFunc(func() { ran.Store(true) }))

	assert.ErrorIs(t, s.Wait(gputest.Soon(t)), context.DeadlineExceeded)
	assert.ErrorIs(t, s.Wait(nil), driver.ErrInvalid) //nolint:staticcheck // the mistake under test
	assert.False(t, ran.Load())
	release()
	require.NoError(t, s.Wait(t.Context()))
	assert.True(t, ran.Load())
}

func TestWaitCanBeCancelledWhileAnotherCallIsStuck(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	stuck, free, result := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() {
		result <- bridge.CoreStream(s).Enqueue("fill the queue", func(calls.Table, cu.Context, cu.Stream) error {
			close(stuck)
			<-free
			return nil
		})
	}()
	<-stuck
	assert.ErrorIs(t, s.Wait(gputest.Soon(t)), context.DeadlineExceeded)
	close(free)
	require.NoError(t, <-result)
	assert.NoError(t, s.Wait(t.Context()))
}

// startedContext tells when a wait has got as far as looking at it.
type startedContext struct {
	context.Context
	started func()
}

func (c startedContext) Err() error {
	c.started()
	return c.Context.Err()
}

func TestWaitCoversOnlyEarlierWork(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	releaseEarlier := gputest.Stall(t, s)
	started, result := make(chan struct{}), make(chan error)
	go func() { result <- s.Wait(startedContext{t.Context(), sync.OnceFunc(func() { close(started) })}) }()
	<-started
	releaseLater := gputest.Stall(t, s)
	defer releaseLater()
	releaseEarlier()
	assert.NoError(t, <-result)
}

func TestManyWaitersShareOnePoller(t *testing.T) {
	const waiters = 1000
	s := gputest.Stream(t, gputest.Device(t))
	release := gputest.Stall(t, s)
	before := runtime.NumGoroutine()
	var started, finished sync.WaitGroup
	var released atomic.Bool
	started.Add(waiters)
	for range waiters {
		finished.Go(func() {
			assert.NoError(t, s.Wait(startedContext{t.Context(), sync.OnceFunc(started.Done)}))
			assert.True(t, released.Load())
		})
	}
	started.Wait()
	assert.Less(t, runtime.NumGoroutine(), before+waiters+5)
	released.Store(true)
	release()
	finished.Wait()
}

func TestClosedStreamStillRunsItsWork(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	release := gputest.Stall(t, s)
	var ran atomic.Bool
	require.NoError(t, s.LaunchFunc(func() { ran.Store(true) }))
	require.NoError(t, s.Close())
	assert.Zero(t, s.Raw())
	assert.False(t, ran.Load())

	time.AfterFunc(5*time.Millisecond, release)
	require.NoError(t, dev.Close())
	assert.True(t, ran.Load(), "the device waits for it")
}

func TestPriorities(t *testing.T) {
	dev := gputest.Device(t)
	least, greatest, err := dev.Priorities()
	require.NoError(t, err)
	s, err := dev.NewStream(driver.Priority(greatest), nil)
	require.NoError(t, err)
	table, c := gputest.Calls(dev)
	got, err := table.StreamGetPriority(c, s.Raw())
	require.NoError(t, err)
	assert.Equal(t, greatest, got)

	for _, p := range []int{least + 1, greatest - 1} {
		_, err = dev.NewStream(driver.Priority(p))
		assert.ErrorIs(t, err, driver.ErrInvalid)
	}
}

func TestPriorityOfABranch(t *testing.T) {
	dev := gputest.Device(t)
	_, greatest, err := dev.Priorities()
	require.NoError(t, err)
	table, c := gputest.Calls(dev)
	fork := func(from *driver.Stream, want int, options ...driver.StreamOption) *driver.Stream {
		branch := testutil.Must(from.Fork(options...))(t)
		assert.Equal(t, want, testutil.Must(table.StreamGetPriority(c, branch.Raw()))(t))
		return branch
	}
	s := gputest.Stream(t, dev)
	urgent := fork(s, greatest, driver.Priority(greatest))
	fork(urgent, greatest)
	fork(urgent, 0, driver.Priority(0))
	require.NoError(t, s.Join(urgent))
	assert.ErrorIs(t, testutil.ErrOf(s.Fork(driver.Priority(greatest-1))), driver.ErrInvalid)

	_, err = dev.Capture(func(s *driver.Stream) error { return testutil.ErrOf(s.Fork(driver.Priority(greatest))) })
	assert.ErrorIs(t, err, driver.ErrCapturing)
}

func TestBorrowedStreamSeesForeignWork(t *testing.T) {
	dev := gputest.Device(t)
	owner := gputest.Stream(t, dev)
	s, err := dev.BorrowStream(owner.Raw())
	require.NoError(t, err)
	require.NoError(t, s.Wait(t.Context()))

	release := gputest.Stall(t, owner)
	assert.ErrorIs(t, s.Wait(gputest.Soon(t)), context.DeadlineExceeded)
	release()
	require.NoError(t, s.Close())
	assert.NoError(t, owner.Wait(t.Context()), "closing the wrapper leaves the stream")

	_, err = dev.BorrowStream(2)
	assert.ErrorContains(t, err, "per-thread")
}

func TestDefaultStreamCanBeBorrowed(t *testing.T) {
	s, err := gputest.Device(t).BorrowStream(0)
	require.NoError(t, err)
	want := gputest.Floats(1, 100_000)
	assert.Equal(t, want, gputest.Download(t, s, gputest.Upload(t, s, want)))
}

func TestEventOrdersTwoStreams(t *testing.T) {
	dev := gputest.Device(t)
	k, producer, consumer := gputest.Load(t, dev), gputest.Stream(t, dev), gputest.Stream(t, dev)
	buf := gputest.Upload(t, consumer, []float32{1})
	require.NoError(t, consumer.Wait(t.Context()))
	e, err := dev.NewEvent()
	require.NoError(t, err)
	assert.NoError(t, e.Wait(t.Context()), "an event that was never recorded is done")

	release := gputest.Stall(t, producer)
	require.NoError(t, producer.Launch(k.Scale, driver.Cover(1, 1), buf, float32(7), int64(1)))
	require.NoError(t, producer.Record(e))
	require.NoError(t, consumer.WaitEvent(e))
	done, err := e.Poll()
	require.NoError(t, err)
	assert.False(t, done)
	assert.ErrorIs(t, e.Wait(gputest.Soon(t)), context.DeadlineExceeded)
	assert.ErrorIs(t, consumer.Wait(gputest.Soon(t)), context.DeadlineExceeded)

	release()
	assert.Equal(t, []float32{7}, gputest.Download(t, consumer, buf))
	assert.NoError(t, e.Wait(t.Context()))
}

func TestEventTiming(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	event := func(options ...driver.EventOption) *driver.Event {
		e, err := dev.NewEvent(options...)
		require.NoError(t, err)
		return e
	}
	start, end, untimed := event(driver.Timing()), event(driver.Timing()), event()
	_, err := end.Since(start)
	assert.ErrorContains(t, err, "recorded")
	_, err = end.Since(untimed)
	assert.ErrorContains(t, err, "Timing")

	const pause = 5 * time.Millisecond
	require.NoError(t, s.Record(start))
	require.NoError(t, start.Wait(t.Context()))
	release := gputest.Stall(t, s)
	require.NoError(t, s.Record(end))
	_, err = end.Since(start)
	assert.ErrorIs(t, err, cu.ErrorNotReady)
	time.AfterFunc(pause, release)
	require.NoError(t, end.Wait(t.Context()))
	elapsed, err := end.Since(start)
	require.NoError(t, err)
	assert.Greater(t, elapsed, pause*9/10)
	assert.Less(t, elapsed, time.Minute)
}
