package kerneltest

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/kernel"
)

func TestThreadsKnowWhereTheyAre(t *testing.T) {
	grid, block := kernel.Dim{X: 3, Y: 2, Z: 2}, kernel.Dim{X: 5, Y: 4, Z: 3}
	out := onBoth(t, driver.LaunchConfig{Grid: driver.Dim(grid), Block: driver.Dim(block)}, 15*8*6, nil, runIdentify, launchIdentify)
	for i, got := range out {
		x, y, z := i%15, i/15%8, i/(15*8)
		rank := x%5 + y%4*5 + z%3*20
		require.Equal(t, identity{
			kernel.Dim{X: x, Y: y, Z: z}, kernel.Dim{X: x % 5, Y: y % 4, Z: z % 3}, kernel.Dim{X: x / 5, Y: y / 4, Z: z / 3},
			block, grid, rank % 32, rank / 32,
		}, got)
	}
}

func TestARaceIsReportedAtItsGoLine(t *testing.T) {
	dev, sim := gputest.Simulated(t)
	s := gputest.Stream(t, dev)
	twoRows := driver.LaunchConfig{Grid: driver.Dim{X: 1, Y: 2}, Block: driver.Dim{X: 1}} // both have Index 0
	require.NoError(t, launchScaleOne(s, twoRows, gputest.Upload(t, s, []float32{1}), 2))
	report := errors.Join(s.Wait(t.Context()), errors.Join(sim.Violations()...))
	assert.ErrorContains(t, report, "race")
	assert.ErrorContains(t, report, fmt.Sprintf("cpu.go:%d", lineOf(t, "cpu.go", "x[i] *= a")))
}

func TestRangeStridesOverTheGrid(t *testing.T) {
	in := make([]int, 100)
	in[34] = -1
	for i, got := range onBoth(t, driver.Cover(30, 10), len(in), in, runStrides, launchStrides) {
		want := i%30 + 1
		if i >= 34 && i%30 == 4 {
			want = 0
		}
		require.Equal(t, want, got, i)
	}
}

func TestEachCallOfSharedHasItsOwnVariable(t *testing.T) {
	in := random[int32](3*64, 1, 1000)
	for i, got := range onBoth(t, driver.Cover(len(in), 64), len(in), in, runShareStatic, launchShareStatic) {
		block, id := in[i/64*64:], i%64
		require.Equal(t, [4]int32{block[63-id], -block[63-id], block[(id+2)%64], 3 * in[i]}, got, i)
	}
}

func TestACallOfSharedInALoopHasOneVariable(t *testing.T) {
	in := random[int32](64, 1, 1000)
	assert.Equal(t, in, onBoth(t, oneBlock, len(in), in, runShareInSteps, launchShareInSteps))
}

func TestSharedHoldsASlice(t *testing.T) {
	assert.Equal(t, []int32{7, 8}, onBoth(t, driver.Cover(2, 2), 2, []int32{2, 6, 7, 8}, runShareSlice, launchShareSlice))
}

func TestDynamicSharedIsOneMemoryOfTheLaunchsSize(t *testing.T) {
	for _, size := range []int{130, 60 << 10} {
		config := driver.Cover(64, 32)
		config.SharedMemory = size
		for i, got := range onBoth(t, config, 64, []uint32{7}, runShareDynamic, launchShareDynamic) {
			require.Equal(t, size<<8|(7+size/4-1-i%32)&0xff, got)
		}
	}
}

func TestShuffles(t *testing.T) {
	in := random[int](128, -1<<30, 1<<30)
	for i := range in {
		in[i] *= in[i] + 1 // to fill 64 bits
	}
	for i, got := range onBoth(t, driver.Cover(len(in), 64), len(in), in, runShuffle, launchShuffle) {
		warp, lane := in[i/32*32:], i%32
		require.Equal(t, shuffled{
			expectExchanged[int8](warp, lane), expectExchanged[uint16](warp, lane), expectExchanged[float32](warp, lane),
			expectExchanged[int](warp, lane), expectExchanged[float64](warp, lane),
		}, got, i)
	}
}

func expectExchanged[T kernel.Number](warp []int, lane int) exchanged[T] {
	from := func(other int) T {
		if other < 0 || other > 31 {
			other = lane
		}
		return T(warp[other])
	}
	return exchanged[T]{from(lane * 7 % 32), from(lane - 3), from(lane + 5), from(lane ^ 9), from(lane + 1)}
}

