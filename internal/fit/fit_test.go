package fit

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// latest is a tag that keeps the greater of two.
type latest int

func (l latest) Join(m latest) latest { return max(l, m) }

type testRange = Range[latest]

func depth(r *testRange) int {
	if r == nil {
		return 0
	}
	return 1 + max(depth(r.left), depth(r.right))
}

func TestBestAgreesWithALinearSearch(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var lists [2]List[latest]
	var taken []*testRange
	total := 0
	for age, size := range []int{Granularity, Granularity, 8 * Granularity, 512 * Granularity} {
		lists[0].Add(NewSegment(size, uint64(age+1), latest(0)))
		total += size
	}
	for range 3000 {
		if len(taken) > 0 && r.IntN(5) < 2 {
			i := r.IntN(len(taken))
			lists[r.IntN(2)].Add(taken[i])
			taken = slices.Delete(taken, i, i+1)
			continue
		}
		q := Request{Size: Round(1 + r.IntN(1<<r.IntN(24))), Anywhere: r.IntN(10) == 0}
		var want *testRange
		sum := 0
		for _, free := range append(lists[0].Ranges(), lists[1].Ranges()...) {
			if free.after != nil && (free.after.list == free.list || free.after.Offset != free.Offset+free.Size) {
				require.Fail(t, "neighbours are not joined, or do not adjoin")
			}
			if sum += free.Size; free.Size >= q.Size && q.allows(free.segment.releaseUnit) {
				want = lesser(want, free)
			}
		}
		for _, used := range taken {
			sum += used.Size
		}
		require.Equal(t, total, sum)
		require.Same(t, want, Best(&lists[0], &lists[1], q))
		if want != nil {
			want.Take(q.Size)
			taken = append(taken, want)
		} else if lists[1].MergeRun(&lists[0], q) {
			require.NotNil(t, Best(nil, &lists[1], q))
		}
	}
}

// cutUp returns a segment's ranges, each of 1 KiB, tagged with its place.
func cutUp(n int) (ranges []*testRange) {
	var l List[latest]
	l.Add(NewSegment(n<<10, 1, latest(0)))
	for i := range n {
		r := Best(&l, nil, Request{Size: 1 << 10, Anywhere: true})
		r.Take(1 << 10)
		r.Tag = latest(i)
		ranges = append(ranges, r)
	}
	return ranges
}

func TestTreeStaysShallow(t *testing.T) {
	var l List[latest]
	for i, r := range cutUp(20_000) {
		if i%2 == 0 {
			l.Add(r)
		}
	}
	assert.Less(t, depth(l.large), 45)
}

func TestMergeRunTakesTheShortestRunThatServes(t *testing.T) {
	var own, other List[latest]
	for i, r := range cutUp(11) {
		switch "abab.bab.ab"[i] {
		case 'a':
			own.Add(r)
		case 'b':
			other.Add(r)
		}
	}
	assert.False(t, own.MergeRun(&other, Request{Size: 5 << 10}))
	require.True(t, own.MergeRun(&other, Request{Size: 3 << 10}))
	r := Best(&own, nil, Request{Size: 3 << 10})
	assert.Equal(t, []int{5 << 10, 3 << 10, 7}, []int{r.Offset, r.Size, int(r.Tag)})
}

func TestGapCountsTheFreeMemoryBeforeIt(t *testing.T) {
	var gaps, free List[latest]
	r := gaps.Add(NewArena(100*Granularity, latest(0)))
	r.Take(30 * Granularity)
	gaps.Add(free.Add(r).Carve(10*Granularity, 5*Granularity)) // free 10, gap 5, free 15, gap 70

	for size, want := range map[int][2]int{16 * Granularity: {30, 1}, 20*Granularity + Align: {30, 6}, 85 * Granularity: {30, 70}} {
		gap, need := gaps.Gap(&free, nil, size)
		assert.Equal(t, want, [2]int{gap.Offset / Granularity, need / Granularity})
	}
	gap, need := gaps.Gap(nil, nil, 4*Granularity)
	assert.Equal(t, [2]int{10, 4}, [2]int{gap.Offset / Granularity, need / Granularity})
	gap, _ = gaps.Gap(&free, nil, 86*Granularity)
	assert.Nil(t, gap)
}

func TestSegmentSize(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct{ request, reserved, want int }{
		{256, 1 << 30, 2 * mib},
		{9 * mib, 0, 10 * mib},
		{9 * mib, 48 * mib, 12 * mib},
		{9 * mib, 1 << 30, 16 * mib},
		{301 * mib, 1<<31 - 1, 302 * mib},
	} {
		assert.Equal(t, c.want, SegmentSize(c.request, int64(c.reserved)), c)
	}
}

func TestAddMergingSmallerLeavesLargeNeighbours(t *testing.T) {
	var own, other List[latest]
	r := cutUp(4)
	for _, i := range []int{0, 2, 3} {
		other.Add(r[i])
	}
	own.AddMergingSmaller(r[1], &other)
	assert.Equal(t, []*testRange{r[0]}, own.Ranges())
	assert.Equal(t, []int{2 << 10, 1}, []int{r[0].Size, int(r[0].Tag)})
	assert.Equal(t, []*testRange{r[2]}, other.Ranges())
}

func TestSegmentsServeBeforeTheArena(t *testing.T) {
	var l List[latest]
	arena, segment := l.Add(NewArena(4*Granularity, latest(0))), l.Add(NewSegment(8*Granularity, 1, latest(0)))
	q := Request{Size: 4 * Granularity}
	assert.Same(t, segment, Best(&l, nil, q))
	l.Remove(segment)
	assert.Same(t, arena, Best(&l, nil, q))
	assert.Nil(t, Best(&l, nil, Request{Size: Small}))
}
