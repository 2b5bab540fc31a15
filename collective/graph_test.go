package collective_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func capture(t *testing.T, r *rank, fn func(*driver.Stream) error) *driver.Graph {
	t.Helper()
	graph := testutil.Must(r.dev.Capture(fn))(t)
	t.Cleanup(func() { assert.NoError(t, graph.Close()) })
	return graph
}

func times(factor float32, x []float32) []float32 {
	for i := range x {
		x[i] *= factor
	}
	return x
}

// testGraph is a step of a model that is split among the ranks: a launch whose arguments change, and
// an all-reduce of a temporary.
func testGraph(t *testing.T, r *rank) {
	const n = 300
	ctx, k, factor := limited(t), gputest.Load(t, r.dev), float32(1)
	src, dst := gputest.Upload(t, r.s, dataOf[float32](r.Rank(), n)), gputest.Make[float32](t, r.s, n)
	graph := capture(t, r, func(s *driver.Stream) error {
		part, err := alloc.Make[float32](s, n, alloc.Temporary())
		if err != nil {
			return err
		}
		return errors.Join(
			async.Copy(ctx, s, part, src),
			s.Updatable(func(s *driver.Stream) error { return s.Launch(k.Scale, driver.Cover(n, 128), part, factor, int64(n)) }),
			r.Run(ctx, s, collective.AllReduce(dst, part, collective.Sum)),
			part.Close())
	})
	holds(t, r, dst, make([]float32, n), "before any replay")
	for factor = 2; factor <= 4; factor++ {
		require.NoError(t, graph.Update())
		require.NoError(t, r.s.LaunchGraph(graph))
		holds(t, r, dst, times(factor, reduced[float32](collective.Sum, r.Size(), n)), "replay")

		r.run(t, collective.AllReduce(dst, src, collective.Min))
		holds(t, r, dst, reduced[float32](collective.Min, r.Size(), n), "between replays")
	}
}

// testBranches has an operation on each branch, which every rank must run in the order of capture.
func testBranches(t *testing.T, r *rank) {
	ctx := limited(t)
	src := gputest.Upload(t, r.s, dataOf[int32](r.Rank(), 20))
	sum, received := gputest.Make[int32](t, r.s, 20), gputest.Make[int32](t, r.s, 20)
	graph := capture(t, r, func(s *driver.Stream) error {
		branch, err := s.Fork()
		if err != nil {
			return err
		}
		return errors.Join(
			r.Run(ctx, branch, collective.AllReduce(sum, src, collective.Sum)),
			r.Run(ctx, s, collective.Send(src, r.next()), collective.Receive(received, r.previous())),
			s.Join(branch))
	})
	for range 8 {
		require.NoError(t, r.s.LaunchGraph(graph))
	}
	holds(t, r, sum, reduced[int32](collective.Sum, r.Size(), 20))
	holds(t, r, received, dataOf[int32](r.previous(), 20))
}

// testUpdate changes the buffers and the length of a captured operation.
func testUpdate(t *testing.T, r *rank) {
	ctx := limited(t)
	var dst, src alloc.Buffer[int32]
	prepare := func(n int) {
		dst, src = gputest.Make[int32](t, r.s, n), gputest.Upload(t, r.s, dataOf[int32](r.Rank(), n))
	}
	prepare(10)
	graph := capture(t, r, func(s *driver.Stream) error {
		return s.Updatable(func(s *driver.Stream) error { return r.Run(ctx, s, collective.AllReduce(dst, src, collective.Sum)) })
	})
	for _, next := range []int{10, 25, 1} {
		require.NoError(t, r.s.LaunchGraph(graph))
		holds(t, r, dst, reduced[int32](collective.Sum, r.Size(), dst.Len()))
		prepare(next)
		require.NoError(t, graph.Update())
	}
}

// testGraphKeepsComm closes the rank's communicator, so it comes last.
func testGraphKeepsComm(t *testing.T, r *rank) {
	dst, src := gputest.Make[int32](t, r.s, 10), gputest.Upload(t, r.s, dataOf[int32](r.Rank(), 10))
	op := collective.AllReduce(dst, src, collective.Sum)
	graph := capture(t, r, func(s *driver.Stream) error { return r.Run(limited(t), s, op) })
	require.NoError(t, errors.Join(r.Close(), src.Close()))
	assert.ErrorIs(t, r.Run(limited(t), r.s, op), driver.ErrClosed)

	require.NoError(t, r.s.LaunchGraph(graph))
	holds(t, r, dst, reduced[int32](collective.Sum, r.Size(), 10))
}
