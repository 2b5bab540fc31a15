package collective_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/collective"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// TestOperations has its cases share one communicator, since real ranks take seconds to start.
func TestOperations(t *testing.T) {
	for _, size := range []int{1, 2, 4} {
		t.Run(fmt.Sprint(size, "Ranks"), func(t *testing.T) {
			inRanks(t, size, func(t *testing.T, r *rank) {
				require.Equal(t, size, r.Size())
				for _, tc := range []struct {
					name string
					test func(*testing.T, *rank)
				}{
					{"graph", testGraph}, {"graph with branches", testBranches}, // first, so the ranks connect within a capture
					{"int8", testReductions[int8]}, {"uint8", testReductions[uint8]},
					{"int32", testReductions[int32]}, {"uint32", testReductions[uint32]},
					{"int64", testReductions[int64]}, {"uint64", testReductions[uint64]},
					{"Float16", testReductions[alloc.Float16]}, {"BFloat16", testReductions[alloc.BFloat16]},
					{"float32", testReductions[float32]}, {"float64", testReductions[float64]},
					{"Broadcast", testBroadcast}, {"AllGather", testAllGather}, {"in place", testInPlace},
					{"ring", testRing}, {"all to all", testAllToAll}, {"messages in order", testMessagesInOrder},
					{"large", testLarge}, {"empty", testEmpty}, {"two streams", testTwoStreams},
					{"buffers closed early", testBuffersClosedEarly}, {"refusals", testRefusals},
					{"updated graph", testUpdate},
					{"profile", testProfile}, {"graph outlives Close", testGraphKeepsComm},
				} {
					if !t.Run(tc.name, func(t *testing.T) { tc.test(t, r) }) {
						return // the ranks may be out of step
					}
				}
			})
		})
	}
}

// dataOf returns a rank's input. Integers take any value, so they overflow. Floats are whole numbers
// from -4 to 4, which every type combines exactly among four ranks, in any order.
func dataOf[T collective.Number](rank, n int) []T {
	random, data, float := rand.New(rand.NewPCG(uint64(rank), 1)), make([]T, n), gputest.IsFloat[T]()
	for i := range data {
		if data[i] = T(random.Uint64()); float {
			data[i] = gputest.FromFloat[T](float64(random.IntN(9) - 4))
		}
	}
	return data
}

func combine[T collective.Number](how collective.Reduction, x, y T) T {
	switch how {
	case collective.Product:
		return x * y
	case collective.Max:
		return max(x, y)
	case collective.Min:
		return min(x, y)
	}
	return x + y
}

// reduced returns the reduction of every rank's dataOf.
func reduced[T collective.Number](how collective.Reduction, size, n int) []T {
	result, float := dataOf[T](0, n), gputest.IsFloat[T]()
	for rank := 1; rank < size; rank++ {
		for i, x := range dataOf[T](rank, n) {
			if float {
				result[i] = gputest.FromFloat[T](combine(how, gputest.ToFloat(result[i]), gputest.ToFloat(x)))
			} else {
				result[i] = combine(how, result[i], x)
			}
		}
	}
	if how == collective.Average {
		for i := range result {
			result[i] = gputest.FromFloat[T](gputest.ToFloat(result[i]) / float64(size))
		}
	}
	return result
}

// holds checks a buffer after the work on the rank's stream. The two zeros count as equal.
func holds[T collective.Number](t testing.TB, r *rank, buf alloc.Buffer[T], want []T, what ...any) {
	t.Helper()
	got, float := gputest.Download(t, r.s, buf), gputest.IsFloat[T]()
	require.Len(t, got, len(want))
	for i := range got {
		if got[i] != want[i] && (!float || gputest.ToFloat(got[i]) != gputest.ToFloat(want[i])) {
			require.Failf(t, "wrong result", "%v: element %d of %d is %v, not %v", what, i, len(got), got[i], want[i])
		}
	}
}

