package tile

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/measure"
	"github.com/purecuda/purecuda/internal/plain"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

const gibibyte = 1 << 30

// bench has a source and a destination of 1 GiB each.
type bench struct {
	s          *driver.Stream
	start, end *driver.Event
	values     []float32
	dst, src   alloc.Buffer[float32]
}

// time returns the median time on the GPU of one call, as scripts/peers/tile.py measures it.
func (c *bench) time(b *testing.B, queue func() error) time.Duration {
	const rounds, calls = 7, 4
	times := make([]time.Duration, rounds)
	for i := range times {
		// The first call keeps the GPU busy while the others are queued.
		err := errors.Join(queue(), c.s.Record(c.start))
		for range calls {
			err = errors.Join(err, queue())
		}
		require.NoError(b, errors.Join(err, c.s.Record(c.end), c.s.Wait(b.Context())))
		elapsed, err := c.end.Since(c.start)
		require.NoError(b, err)
		times[i] = elapsed / calls
	}
	return measure.Quantile(times, 0.5)
}

// report gives the rate of bytes read and written, and its ratio to that of cuMemcpy.
func (c *bench) report(b *testing.B, bytes float64, queue func() error) {
	table, ctx := gputest.Calls(c.s.Device())
	stream := c.s.Raw()
	limit := 2 * gibibyte / c.time(b, func() error { return table.MemcpyAsync(ctx, c.dst.Addr(), c.src.Addr(), gibibyte, stream) }).Seconds()
	require.NoError(b, async.Upload(b.Context(), c.s, c.dst, c.values))
	var pathsUsed time.Duration
	for b.Loop() {
		pathsUsed = c.time(b, queue)
	}
	b.ReportMetric(float64(pathsUsed.Nanoseconds()), "ns/op")
	b.ReportMetric(bytes/pathsUsed.Seconds()/1e9, "GB/s")
	b.ReportMetric(bytes/pathsUsed.Seconds()/limit, "x-cuMemcpy")
}

// benchRoutes times an operation on each path that takes it, after checking a sample
// of its result. source says which element of the source each one comes from.
func benchRoutes[T any](b *testing.B, c *bench, name string, task tk.Task, to, from place, source func(i int) int) {
	dst, err := alloc.View[T](c.dst)
	require.NoError(b, err)
	src, err := alloc.View[T](c.src)
	require.NoError(b, err)
	values, n := plain.Elements[T](plain.Bytes(c.values)), product(to.Shape)
	bytes := 2 * float64(n*plain.Width[T]())
	if task == tk.Reduce {
		bytes *= 1.5
	}
	table, ctx := gputest.Calls(c.s.Device())

	for _, route := range routes {
		o := newOperation(task, c.s, tensorAt(dst, to), tensorAt(src, from), Prefer(route))
		o.op = Add
		queue := o.run
		if require.NoError(b, queue()); route != 0 && !o.pathsUsed[route.internal()] {
			continue
		}
		b.Run(name+"/"+routeName(route), func(b *testing.B) {
			require.NoError(b, table.MemsetAsync(ctx, dst.Addr(), 0, 4, gibibyte/4, c.s.Raw()))
			require.NoError(b, queue())
			for _, at := range []int{0, n / 3, n - 4096} {
				want := make([]T, 4096)
				for i := range want {
					if from := source(at + i); from >= 0 {
						want[i] = values[from]
					}
				}
				requireBits(b, want, gputest.Download(b, c.s, dst.Slice(to.Skip+at, to.Skip+at+len(want))), nil, name)
			}
			c.report(b, bytes, queue)
		})
	}
}

func benchTranspose[T any](b *testing.B, c *bench, name string, rows, cols int) {
	benchRoutes[T](b, c, "transpose/"+name, tk.Transpose, dense(cols, rows), dense(rows, cols), func(i int) int { return i%rows*cols + i/rows })
}

// BenchmarkOperations times each operation on each of its paths.
func BenchmarkOperations(b *testing.B) {
	dev := cudatest.GPU(b)
	c := &bench{s: gputest.Stream(b, dev), values: gputest.Floats(1, gibibyte/4)}
	c.src, c.dst = gputest.Upload(b, c.s, c.values), gputest.Make[float32](b, c.s, len(c.values))
	var err error
	for _, e := range []**driver.Event{&c.start, &c.end} {
		*e, err = dev.NewEvent(driver.Timing())
		require.NoError(b, err)
	}

	const side = 16384
	benchTranspose[float32](b, c, "float32", side, side)
	benchTranspose[float32](b, c, "primes", 10007, 20011)
	benchTranspose[float32](b, c, "3-columns", 1<<26, 3)
	benchTranspose[float32](b, c, "8-columns", 1<<25, 8)
	benchTranspose[uint8](b, c, "3-columns-uint8", 1<<28, 3)
	benchRoutes[float32](b, c, "transpose/16x3-batch", tk.Transpose, dense(1<<22, 3, 16), dense(1<<22, 16, 3),
		func(i int) int { return i/48*48 + i%16*3 + i%48/16 })
	benchTranspose[float32](b, c, "3-rows", 3, 1<<26)
	benchTranspose[float32](b, c, "8-rows", 8, 1<<25)
	benchTranspose[uint8](b, c, "uint8", 2*side, 2*side)
	benchTranspose[alloc.Float16](b, c, "float16", side, 2*side)
	benchTranspose[float64](b, c, "float64", side, side/2)

	benchRoutes[float32](b, c, "copy/quarter", tk.Copy, dense(side, side/4), place{0, []int{side, side}, []int{0, side / 4}, []int{side, side / 4}},
		func(i int) int { return i/(side/4)*side + side/4 + i%(side/4) })
	b.Run("copy/quarter/cuMemcpy2D", func(b *testing.B) {
		table, ctx := gputest.Calls(dev)
		stream := c.s.Raw()
		c.report(b, gibibyte/2, func() error {
			return table.Memcpy2DAsync(ctx, c.dst.Addr(), side, c.src.Addr()+side, 4*side, side, side, stream)
		})
	})
	for _, halo := range []int{1, 4} {
		inner := side - 2*halo
		benchRoutes[float32](b, c, fmt.Sprint("copy/halo-", halo), tk.Copy, dense(side, side), place{0, []int{inner, inner}, []int{-halo, -halo}, []int{side, side}},
			func(i int) int {
				if y, x := i/side-halo, i%side-halo; min(y, x) >= 0 && max(y, x) < inner {
					return y*inner + x
				}
				return -1
			})
	}

	benchRoutes[float32](b, c, "add/float32", tk.Reduce, dense(side, side), dense(side, side), func(i int) int { return i })
	shifted := dense(side*side - 1)
	shifted.Skip = 1
	benchRoutes[float32](b, c, "add/unaligned", tk.Reduce, dense(side*side-1), shifted, func(i int) int { return i + 1 })
	benchRoutes[uint8](b, c, "add/uint8", tk.Reduce, dense(gibibyte), dense(gibibyte), func(i int) int { return i })
}

// BenchmarkCall is the CPU's cost of queueing a small operation.
func BenchmarkCall(b *testing.B) {
	s := gputest.Stream(b, cudatest.GPU(b))
	dst, src := gputest.Make[float32](b, s, 64*64), gputest.Make[float32](b, s, 64*64)
	require.NoError(b, Preload(s.Device()))
	for name, op := range map[string]func(*driver.Stream, Tensor[float32], Tensor[float32], ...Option) error{"copy": Copy[float32], "transpose": Transpose[float32]} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := op(s, Of(dst, 64, 64), Of(src, 64, 64)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
