package collective_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func refused(t *testing.T, err, want error, text string) {
	t.Helper()
	assert.ErrorIs(t, err, want, text)
	assert.ErrorContains(t, err, text)
	assert.ErrorAs(t, err, new(*driver.Error), text)
}

// testRefusals makes its mistakes in rank 0 alone, so anything that got queued would hang the rest.
func testRefusals(t *testing.T, r *rank) {
	if r.Rank() != 0 {
		return
	}
	const sum = collective.Sum
	ctx, n := limited(t), 8*r.Size()
	a, b, closed := gputest.Make[float32](t, r.s, n), gputest.Make[float32](t, r.s, n), gputest.Make[float32](t, r.s, n)
	closedStream := gputest.Stream(t, r.dev)
	require.NoError(t, errors.Join(closed.Close(), closedStream.Close()))
	elsewhere := gputest.Stream(t, cudatest.Simulated(t))
	good := collective.AllReduce(a, a, sum)
	run := func(ops ...collective.Op) error { return r.Run(ctx, r.s, ops...) }

	for text, err := range map[string]error{
		"the Op is the zero value":                run(collective.Op{}),
		"all-reduce: dst: the buffer is nil":      run(collective.AllReduce(alloc.Buffer[float32]{}, a, sum)),
		"send: src: ":                             run(collective.Send(a.Slice(0, n+1), 0)),
		"they must be equal":                      run(collective.Reduce(a.Slice(0, 1), b, sum, 0)),
		"all-gather: ":                            run(collective.AllGather(a, b.Slice(0, 7))),
		"reduce-scatter: dst has":                 run(collective.ReduceScatter(a.Slice(0, 9%n), b, sum)),
		"dst and src overlap":                     run(collective.AllReduce(a.Slice(0, 4), a.Slice(1, 5), sum)),
		"there is no reduction 0":                 run(collective.AllReduce(a, b, 0)),
		"there is no rank -1":                     run(collective.Broadcast(a, -1)),
		"operation 2 of 2: there is no rank":      run(good, collective.Receive(b, r.Size())),
		"operations 1 and 2 run at the same time": run(good, collective.AllReduce(b, a, sum)),
		"simulated device cannot be mixed":        run(collective.Broadcast(gputest.Make[int](t, elsewhere, 1), 0)),
		"not on the GPU that joined":              r.Run(ctx, elsewhere, good),
		"the stream is nil":                       r.Run(ctx, nil, good),
		"Context is nil":                          r.Run(nil, r.s, good), //nolint:staticcheck // the mistake under test
	} {
		refused(t, err, driver.ErrInvalid, text)
	}
	refused(t, run(collective.AllReduce(a, closed, sum)), driver.ErrClosed, "src: the buffer is closed")
	refused(t, r.Run(ctx, closedStream, good), driver.ErrClosed, "the stream is closed")
	refused(t, r.Run(within(t, 0), r.s, good), context.DeadlineExceeded, "deadline")

	borrowed := gputest.Stream(t, r.dev)
	table, c := gputest.Calls(r.dev)
	require.NoError(t, table.StreamBeginCapture(c, borrowed.Raw()))
	refused(t, r.Run(ctx, borrowed, good), driver.ErrCapturing, "captured")
	require.NoError(t, table.GraphDestroy(c, testutil.Must(table.StreamEndCapture(c, borrowed.Raw()))(t)))

	assert.NoError(t, r.Err())
}

// TestGroupsThatOverlapAreRefused compares the check of a group with one of every pair of elements.
func TestGroupsThatOverlapAreRefused(t *testing.T) {
	devs, _ := simulatedGPUs(t, 1)
	comm, s := testutil.Must(collective.JoinAll(limited(t), devs))(t)[0], gputest.Stream(t, devs[0])
	const n = 48
	ctx, buf, random, refusals := limited(t), gputest.Make[int32](t, s, n), rand.New(rand.NewPCG(1, 2)), 0
	const trials = 1000
	for range trials {
		var ops []collective.Op
		var users [n]int
		var written [n]bool
		for range 2 + random.IntN(3) {
			length := 1 + random.IntN(6)
			dst, src := random.IntN(n-length), random.IntN(n-length)
			writes := random.IntN(3) > 0
			if !writes || max(dst-src, src-dst) < length {
				dst = src
			}
			if ops = append(ops, collective.Broadcast(buf.Slice(src, src+length), 0)); writes {
				ops[len(ops)-1] = collective.AllReduce(buf.Slice(dst, dst+length), buf.Slice(src, src+length), collective.Sum)
			}
			for i := range length {
				written[dst+i] = written[dst+i] || writes
				if users[dst+i]++; dst != src {
					users[src+i]++
				}
			}
		}
		conflict := false
		for i := range n {
			conflict = conflict || written[i] && users[i] > 1
		}
		if err := comm.Run(ctx, s, ops...); conflict {
			refusals++
			require.ErrorContains(t, err, "run at the same time")
		} else {
			require.NoError(t, err)
		}
	}
	assert.InDelta(t, trials/2, refusals, trials/4)
}

