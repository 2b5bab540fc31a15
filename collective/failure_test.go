package collective_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/collective/nccl"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// patience is how long a test waits for a rank that will not come.
func patience() time.Duration {
	if onGPU() {
		return time.Second
	}
	return 50 * time.Millisecond
}

// timed logs how long a step takes, and returns its error.
func timed(t *testing.T, what string, step func() error) error {
	t.Helper()
	begin := time.Now()
	err := step()
	t.Logf("%s took %v: %v", what, time.Since(begin).Round(time.Millisecond), err)
	return err
}

// warmUp has the ranks connect, and returns a buffer and its all-reduce.
func warmUp(t *testing.T, r *rank) (alloc.Buffer[int32], collective.Op) {
	buf := gputest.Upload(t, r.s, dataOf[int32](r.Rank(), 1000))
	op := collective.AllReduce(buf, buf, collective.Max)
	r.run(t, op)
	holds(t, r, buf, reduced[int32](collective.Max, r.Size(), buf.Len()))
	return buf, op
}

// TestARankIsKilled also has the survivors go on without it.
func TestARankIsKilled(t *testing.T) { testARankIsKilled(t) }

func TestARankIsKilledWhileNCCLBlocks(t *testing.T) {
	t.Setenv("NCCL_COMM_BLOCKING", "1")
	testARankIsKilled(t)
}

func testARankIsKilled(t *testing.T) {
	inRanks(t, 3, func(t *testing.T, r *rank) {
		ctx := limited(t)
		buf, op := warmUp(t, r)
		id := collective.ID{}
		if r.Rank() == 0 {
			id = testutil.Must(collective.NewID(r.dev))(t)
		}
		raw := gputest.Upload(t, r.s, []nccl.UniqueId{id.Raw()})
		r.run(t, collective.Broadcast(raw, 0))
		id = collective.IDFromRaw(gputest.Download(t, r.s, raw)[0])
		graph := capture(t, r, func(s *driver.Stream) error { return r.Run(ctx, s, op) })
		r.barrier(t, "ready")

		if r.Rank() == 2 {
			for range 3 {
				r.run(t, op)
			}
			r.die(t)
			return
		}
		// One survivor runs the operation, and the other replays it. A download is the only wait.
		err := timed(t, "learning of the death", func() (err error) {
			for err == nil {
				if r.Rank() == 0 {
					err = r.Run(ctx, r.s, op)
				} else {
					err = r.s.LaunchGraph(graph)
				}
				if err == nil {
					err = async.Download(ctx, r.s, make([]int32, buf.Len()), buf)
				}
			}
			return err
		})
		assert.ErrorContains(t, err, "the communicator has failed")
		assert.ErrorAs(t, err, new(nccl.Result))
		assert.ErrorContains(t, r.Err(), "the communicator has failed")
		assert.ErrorContains(t, r.Run(ctx, r.s, op), "the communicator has failed")
		assert.ErrorContains(t, r.s.LaunchGraph(graph), "the communicator has failed")
		require.NoError(t, timed(t, "closing", func() error { return errors.Join(graph.Close(), r.Close()) }))

		r.Comm = testutil.Must(collective.Join(ctx, r.dev, id, r.Rank(), 2))(t)
		r.s = gputest.Stream(t, r.dev)
		warmUp(t, r)
	})
}

func TestARankNeverJoins(t *testing.T) {
	dev := device(t)
	for number := range 2 {
		id := testutil.Must(collective.NewID(dev))(t)
		err := timed(t, "Join", func() error { return testutil.ErrOf(collective.Join(within(t, patience()), dev, id, number, 2)) })
		refused(t, err, context.DeadlineExceeded, "of 2 was waiting for the others")
	}

	id := testutil.Must(collective.NewID(dev))(t)
	closed := make(chan error)
	time.AfterFunc(patience(), func() { closed <- timed(t, "closing the device", dev.Close) })
	refused(t, testutil.ErrOf(collective.Join(limited(t), dev, id, 0, 2)), driver.ErrClosed, "the device is closed")
	assert.NoError(t, <-closed)
}

// withASilentRank runs body in rank 0, while rank 1 stays in the communicator and runs nothing.
func withASilentRank(t *testing.T, before, body func(*testing.T, *rank)) {
	inRanks(t, 2, func(t *testing.T, r *rank) {
		before(t, r)
		if r.Rank() == 1 {
			r.await(t, "done")
			return
		}
		defer r.signal(t, "done")
		body(t, r)
	}, collective.CloseTimeout(patience()))
}

func connect(t *testing.T, r *rank) { warmUp(t, r) }

