package tile

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/plain"
	"github.com/purecuda/purecuda/internal/testutil"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// testCase is one operation to compare with the CPU.
type testCase struct {
	Task     tk.Task
	Op       Op
	Dst, Src place
	NaN      bool
	MaxCount int // if not 0, makes a small job split as a huge one does
}

// routes are the library's own choice, and then each path.
var routes = []Path{0, Plain, Pipelined, Bulk}

func routeName(p Path) string {
	if p == 0 {
		return "chosen"
	}
	return p.String()
}

// compare runs a testCase on every route, and counts in ran those that took it.
func compare[T any](t *testing.T, s *driver.Stream, c testCase, before, from []T, combine func(a, b T) T, ran map[Path]int) {
	t.Helper()
	want, anyNaN := slices.Clone(before), make([]bool, len(before))
	sources, shape := c.Src.indices(), c.Src.Shape
	for i, at := range c.Dst.indices() {
		if c.Task == tk.Transpose {
			rows, cols := shape[len(shape)-2], shape[len(shape)-1]
			i = i - i%(rows*cols) + i%rows*cols + i/rows%cols
		}
		switch {
		case sources[i] < 0:
			want[at], anyNaN[at] = *new(T), c.NaN
		case c.Task == tk.Reduce:
			want[at] = combine(before[at], from[sources[i]])
			anyNaN[at] = isNaN(want[at])
		default:
			want[at] = from[sources[i]]
		}
	}

	src := gputest.Upload(t, s, from)
	defer src.Close()
	source := tensorAt(src, c.Src)
	if c.NaN {
		source = source.PadNaN()
	}
	for _, route := range routes {
		if route == 0 && sanitized() {
			continue
		}
		dst := gputest.Upload(t, s, before)
		o := newOperation(c.Task, s, tensorAt(dst, c.Dst), source, Prefer(route))
		o.op, o.maxCount = c.Op, cmp.Or(c.MaxCount, o.maxCount)
		require.NoError(t, o.run(), "%s, %+v", routeName(route), c)
		requireBits(t, want, gputest.Download(t, s, dst), anyNaN, []any{reflect.TypeFor[T](), routeName(route), c})
		if route != 0 && o.pathsUsed[route.internal()] {
			ran[route]++
		}
		require.NoError(t, dst.Close())
	}
}

// randomCase draws sides and origins that are multiples of a random grain, so
// that every width of access comes up.
func randomCase(r *rand.Rand, task tk.Task, width int) testCase {
	grain := max(1, []int{1, 2, 4, 8, 16, 16, 16, 16}[r.IntN(8)]/alignment(width))
	rank := 1 + r.IntN(maxRank)
	if task == tk.Transpose {
		rank = 2 + r.IntN(2)
	}
	longest := [][]int{{6000}, {90, 300}, {4, 20, 150}, {3, 4, 5, 70}, {3, 2, 3, 4, 40}}[rank-1]
	shape := make([]int, rank)
	for i := range shape {
		shape[i] = 1 + r.IntN(longest[i])
	}
	if task == tk.Transpose {
		shape[rank-2], shape[rank-1] = grain*(1+r.IntN(150/grain)), 1+r.IntN(150)
	}
	shape[rank-1] = ceilDiv(shape[rank-1], grain) * grain

	around := func(shape []int, overhang bool) place {
		p := place{grain * r.IntN(3), slices.Clone(shape), make([]int, rank), shape}
		for i := range shape {
			step := 1
			if i == rank-1 {
				step = grain
			}
			if r.IntN(3) == 0 {
				continue
			}
			p.Origin[i] = step * r.IntN(3)
			p.Whole[i] += p.Origin[i] + step*r.IntN(3)
			if overhang && r.IntN(2) == 0 {
				p.Origin[i] += step * (r.IntN(9) - 5)
			}
		}
		return p
	}
	c := testCase{Task: task, Op: Add + Op(r.IntN(3)), Src: around(shape, task == tk.Copy)}
	if shape = slices.Clone(shape); task == tk.Transpose {
		shape[rank-2], shape[rank-1] = shape[rank-1], shape[rank-2]
	}
	c.Dst = around(shape, false)
	if r.IntN(4) == 0 {
		c.MaxCount = 1 + product(shape)/(2+r.IntN(20))
	}
	return c
}