func TestJoinRefuses(t *testing.T) {
	ctx, dev := limited(t), device(t)
	id := testutil.Must(collective.NewID(dev))(t)
	for text, err := range map[string]error{
		"no rank 2 among 2":        testutil.ErrOf(collective.Join(ctx, dev, id, 2, 2)),
		"no rank 0 among 0":        testutil.ErrOf(collective.JoinAll(ctx, nil)),
		"no rank 0 among 16777216": testutil.ErrOf(collective.Join(ctx, dev, id, 0, 1<<24)),
		"the ID is the zero value": testutil.ErrOf(collective.Join(ctx, dev, collective.ID{}, 0, 1)),
		"the device is nil":        testutil.ErrOf(collective.Join(ctx, nil, id, 0, 1)),
		"never opened":             testutil.ErrOf(collective.JoinAll(ctx, []*driver.Device{dev, nil})),
		"ID: the device is nil":    testutil.ErrOf(collective.NewID(nil)),
		"both on GPU 0":            testutil.ErrOf(collective.JoinAll(ctx, []*driver.Device{dev, dev})),
		"0s is not positive":       testutil.ErrOf(collective.Join(ctx, dev, id, 0, 1, collective.CloseTimeout(0))),
		"not host:port":            testutil.ErrOf(collective.Job{Size: 2, Addr: "29500"}.Join(ctx, dev)),
		"Context is nil":           testutil.ErrOf(collective.Join(nil, dev, id, 0, 1)), //nolint:staticcheck // the mistake under test
	} {
		refused(t, err, driver.ErrInvalid, text)
	}

	simulated := cudatest.Simulated(t)
	if onGPU() {
		refused(t, testutil.ErrOf(collective.Join(ctx, dev, testutil.Must(collective.NewID(simulated))(t), 0, 1)), driver.ErrInvalid, "this GPU is real")
	}
	refused(t, testutil.ErrOf(collective.Join(ctx, simulated, collective.IDFromRaw(sampleRaw()), 0, 1)), driver.ErrInvalid, "this device is simulated")

	comm := testutil.Must(collective.Join(ctx, dev, id, 0, 1))(t) // the refusals have not used the ID up
	require.NoError(t, errors.Join(comm.Close(), comm.Close()))
	refused(t, comm.Err(), driver.ErrClosed, "the communicator is closed")
	refused(t, comm.Run(ctx, gputest.Stream(t, dev)), driver.ErrClosed, "the communicator is closed")
}

func TestNilAndZeroComm(t *testing.T) {
	for _, comm := range []*collective.Comm{nil, {}} {
		assert.Zero(t, comm.Rank()+comm.Size())
		for _, err := range []error{comm.Err(), comm.Close(), comm.Run(t.Context(), nil)} {
			refused(t, err, driver.ErrInvalid, "the communicator is nil")
		}
	}
}

func TestWithoutTheLibrary(t *testing.T) {
	cudatest.GPU(t)
	if !testutil.InOwnProcess(t) {
		return
	}
	t.Setenv("PURECUDA_LIBNCCL", filepath.Join(t.TempDir(), "absent"))
	dev := cudatest.GPU(t)
	refused(t, testutil.ErrOf(collective.JoinAll(limited(t), []*driver.Device{dev})), driver.ErrUnavailable, "PURECUDA_LIBNCCL")
	refused(t, testutil.ErrOf(collective.Join(limited(t), dev, collective.IDFromRaw(sampleRaw()), 0, 1)), driver.ErrUnavailable, "PURECUDA_LIBNCCL")
}
