package kerneltest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/async/tile"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
	"github.com/purecuda/purecuda/kernel"
)

var oneBlock = driver.Cover(64, 64)

func TestBarrierGoesThroughPhases(t *testing.T) {
	in := random[float32](5*32, 0, 1000)
	assert.Equal(t, reversedIn(in, 32), onBoth(t, oneBlock, len(in), in, runRelay, launchRelay))
}

func TestPanicEndsThreadsThatWaitAtABarrier(t *testing.T) {
	in, s := random[float32](40, 0, 1000), newStream(t)
	assert.Contains(t, asPanic(t, runRelay(oneBlock, make([]float32, 96), in)).Message, "slice bounds out of range")
	requireLaunched(t, launchRelay(s, oneBlock, gputest.Make[float32](t, s, 96), gputest.Upload(t, s, in)))
	assert.Contains(t, asPanic(t, s.Wait(t.Context())).Message, "slice bounds out of range")
}

// mapBoth maps a slice, and a copy of it on the device.
func mapBoth[T kernel.Number](t *testing.T, s *driver.Stream, data []T, shape, box []int) (kernel.TensorMap[T], tile.TensorMap, alloc.Buffer[T]) {
	buffer := gputest.Upload(t, s, data)
	onDevice, err := tile.NewTensorMap(tile.Of(buffer, shape...), box)
	requireLaunched(t, err)
	return testutil.Must(kernel.NewTensorMap(data, shape, box))(t), onDevice, buffer
}

// loadBoth expects the same box from the CPU and the device, and returns it.
func loadBoth(t *testing.T, s *driver.Stream, n int, onCPU kernel.TensorMap[float32], onDevice tile.TensorMap, at ...int) []float32 {
	var corner [5]int
	copy(corner[:], at)
	native, out := make([]float32, n), gputest.Make[float32](t, s, n)
	require.NoError(t, runLoadBox(oneBlock, native, onCPU, corner, len(at)))
	require.NoError(t, launchLoadBox(s, oneBlock, out, onDevice, corner, len(at)))
	require.Equal(t, fmt.Sprint(native), fmt.Sprint(gputest.Download(t, s, out))) // as text, NaN equals NaN
	return native
}

func counting(n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(i + 1)
	}
	return x
}

func TestBulkLoad(t *testing.T) {
	s := newStream(t)
	for _, c := range []struct {
		shape, box, at []int
		want           []float32
	}{
		{[]int{10}, []int{8}, []int{4}, []float32{5, 6, 7, 8, 9, 10, 0, 0}},
		{[]int{3, 8}, []int{2, 4}, []int{1, 4}, []float32{13, 14, 15, 16, 21, 22, 23, 24}},
		{[]int{3, 8}, []int{2, 4}, []int{-1, 0}, []float32{0, 0, 0, 0, 1, 2, 3, 4}},
		{[]int{3, 2, 4}, []int{2, 1, 4}, []int{1, 1, 0}, []float32{13, 14, 15, 16, 21, 22, 23, 24}},
		{[]int{2, 3, 2, 4}, []int{2, 1, 1, 4}, []int{0, 2, 1, 0}, []float32{21, 22, 23, 24, 45, 46, 47, 48}},
		{[]int{2, 2, 3, 2, 8}, []int{2, 1, 1, 1, 4}, []int{1, 0, 2, 1, 4}, []float32{141, 142, 143, 144, 0, 0, 0, 0}},
	} {
		n := 1
		for _, side := range c.shape {
			n *= side
		}
		onCPU, onDevice, _ := mapBoth(t, s, counting(n), c.shape, c.box)
		assert.Equal(t, c.want, loadBoth(t, s, 8, onCPU, onDevice, c.at...), "%+v", c)
	}
}

func TestBulkLoadSwizzlesAndPadsWithNaN(t *testing.T) {
	s, data := newStream(t), counting(12*32)
	for _, span := range []int{32, 64, 128} {
		shape, box := []int{12, 32}, []int{16, span / 4}
		onDevice, err := tile.NewTensorMap(tile.Of(gputest.Upload(t, s, data), shape...).PadNaN(), box, tile.Swizzle(span))
		requireLaunched(t, err)
		onCPU := testutil.Must(kernel.NewTensorMap(data, shape, box, kernel.Swizzle(span), kernel.PadNaN()))(t)
		got := loadBoth(t, s, 4*span, onCPU, onDevice, 0, 0)
		assert.Equal(t, float32(128/span*32+1), got[(128+16)/4], "the row at byte 128 starts 16 bytes late")
		assert.True(t, kernel.IsNaN(got[len(got)-1]))
	}
}