// edgeCases are the shapes that chance would miss.
func edgeCases(task tk.Task) []testCase {
	var trials []testCase
	for _, shape := range [][]int{{1, 1}, {1, 1009}, {1009, 1}, {3, 1009}, {1009, 3}, {67, 131}, {80, 144}, {128, 128}, {144, 272}, {2, 16, 16}, {0, 5}} {
		c := testCase{Task: task, Op: Add, Dst: dense(shape...), Src: dense(shape...)}
		if n := len(shape); task == tk.Transpose {
			c.Dst = dense(slices.Concat(shape[:n-2], []int{shape[n-1], shape[n-2]})...)
		}
		trials = append(trials, c)
	}
	if task == tk.Transpose {
		// Narrow with a second batch of columns, with several groups of threads and with less
		// than a warp; and unaligned with a tile's worth of rows.
		return append(trials,
			testCase{Task: task, Dst: dense(3, 11, 203), Src: dense(3, 203, 11)},
			testCase{Task: task, Dst: dense(2, 3, 601), Src: dense(2, 601, 3)},
			testCase{Task: task, Dst: dense(19, 3, 13), Src: dense(19, 13, 3)},
			testCase{Task: task, Dst: dense(2, 17, 127), Src: dense(2, 127, 17)},
			testCase{Task: task, Dst: dense(17, 523), Src: dense(523, 17), MaxCount: 5000})
	}
	// Aligned alike, with a ragged head and tail.
	ragged := place{0, []int{5, 1024}, []int{0, 3}, []int{5, 1001}}
	trials = append(trials, testCase{Task: task, Op: Max, Dst: ragged, Src: ragged, MaxCount: 5000})
	if task == tk.Copy {
		for _, origin := range [][]int{{-16, -16}, {16, 16}, {-40, 0}, {0, 48}, {maxExtent, -maxExtent}} {
			trials = append(trials, testCase{Task: task, Dst: dense(40, 64), Src: place{0, []int{20, 32}, origin, []int{40, 64}}})
		}
		trials = append(trials, testCase{Task: task, Dst: dense(4, 16), Src: place{0, []int{0, 16}, []int{0, 0}, []int{4, 16}}})
	}
	return trials
}

func exercise[T any](t *testing.T, s *driver.Stream, task tk.Task, combine func(op Op, a, b T) T) {
	// The race detector slows the interpreter tenfold, and one type shows it all the host's code.
	detected := s.Device().Simulated() && testutil.RaceEnabled()
	if detected && reflect.TypeFor[T]() != reflect.TypeFor[float32]() {
		return
	}
	t.Run(reflect.TypeFor[T]().String(), func(t *testing.T) {
		r, width := newRand(int(task)), plain.Width[T]()
		trials, count := edgeCases(task), 60
		if sanitized() || detected {
			count = 4
		} else if s.Device().Simulated() {
			count = 10
		}
		for range count {
			trials = append(trials, randomCase(r, task, width))
		}
		if sanitized() || detected {
			trials = slices.DeleteFunc(trials, func(c testCase) bool { return product(c.Dst.Shape) > 80*144 })
		}
		ran := map[Path]int{}
		for i, c := range trials {
			c.NaN = task == tk.Copy && numberOf[T]().float && i%2 == 0
			compare(t, s, c, randomValues[T](r, c.Dst.bufferLen()), randomValues[T](r, c.Src.bufferLen()),
				func(a, b T) T { return combine(c.Op, a, b) }, ran)
		}

		l, err := libraries.Get(bridge.CoreDevice(s.Device()))
		require.NoError(t, err)
		for _, route := range routes[1:] {
			if p := route.internal(); l.arch >= p.Arch() && (task != tk.Transpose || tk.Find(task, p, width) >= 0) {
				assert.GreaterOrEqual(t, ran[route], 2, "trials on the %v path", route)
			}
		}
	})
}

func exerciseWidths(t *testing.T, task tk.Task) {
	s := gputest.Stream(t, cudatest.Device(t))
	exercise[uint8](t, s, task, nil)
	exercise[alloc.Float16](t, s, task, nil)
	exercise[float32](t, s, task, nil)
	exercise[float64](t, s, task, nil)
	exercise[complex128](t, s, task, nil)
	exercise[[3]uint8](t, s, task, nil)
	if task == tk.Copy {
		exercise[alloc.BFloat16](t, s, task, nil)
	} else {
		exercise[[2]uint16](t, s, task, nil) // can be less aligned than its size
	}
}

func TestCopy(t *testing.T)      { exerciseWidths(t, tk.Copy) }
func TestTranspose(t *testing.T) { exerciseWidths(t, tk.Transpose) }

func inGo[T Number](op Op, a, b T) T {
	switch op {
	case Min:
		return min(a, b)
	case Max:
		return max(a, b)
	}
	return a + b
}