// testReductions runs each reduction in each of the three operations that have one, as one group.
func testReductions[T collective.Number](t *testing.T, r *rank) {
	const part = 37
	n := part * r.Size()
	src := gputest.Upload(t, r.s, dataOf[T](r.Rank(), n))
	var ops []collective.Op
	var checks []func()
	for how := collective.Sum; how <= collective.Average; how++ {
		all, own, atRoot := gputest.Make[T](t, r.s, n), gputest.Make[T](t, r.s, part), gputest.Make[T](t, r.s, n)
		if how == collective.Average && !gputest.IsFloat[T]() {
			assert.ErrorIs(t, r.Run(limited(t), r.s, collective.AllReduce(all, src, how)), errors.ErrUnsupported)
			continue
		}
		root := int(how) % r.Size()
		ops = append(ops, collective.AllReduce(all, src, how), collective.ReduceScatter(own, src, how), collective.Reduce(atRoot, src, how, root))
		checks = append(checks, func() {
			want := reduced[T](how, r.Size(), n)
			holds(t, r, all, want, "AllReduce", how)
			holds(t, r, own, want[part*r.Rank():][:part], "ReduceScatter", how)
			if r.Rank() != root {
				clear(want)
			}
			holds(t, r, atRoot, want, "Reduce", how)
		})
	}
	r.run(t, ops...)
	for _, check := range checks {
		check()
	}
	holds(t, r, src, dataOf[T](r.Rank(), n), "src")
}

// record is a type that NCCL does not know, of an odd size.
type record struct{ Rank, Index, Tag byte }

func recordsOf(rank int, tag byte, n int) []record {
	records := make([]record, n)
	for i := range records {
		records[i] = record{byte(rank), byte(i), tag}
	}
	return records
}

func testBroadcast(t *testing.T, r *rank) {
	for root := range r.Size() {
		buf := gputest.Upload(t, r.s, recordsOf(r.Rank(), 1, 33))
		r.run(t, collective.Broadcast(buf, root))
		assert.Equal(t, recordsOf(root, 1, 33), gputest.Download(t, r.s, buf))
	}
}

func gathered(size int, tag func(rank int) byte, n int) (all []record) {
	for rank := range size {
		all = append(all, recordsOf(rank, tag(rank), n)...)
	}
	return all
}

func testAllGather(t *testing.T, r *rank) {
	dst := gputest.Make[record](t, r.s, 5*r.Size())
	r.run(t, collective.AllGather(dst, gputest.Upload(t, r.s, recordsOf(r.Rank(), 2, 5))))
	assert.Equal(t, gathered(r.Size(), func(int) byte { return 2 }, 5), gputest.Download(t, r.s, dst))
}

func testInPlace(t *testing.T, r *rank) {
	const part = 100
	n := part * r.Size()
	want := reduced[int32](collective.Sum, r.Size(), n)
	fresh := func() alloc.Buffer[int32] { return gputest.Upload(t, r.s, dataOf[int32](r.Rank(), n)) }

	buf := fresh()
	r.run(t, collective.AllReduce(buf, buf, collective.Sum))
	holds(t, r, buf, want, "AllReduce")

	buf = fresh()
	own := buf.Slice(part*r.Rank(), part*(r.Rank()+1))
	r.run(t, collective.ReduceScatter(own, buf, collective.Sum))
	r.run(t, collective.AllGather(buf, own))
	holds(t, r, buf, want, "ReduceScatter and AllGather")

	buf = fresh()
	if root := r.Size() - 1; r.Rank() == root {
		r.run(t, collective.Reduce(buf, buf, collective.Sum, root))
		holds(t, r, buf, want, "Reduce")
	} else {
		r.run(t, collective.Reduce(alloc.Buffer[int32]{}, buf, collective.Sum, root))
		holds(t, r, buf, dataOf[int32](r.Rank(), n), "Reduce's src")
	}
}

func testRing(t *testing.T, r *rank) {
	src, dst := gputest.Upload(t, r.s, recordsOf(r.Rank(), 3, 7)), gputest.Make[record](t, r.s, 7)
	r.run(t, collective.Send(src, r.next()), collective.Receive(dst, r.previous()))
	assert.Equal(t, recordsOf(r.previous(), 3, 7), gputest.Download(t, r.s, dst))
}