func TestARankNeverConnects(t *testing.T) {
	withASilentRank(t, func(*testing.T, *rank) {}, func(t *testing.T, r *rank) {
		buf := gputest.Make[int32](t, r.s, 10)
		err := timed(t, "Run", func() error { return r.Run(within(t, patience()), r.s, collective.AllReduce(buf, buf, collective.Sum)) })
		refused(t, err, context.DeadlineExceeded, "gave up waiting for the others to connect")
		assert.ErrorContains(t, r.Err(), "the communicator has failed")
		assert.NoError(t, timed(t, "Close", r.Close))
	})
}

func TestCloseEndsARunThatIsConnecting(t *testing.T) {
	withASilentRank(t, func(*testing.T, *rank) {}, func(t *testing.T, r *rank) {
		buf, closed := gputest.Make[int32](t, r.s, 10), make(chan error)
		time.AfterFunc(patience()/4, func() { closed <- timed(t, "Close", r.Close) })
		assert.ErrorIs(t, r.Run(limited(t), r.s, collective.AllReduce(buf, buf, collective.Sum)), driver.ErrClosed)
		if err := <-closed; err != nil { // it is nil if Close came first
			assert.ErrorIs(t, err, driver.ErrClosed)
		}
	})
}

func TestCloseAbortsWhatCannotFinish(t *testing.T) {
	withASilentRank(t, connect, func(t *testing.T, r *rank) {
		buf, pinned := gputest.Make[int32](t, r.s, 1000), testutil.Must(alloc.New[int32](r.dev, alloc.PinnedMemory, 1))(t)
		r.run(t, collective.AllReduce(buf, buf, collective.Max))
		earlier := testutil.Must(async.Checkpoint(r.s))(t)
		require.NoError(t, async.Fill(t.Context(), r.s, buf, 0))
		completion := testutil.Must(async.Checkpoint(r.s))(t)
		assert.ErrorIs(t, r.s.Wait(within(t, patience())), context.DeadlineExceeded)
		require.NoError(t, r.Err(), "a wait that is abandoned fails nothing")

		freed := make(chan error)
		go func() { freed <- pinned.Close() }() // which can stall the driver until the operation ends
		const text = "the communicator is closed, and its operations did not finish"
		refused(t, timed(t, "Close", r.Close), driver.ErrClosed, text)
		assert.NoError(t, <-freed)
		refused(t, earlier.Wait(limited(t)), driver.ErrClosed, text)
		refused(t, completion.Wait(limited(t)), driver.ErrClosed, text)
		assert.NoError(t, r.s.Wait(limited(t)), "a completion of all the aborted work has reported it")

		assert.Equal(t, []int32{1, 2}, gputest.Download(t, r.s, gputest.Upload(t, r.s, []int32{1, 2})), "the stream works again")
	})
}

// TestClosingTheDeviceAbortsWhatCannotFinish leaves the device a graph, and a download with no deadline.
func TestClosingTheDeviceAbortsWhatCannotFinish(t *testing.T) {
	withASilentRank(t, connect, func(t *testing.T, r *rank) {
		buf := gputest.Make[int32](t, r.s, 1000)
		graph := capture(t, r, func(s *driver.Stream) error {
			return r.Run(limited(t), s, collective.AllReduce(buf, buf, collective.Max))
		})
		require.NoError(t, r.s.LaunchGraph(graph))
		downloaded := make(chan error)
		go func() { downloaded <- async.Download(t.Context(), r.s, make([]int32, buf.Len()), buf) }()
		time.Sleep(patience() / 4)

		assert.NoError(t, timed(t, "closing the device", r.dev.Close))
		assert.ErrorIs(t, <-downloaded, driver.ErrClosed)
		assert.ErrorIs(t, r.Err(), driver.ErrClosed)
	})
}

func TestAStreamOfAnotherDeviceOnTheGPU(t *testing.T) {
	withASilentRank(t, connect, func(t *testing.T, r *rank) {
		open := driver.Open
		if sim := cudatest.SimulatorOf(r.dev); sim != nil {
			open = sim.Open
		}
		other := testutil.Must(open(0))(t)
		s := gputest.Stream(t, other)
		buf := gputest.Make[int32](t, s, 1000)
		require.NoError(t, r.Run(limited(t), s, collective.AllReduce(buf, buf, collective.Max)))
		assert.NoError(t, timed(t, "closing the other device", other.Close))
		refused(t, r.Err(), driver.ErrClosed, "the device is closed, and its operations did not finish")
	})
}

func TestCloseLetsQueuedOperationsFinish(t *testing.T) {
	inRanks(t, 2, func(t *testing.T, r *rank) {
		warmUp(t, r)
		buf := gputest.Upload(t, r.s, dataOf[int32](r.Rank(), 1000))
		if r.Rank() == 1 {
			time.Sleep(patience())
		}
		r.run(t, collective.AllReduce(buf, buf, collective.Sum))
		require.NoError(t, timed(t, "Close", r.Close))
		holds(t, r, buf, reduced[int32](collective.Sum, 2, 1000))
	})
}