func inFloat16(op Op, a, b alloc.Float16) alloc.Float16 {
	return alloc.ToFloat16(inGo(op, a.Float32(), b.Float32()))
}

func inBFloat16(op Op, a, b alloc.BFloat16) alloc.BFloat16 {
	return alloc.ToBFloat16(inGo(op, a.Float32(), b.Float32()))
}

func TestReduce(t *testing.T) {
	s := gputest.Stream(t, cudatest.Device(t))
	exercise(t, s, tk.Reduce, inGo[int8])
	exercise(t, s, tk.Reduce, inFloat16)
	exercise(t, s, tk.Reduce, inGo[float32])
	exercise(t, s, tk.Reduce, inGo[uint64])
}

// pairs reduces every pair of some values, and of random ones, with each
// operation, in vectors and one element at a time.
func pairs[T Number](t *testing.T, s *driver.Stream, combine func(op Op, a, b T) T, values ...T) {
	t.Run(reflect.TypeFor[T]().String(), func(t *testing.T) {
		const n = 1024
		for _, skip := range []int{0, 1} {
			at := dense(n)
			at.Skip = skip
			r := newRand(skip)
			a, b := randomValues[T](r, at.bufferLen()), randomValues[T](r, at.bufferLen())
			for i := range len(values) * len(values) {
				a[skip+i], b[skip+i] = values[i/len(values)], values[i%len(values)]
			}
			for op := Add; op <= Max; op++ {
				compare(t, s, testCase{Task: tk.Reduce, Op: op, Dst: at, Src: at}, a, b, func(a, b T) T { return combine(op, a, b) }, map[Path]int{})
			}
		}
	})
}

func withSigns[T float32 | float64](values ...T) []T {
	for _, v := range values {
		values = append(values, -v)
	}
	return values
}

func TestReduceIsGoArithmetic(t *testing.T) {
	s := gputest.Stream(t, cudatest.Device(t))
	type celsius float32
	pairs(t, s, inGo[int8], 0, 1, -1, math.MinInt8, math.MaxInt8)
	pairs(t, s, inGo[uint8], 0, 1, math.MaxUint8)
	pairs(t, s, inGo[int16], 0, 1, -1, math.MinInt16, math.MaxInt16)
	pairs(t, s, inGo[uint16], 0, 1, math.MaxUint16)
	pairs(t, s, inGo[int32], 0, 1, -1, math.MinInt32, math.MaxInt32)
	pairs(t, s, inGo[uint32], 0, 1, math.MaxUint32)
	pairs(t, s, inGo[int64], 0, 1, -1, math.MinInt64, math.MaxInt64)
	pairs(t, s, inGo[uint64], 0, 1, math.MaxUint64)
	pairs(t, s, inGo[int], 0, 1, -1, math.MinInt, math.MaxInt)
	pairs(t, s, inGo[uint], 0, 1, math.MaxUint)
	pairs(t, s, inGo[celsius], -1, 2.5)
	pairs(t, s, inGo[float32], withSigns(0, 1, 0x1p-24, 0x3p-24, math.SmallestNonzeroFloat32, math.MaxFloat32, float32(math.Inf(1)), float32(math.NaN()))...)
	pairs(t, s, inGo[float64], withSigns(0, 1, 0x1p-53, 0x3p-53, math.SmallestNonzeroFloat64, math.MaxFloat64, math.Inf(1), math.NaN())...)
	// Zeros, the least and the greatest, ones, ties for rounding, infinities and NaNs.
	pairs(t, s, inFloat16, 0, 0x8000, 1, 0x8001, 0x7bff, 0xfbff, 0x3c00, 0xbc00, 0x3c01, 0x1000, 0x7c00, 0xfc00, 0x7c01, 0xfe00)
	pairs(t, s, inBFloat16, 0, 0x8000, 1, 0x8001, 0x7f7f, 0xff7f, 0x3f80, 0xbf80, 0x3f81, 0x3b80, 0x7f80, 0xff80, 0x7f81, 0xffc0)
}