func testAllToAll(t *testing.T, r *rank) {
	const part = 9
	dst := gputest.Make[record](t, r.s, part*r.Size())
	var ops []collective.Op
	for peer := range r.Size() {
		ops = append(ops,
			collective.Send(gputest.Upload(t, r.s, recordsOf(r.Rank(), byte(peer), part)), peer),
			collective.Receive(dst.Slice(part*peer, part*(peer+1)), peer))
	}
	r.run(t, ops...)
	assert.Equal(t, gathered(r.Size(), func(int) byte { return byte(r.Rank()) }, part), gputest.Download(t, r.s, dst))
}

// testMessagesInOrder has each even rank send to the next, with no group.
func testMessagesInOrder(t *testing.T, r *rank) {
	peer := r.Rank() ^ 1
	if peer >= r.Size() {
		return
	}
	var bufs []alloc.Buffer[record]
	for tag := range byte(3) {
		buf := gputest.Upload(t, r.s, recordsOf(r.Rank(), tag, 4))
		if bufs = append(bufs, buf); r.Rank() < peer {
			r.run(t, collective.Send(buf, peer))
		} else {
			r.run(t, collective.Receive(buf, peer))
		}
	}
	for tag, buf := range bufs {
		assert.Equal(t, recordsOf(min(r.Rank(), peer), byte(tag), 4), gputest.Download(t, r.s, buf))
	}
}

// testLarge takes more than one of NCCL's buffers, from an address that is not aligned.
func testLarge(t *testing.T, r *rank) {
	n := 1<<12 + 1
	if !r.dev.Simulated() {
		n = 3<<20 + 1
	}
	buf := gputest.Upload(t, r.s, slices.Concat([]uint32{7}, dataOf[uint32](r.Rank(), n), []uint32{7}))
	r.run(t, collective.AllReduce(buf.Slice(1, n+1), buf.Slice(1, n+1), collective.Sum))
	holds(t, r, buf, slices.Concat([]uint32{7}, reduced[uint32](collective.Sum, r.Size(), n), []uint32{7}))
}

// testEmpty has one rank run empty operations alone.
func testEmpty(t *testing.T, r *rank) {
	if none := gputest.Make[float32](t, r.s, 0); r.Rank() == 0 {
		r.run(t)
		r.run(t, collective.AllReduce(none, none, collective.Sum), collective.AllGather(none, none), collective.Send(none, r.next()))
	}
	assert.NoError(t, r.s.Wait(limited(t)))
	assert.NoError(t, r.Err())
}

// testTwoStreams has the ranks agree on the order of their calls, but not on the streams.
func testTwoStreams(t *testing.T, r *rank) {
	other := testutil.Must(r.s.Fork())(t)
	streams := []*driver.Stream{r.s, other}
	var bufs []alloc.Buffer[int64]
	for i := range 4 {
		s := streams[(i+r.Rank())%2]
		buf := gputest.Upload(t, s, dataOf[int64](r.Rank(), i+1))
		require.NoError(t, r.Run(limited(t), s, collective.AllReduce(buf, buf, collective.Max)))
		bufs = append(bufs, buf)
	}
	require.NoError(t, r.s.Join(other))
	for i, buf := range bufs {
		holds(t, r, buf, reduced[int64](collective.Max, r.Size(), i+1))
	}
}

// testBuffersClosedEarly closes src while rank 0's operation is waiting for the others, and has
// another stream zero whatever memory the cache then takes to be free.
func testBuffersClosedEarly(t *testing.T, r *rank) {
	const n = 256
	other := gputest.Stream(t, r.dev)
	src, dst := gputest.Upload(t, other, dataOf[int32](r.Rank(), n)), gputest.Make[int32](t, r.s, n)
	require.NoError(t, other.Wait(limited(t)))
	r.run(t, collective.AllReduce(dst, dst, collective.Sum)) // so that the next needs no new connection
	if r.Rank() != 0 {
		r.await(t, "src closed")
	}
	r.run(t, collective.AllReduce(dst, src, collective.Sum))
	require.NoError(t, src.Close())
	for range 4 {
		gputest.Make[int32](t, other, n)
	}
	r.signal(t, "src closed")
	holds(t, r, dst, reduced[int32](collective.Sum, r.Size(), n))
}
