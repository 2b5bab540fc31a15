package interp

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestViewsAreVectorClocks joins views at random, and compares them with plain tables.
func TestViewsAreVectorClocks(t *testing.T) {
	const blocks, threads = 70, 64
	type clock [blocks][threads]uint32
	r, depth := rand.New(rand.NewPCG(1, 1)), viewDepth(blocks)
	views, clocks := []*view{nil}, []*clock{{}}
	for range 200 {
		// One thread, one warp or one block is known up to some time.
		block, thread, time, level := r.IntN(blocks), r.IntN(threads), 1+r.Uint32N(9), r.UintN(3)*levelBits
		v, c := (&view{time: time}).root(threadKey(uint32(block), uint16(thread)), level, depth), new(clock)
		for other := range threads {
			if other>>level == thread>>level {
				c[block][other] = time
			}
		}
		for range 2 {
			i := r.IntN(len(views))
			v = join(v, views[i])
			for b := range blocks {
				for th := range threads {
					c[b][th] = max(c[b][th], clocks[i][b][th])
				}
			}
		}
		for b := range blocks {
			for th, known := range c[b] {
				key := threadKey(uint32(b), uint16(th))
				if v.covers(key, depth, known) || known > 0 && !v.covers(key, depth, known-1) {
					require.Failf(t, "wrong view", "thread %d of block %d should be known up to time %d", th, b, known)
				}
			}
		}
		views, clocks = append(views, v), append(clocks, c)
	}
}