func TestBulkCopyPanicsWhereTheHardwareWouldFault(t *testing.T) {
	s := newStream(t)
	onCPU, onDevice, _ := mapBoth(t, s, counting(32), []int{4, 8}, []int{2, 4})
	for message, c := range map[string]struct {
		n, rank int
		at      [5]int
	}{
		"shorter than the tensor map's box": {7, 2, [5]int{}},
		"one coordinate for each":           {8, 3, [5]int{}},
		"multiple of 16 bytes":              {8, 2, [5]int{0, 1}},
	} {
		assert.Contains(t, asPanic(t, runLoadBox(oneBlock, make([]float32, c.n), onCPU, c.at, c.rank)).Message, message)
		require.NoError(t, launchLoadBox(s, oneBlock, gputest.Make[float32](t, s, c.n), onDevice, c.at, c.rank))
		assert.Contains(t, asPanic(t, s.Wait(t.Context())).Message, message)
	}

	in := gputest.Make[uint32](t, s, 8)
	assert.ErrorContains(t, launchStoreBox(s, oneBlock, onDevice, in, 0, 0), "argument out: the tensor's elements are not of the kernel's type uint32")
	assert.ErrorIs(t, launchStoreBox(s, oneBlock, tile.TensorMap{}, in, 0, 0), driver.ErrInvalid)
	asPanic(t, runStoreBox(oneBlock, kernel.TensorMap[uint32]{}, make([]uint32, 8), 0, 0))
}

func TestBulkStoreDropsWhatSticksOut(t *testing.T) {
	s, data, in := newStream(t), make([]uint32, 2*8), []uint32{1, 2, 3, 4, 5, 6, 7, 8}
	onCPU, onDevice, buffer := mapBoth(t, s, data, []int{2, 8}, []int{2, 4})
	require.NoError(t, runStoreBox(oneBlock, onCPU, in, 1, 4))
	require.NoError(t, launchStoreBox(s, oneBlock, onDevice, gputest.Upload(t, s, in), 1, 4))
	assert.Equal(t, []uint32{12: 1, 2, 3, 4}, data)
	assert.Equal(t, data, gputest.Download(t, s, buffer))

	assert.Contains(t, asPanic(t, runStoreBox(oneBlock, onCPU, in, -1, 0)).Message, "negative")
	require.NoError(t, launchStoreBox(s, oneBlock, onDevice, gputest.Upload(t, s, in), -1, 0))
	assert.Contains(t, asPanic(t, s.Wait(t.Context())).Message, "negative")
}

func TestBulkStoreRefusesToOverrunARaggedRow(t *testing.T) {
	s, data, in := newStream(t), make([]uint32, 8), []uint32{1, 2, 3, 4}
	buffer := gputest.Upload(t, s, data)
	onDevice, err := tile.NewTensorMap(tile.Of(buffer, 1, 8).Box([]int{0, 0}, []int{1, 5}), []int{1, 4})
	requireLaunched(t, err)
	require.NoError(t, launchStoreBox(s, oneBlock, onDevice, gputest.Upload(t, s, in), 0, 4))
	assert.Contains(t, asPanic(t, s.Wait(t.Context())).Message, "rows are multiples of 16 bytes")
	assert.Equal(t, data, gputest.Download(t, s, buffer))

	onCPU := testutil.Must(kernel.NewTensorMap(data[:5], []int{5}, []int{4}))(t)
	assert.Contains(t, asPanic(t, runStoreBox(oneBlock, onCPU, in, 0, 4)).Message, "rows are multiples of 16 bytes")
}

func TestBulkReduce(t *testing.T) {
	s, data, in := newStream(t), slices.Repeat([]uint32{0, 3, 6, 9}, 8), []uint32{5, 5, 6, 5}
	onCPU, onDevice, buffer := mapBoth(t, s, data, []int{8, 4}, []int{1, 4})
	require.NoError(t, runReduceRows(oneBlock, onCPU, in))
	require.NoError(t, launchReduceRows(s, oneBlock, onDevice, gputest.Upload(t, s, in)))
	assert.Equal(t, [][]uint32{
		kernel.ReduceAdd: {5, 8, 12, 14}, kernel.ReduceMin: {0, 3, 6, 5}, kernel.ReduceMax: {5, 5, 6, 9},
		kernel.ReduceInc: {1, 4, 0, 0}, kernel.ReduceDec: {5, 2, 5, 5},
		kernel.ReduceAnd: {0, 1, 6, 1}, kernel.ReduceOr: {5, 7, 6, 13}, kernel.ReduceXor: {5, 6, 0, 12},
	}[kernel.ReduceAdd:], slices.Collect(slices.Chunk(data, 4)))
	assert.Equal(t, data, gputest.Download(t, s, buffer))
}