func TestPathsOfOlderGPUs(t *testing.T) {
	for major, want := range map[int][2]Path{5: {Plain, Plain}, 8: {Pipelined, Pipelined}, 9: {Pipelined, Bulk}} {
		dev := cudatest.Simulated(t, cudatest.ComputeCapability(major, 0), cudatest.DriverVersion(12, 0))
		require.NoError(t, Preload(dev))
		s := gputest.Stream(t, dev)
		dst, src := Of(gputest.Make[float32](t, s, 256), 16, 16), Of(gputest.Make[float32](t, s, 256), 16, 16)
		for i, route := range []Path{0, Bulk} {
			o := newOperation(tk.Transpose, s, dst, src, Prefer(route))
			require.NoError(t, o.run())
			assert.True(t, o.pathsUsed[want[i].internal()], "sm_%d0, %s: took %v", major, routeName(route), o.pathsUsed)
		}
		if _, err := NewTensorMap(src, []int{4, 4}); major < 9 {
			assert.ErrorIs(t, err, errors.ErrUnsupported)
		}
	}
}

func TestEachShapeOfTransposeGetsItsKernel(t *testing.T) {
	for _, c := range []struct {
		arch, width, rows, cols int
		want                    tk.Task
	}{
		{90, 4, 64, 64, tk.Transpose}, {90, 4, 64, 16, tk.Transpose}, {90, 4, 8, 64, tk.Copy}, {90, 4, 64, 1, tk.Copy},
		{90, 4, 64, 3, tk.TransposeNarrow}, {90, 1, 63, 15, tk.TransposeNarrow}, {90, 16, 64, 8, tk.Copy},
		{90, 4, 1009, 131, tk.TransposeUnaligned}, {90, 4, 1008, 131, tk.Transpose}, {90, 4, 67, 131, tk.Transpose},
		{75, 4, 1009, 131, tk.Transpose}, {90, 2, 1009, 131, tk.Transpose},
	} {
		o := operation{kernels: &library{arch: c.arch}}
		o.dst.width = c.width
		j := job{rank: 2}
		j.axes[0], j.axes[1] = unpaddedAxis(c.rows, c.width, c.cols*c.width), unpaddedAxis(c.cols, c.rows*c.width, c.width)
		assert.Equal(t, c.want, o.transposeTask(&j), "%+v", c)
	}
}

func TestWindowsOfOneBuffer(t *testing.T) {
	s := gputest.Stream(t, cudatest.Device(t))
	buf := gputest.Upload(t, s, []int32{
		1, 2, 0, 0,
		3, 4, 0, 0,
	})
	all := Of(buf, 2, 4)
	left, right := all.Box([]int{0, 0}, []int{2, 2}), all.Box([]int{0, 2}, []int{2, 2})
	require.NoError(t, Transpose(s, right, left))
	require.NoError(t, Reduce(s, Max, left, right))
	require.NoError(t, Reduce(s, Add, all, all))
	assert.Equal(t, []int32{2, 6, 2, 6, 6, 8, 4, 8}, gputest.Download(t, s, buf))
}

func TestOperationsInAGraph(t *testing.T) {
	dev := cudatest.Device(t)
	s := gputest.Stream(t, dev)
	const n = 64
	values := randomValues[int32](newRand(1), n*n)
	in, transposed, sum := gputest.Upload(t, s, values), gputest.Make[int32](t, s, n*n), gputest.Make[int32](t, s, n*n)
	graph, err := dev.Capture(func(s *driver.Stream) error {
		return errors.Join(Transpose(s, Of(transposed, n, n), Of(in, n, n)), Reduce(s, Add, Of(sum, n*n), Of(transposed, n*n)))
	})
	require.NoError(t, err)
	require.NoError(t, errors.Join(in.Close(), transposed.Close()), "the graph keeps them")
	for range 3 {
		require.NoError(t, s.LaunchGraph(graph))
	}
	want := make([]int32, n*n)
	for i := range want {
		want[i] = 3 * values[i%n*n+i/n]
	}
	assert.Equal(t, want, gputest.Download(t, s, sum))
}

func TestFirstUseFromManyGoroutines(t *testing.T) {
	dev := cudatest.Device(t)
	const workers = 8
	errs, outs := make(chan error), make([]alloc.Buffer[float32], workers)
	streams := make([]*driver.Stream, workers)
	for i := range streams {
		s := gputest.Stream(t, dev)
		in := gputest.Upload(t, s, slices.Repeat([]float32{float32(i)}, 32*16))
		streams[i], outs[i] = s, gputest.Make[float32](t, s, 32*16)
		go func() { errs <- errors.Join(Transpose(s, Of(outs[i], 16, 32), Of(in, 32, 16)), Preload(dev)) }()
	}
	for range workers {
		assert.NoError(t, <-errs)
	}
	for i, s := range streams {
		assert.Equal(t, slices.Repeat([]float32{float32(i)}, 32*16), gputest.Download(t, s, outs[i]), fmt.Sprint("worker ", i))
	}
}