func TestVotesAndReductionsLeaveOutThreadsThatEnded(t *testing.T) {
	const blocks = 2
	for name, c := range map[string]struct {
		threads int
		ends    func(id int) bool
	}{
		"all run":              {96, func(int) bool { return false }},
		"a short last warp":    {40, func(int) bool { return false }},
		"the tail ends":        {96, func(id int) bool { return id > 50 }},
		"the first warp ends":  {96, func(id int) bool { return id < 35 }},
		"every third one ends": {96, func(id int) bool { return id%3 == 0 }},
		"one is left":          {96, func(id int) bool { return id != 77 }},
	} {
		t.Run(name, func(t *testing.T) {
			in := random[int32](blocks*c.threads, 0, 1000)
			for i := range in {
				if c.ends(i % c.threads) {
					in[i] = -1
				}
			}
			for i, got := range onBoth(t, driver.Cover(len(in), c.threads), len(in), in, runCollect, launchCollect) {
				if in[i] < 0 {
					require.Zero(t, got)
					continue
				}
				block, first := in[i/c.threads*c.threads:][:c.threads], i%c.threads/32*32
				want := expectCollected(block, block[first:min(first+32, c.threads)])
				assert.InEpsilonSlice(t, want.Inexact[:], got.Inexact[:], 1e-5)
				want.Inexact = got.Inexact
				require.Equal(t, want, got, i)
			}
		})
	}
}

func expectCollected(block, warp []int32) collected {
	c := collected{All: true, WarpMin: 1000, BlockMin: 1000, WarpMax: slices.Max(warp), BlockMax: slices.Max(block)}
	for lane, v := range warp {
		if v >= 0 {
			c.Ballot |= uint32(v%2) << lane
			c.Any, c.All = c.Any || v > 990, c.All && v > 10
			c.WarpSum, c.WarpMin, c.WarpXor = c.WarpSum+v, min(c.WarpMin, v), c.WarpXor^v
			c.Inexact[0] += 1 / float32(v+1)
		}
	}
	for _, v := range block {
		if v >= 0 {
			c.Count += int(v % 2)
			c.BlockSum, c.BlockMin, c.RepeatedTotal = c.BlockSum+v, min(c.BlockMin, v), c.RepeatedTotal+2*v+1
			c.Inexact[1] += 1 / float32(v+1)
		}
	}
	return c
}

func TestSyncWarp(t *testing.T) {
	in := random[int32](32, 0, 1000)
	out := onBoth(t, driver.Cover(32, 32), 32, in, runSyncWarp, launchSyncWarp)
	slices.Reverse(out)
	assert.Equal(t, in, out)
}

func TestAtomics(t *testing.T) {
	in := random[int](256, -1000, 1000)
	want := allTotals{
		Int32: expectTotals[int32](in, 0), Uint32: expectTotals[uint32](in, 0), Float32: expectTotals[float32](in, 0),
		Int: expectTotals[int](in, 33), Uint64: expectTotals[uint64](in, 0), Float64: expectTotals[float64](in, 0),
		InShared: expectTotals[float32](in, 0), Ticket: 256, Taken: [256]int32(slices.Repeat([]int32{1}, 256)),
	}
	config, native, s := driver.Cover(256, 64), make([]allTotals, 1), newStream(t)
	out := gputest.Make[allTotals](t, s, 1)
	require.NoError(t, runAtomics(config, native, in))
	require.NoError(t, launchAtomics(s, config, out, gputest.Upload(t, s, in)))
	for _, got := range []allTotals{native[0], gputest.Download(t, s, out)[0]} {
		assert.True(t, kernel.IsNaN(got.NaN), "NaN wins, as in Go's max")
		got.NaN = 0
		assert.Equal(t, want, got)
	}
}

func expectTotals[T kernel.Word](in []int, shift int) (s totals[T]) {
	for _, n := range in {
		v := T(n << shift)
		s = totals[T]{s.Sum + v, min(s.Min, v), max(s.Max, v)}
	}
	return s
}

func TestFencePublishesToOtherBlocks(t *testing.T) {
	in := random[int32](20*32, 0, 1000)
	out := onBoth(t, driver.Cover(len(in), 32), 2+20, in, runLastBlockSums, launchLastBlockSums)
	var want int32
	for _, v := range in {
		want += v
	}
	assert.Equal(t, want, out[0])
}

func TestCooperativeBlocksRunAtOnce(t *testing.T) {
	config := driver.Cover(5, 1)
	config.Cooperative = true
	assert.Equal(t, []int32{5}, onBoth(t, config, 1, nil, runRendezvous, launchRendezvous))
}