func TestBulkReduceOfHalves(t *testing.T) {
	nan := kernel.NaN()
	data := convertAll(slices.Repeat([]float32{1, -2, 0.5, nan, 3, 0, 0, 0}, 3), kernel.ToFloat16)
	in := convertAll([]float32{2, -3, 0.25, 4, nan, 0, 0, 0}, kernel.ToFloat16)
	s := newStream(t)
	onCPU, onDevice, buffer := mapBoth(t, s, data, []int{3, 8}, []int{1, 8})
	require.NoError(t, runReduceHalves(oneBlock, onCPU, in, false))
	require.NoError(t, launchReduceHalves(s, oneBlock, onDevice, gputest.Upload(t, s, in), false))
	const want = "[3 -5 0.75 NaN NaN 0 0 0 1 -3 0.25 4 3 0 0 0 2 -2 0.5 4 3 0 0 0]"
	assert.Equal(t, want, fmt.Sprint(data))
	assert.Equal(t, want, fmt.Sprint(gputest.Download(t, s, buffer)))

	assert.Contains(t, asPanic(t, runReduceHalves(oneBlock, onCPU, in, true)).Message, "does not have this reduction")
	require.NoError(t, launchReduceHalves(s, oneBlock, onDevice, gputest.Upload(t, s, in), true))
	assert.Contains(t, asPanic(t, s.Wait(t.Context())).Message, "does not have this reduction")
}

func TestPanicWithBulkLoadsUnderWayHarmsNothing(t *testing.T) {
	dev := cudatest.GPU(t)
	if !testutil.InOwnProcess(t) {
		return
	}
	const blocks, columns = 20000, 256
	s := gputest.Stream(t, dev)
	rows := (blocks*4 + 8) * 4
	in, err := tile.NewTensorMap(tile.Of(gputest.Make[float32](t, s, rows*columns), rows, columns), []int{4, columns})
	requireLaunched(t, err)
	spoiled := gputest.Make[int32](t, s, 1)
	for range 5 {
		require.NoError(t, launchAbandon(s, driver.Cover(blocks*32, 32), spoiled, in, 50))
		require.Equal(t, "panic: abandoned", asPanic(t, s.Wait(t.Context())).Message)
	}
	assert.Equal(t, []int32{0}, gputest.Download(t, s, spoiled))
}

func boxGrid(rows, columns int) driver.LaunchConfig {
	return driver.LaunchConfig{Grid: driver.Dim{X: (columns + 63) / 64, Y: (rows + 15) / 16}, Block: driver.Dim{X: 256}}
}

func TestBulkLoadThenStore(t *testing.T) {
	s, data, want := newStream(t), counting(20*72), counting(20*72)
	for i := range want {
		want[i] *= 2
	}
	onCPU, onDevice, buffer := mapBoth(t, s, data, []int{20, 72}, []int{16, 64})
	require.NoError(t, runDoubleBoxes(boxGrid(20, 72), onCPU))
	require.NoError(t, launchDoubleBoxes(s, boxGrid(20, 72), onDevice))
	assert.Equal(t, want, data)
	assert.Equal(t, want, gputest.Download(t, s, buffer))
}

// BenchmarkBulk gives the bandwidth of a kernel whose threads mostly wait at a
// Barrier, as a share of that of the driver's copy.
func BenchmarkBulk(b *testing.B) {
	const side = 8192
	s := gputest.Stream(b, cudatest.GPU(b))
	image, other := gputest.Upload(b, s, gputest.Floats(1, side*side)), gputest.Make[float32](b, s, side*side)
	boxes := testutil.Must(tile.NewTensorMap(tile.Of(image, side, side), []int{16, 64}))(b)
	timeOf := func(queue func() error) float64 {
		start := time.Now()
		for range 10 {
			require.NoError(b, queue())
		}
		require.NoError(b, s.Wait(b.Context()))
		return time.Since(start).Seconds()
	}
	var ratios []float64
	for b.Loop() {
		ours := timeOf(func() error { return launchDoubleBoxes(s, boxGrid(side, side), boxes) })
		ratios = append(ratios, timeOf(func() error { return async.Copy(b.Context(), s, other, image) })/ours)
	}
	slices.Sort(ratios)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ratios[len(ratios)/2], "of-a-copy")
}
