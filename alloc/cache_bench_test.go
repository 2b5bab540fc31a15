package alloc_test

import (
	"math"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/measure"
	"github.com/purecuda/purecuda/internal/testutil"
)

// cycle makes and closes n buffers, one at a time, going round a power of two of sizes.
func cycle(b *testing.B, s *driver.Stream, n int, sizes ...int) {
	for i := range n {
		buf, err := alloc.Make[byte](s, sizes[i&(len(sizes)-1)], alloc.Uninitialized())
		if err == nil {
			err = buf.Close()
		}
		if err != nil {
			b.Error(err)
			return
		}
	}
}

func BenchmarkMakeClose(b *testing.B) {
	s := gputest.Stream(b, cudatest.Device(b))
	cycle(b, s, 1, 1<<20)
	b.ReportAllocs()
	b.ResetTimer()
	cycle(b, s, b.N, 1<<20)
}

// Turns are long enough for each to include its share of garbage collection.
const cyclesPerTurn = 200_000

func perCycle(d time.Duration, cycles int) float64 { return float64(d) / float64(cycles) }

// leastCycles does what any Make and Close must that are safe beside other goroutines, and
// after Close: take a lock for each, and allocate a new Go object as large as a buffer's.
func leastCycles(n int) {
	var shard struct {
		sync.Mutex
		batch []core.Object
		open  *core.Object
	}
	for range n {
		shard.Lock()
		if len(shard.batch) == 0 {
			shard.batch = make([]core.Object, 10)
		}
		shard.open, shard.batch = &shard.batch[0], shard.batch[1:]
		shard.Unlock()
		shard.Lock()
		shard.open = nil
		shard.Unlock()
	}
}

// BenchmarkCacheAgainstDriver compares the cache with cuMemAllocAsync and
// cuMemFreeAsync, called bare, and with what a user would have without a cache:
// the same Make and Close from a Pool.
func BenchmarkCacheAgainstDriver(b *testing.B) {
	const size, driverCycles = 1 << 20, 5000
	dev := cudatest.GPU(b)
	s, raw := gputest.Stream(b, dev), gputest.Stream(b, dev).Raw()
	pool, addr := alloc.From(testutil.Must(alloc.NewPool(dev, math.MaxInt64))(b)), new(cu.DevicePtr)
	bare := func() error {
		for range driverCycles {
			if r := cu.MemAllocAsync(addr, size, raw); r != cu.Success {
				return r
			}
			if r := cu.MemFreeAsync(*addr, raw); r != cu.Success {
				return r
			}
		}
		return nil
	}
	for b.Loop() {
		times := measure.Medians(time.Second,
			func() { cycle(b, s, cyclesPerTurn, size) },
			func() { require.NoError(b, dev.Do(bare)) },
			func() {
				for range driverCycles {
					if buf, err := alloc.Make[byte](s, size, pool, alloc.Uninitialized()); err != nil || buf.Close() != nil {
						b.Fatal("the pool failed", err)
					}
				}
			},
			func() { leastCycles(cyclesPerTurn) })
		cached, direct := perCycle(times[0], cyclesPerTurn), perCycle(times[1], driverCycles)
		b.ReportMetric(cached, "ns/op")
		b.ReportMetric(direct, "driver-ns/op")
		b.ReportMetric(perCycle(times[2], driverCycles), "Pool-ns/op")
		b.ReportMetric(perCycle(times[3], cyclesPerTurn), "least-ns/op")
		b.ReportMetric(direct/cached, "times-faster")
	}
	b.ReportMetric(testing.AllocsPerRun(1, func() { cycle(b, s, 6000, size) })/6000, "Go-allocs/op")
}

var benchSizes = []struct {
	name  string
	sizes func() []int
}{
	{"oneSize", func() []int { return []int{1 << 20} }},
	{"64Sizes", func() (sizes []int) {
		for r := rand.New(rand.NewPCG(1, 2)); len(sizes) < 64; {
			sizes = append(sizes, int(256*math.Exp2(12*r.Float64())))
		}
		return sizes
	}},
	{"4LargeSizes", func() []int { return []int{3 << 20, 8 << 20, 5 << 20, 20 << 20} }},
}

// BenchmarkCacheCrowded compares 100,000 live blocks, with holes between, to 100.
// The two take turns, since the garbage collector sees all that is live.
func BenchmarkCacheCrowded(b *testing.B) {
	for _, mix := range benchSizes {
		b.Run(mix.name, func(b *testing.B) {
			s, sizes := gputest.Stream(b, cudatest.Device(b)), mix.sizes()
			beside := func(live int) float64 {
				buffers := make([]alloc.Buffer[byte], 2*live)
				for i := range buffers {
					buffers[i] = testutil.Must(alloc.Make[byte](s, 256*(1+i%7), alloc.Uninitialized()))(b)
				}
				closeEveryOther := func(first int) {
					for i := first; i < len(buffers); i += 2 {
						require.NoError(b, buffers[i].Close())
					}
				}
				closeEveryOther(0)
				defer closeEveryOther(1)
				runtime.GC()
				start := time.Now()
				cycle(b, s, 5*cyclesPerTurn, sizes...)
				return perCycle(time.Since(start), 5*cyclesPerTurn)
			}
			for b.Loop() {
				few, many := beside(100), beside(100_000)
				b.ReportMetric(many, "ns/op")
				b.ReportMetric(many/few, "times-slower")
			}
		})
	}
}

// BenchmarkCacheParallel compares the throughput of 16 goroutines, each on its
// own stream, to that of one.
func BenchmarkCacheParallel(b *testing.B) {
	for _, mix := range benchSizes {
		b.Run(mix.name, func(b *testing.B) {
			dev, sizes := cudatest.Device(b), mix.sizes()
			streams := make([]*driver.Stream, 1+16)
			for i := range streams {
				streams[i] = gputest.Stream(b, dev)
			}
			on := func(streams []*driver.Stream) func() {
				return func() {
					var wg sync.WaitGroup
					for _, s := range streams {
						wg.Go(func() { cycle(b, s, cyclesPerTurn/len(streams), sizes...) })
					}
					wg.Wait()
				}
			}
			for b.Loop() {
				times := measure.Medians(time.Second/2, on(streams[:1]), on(streams[1:]))
				b.ReportMetric(perCycle(times[1], cyclesPerTurn), "ns/op")
				b.ReportMetric(perCycle(times[0], cyclesPerTurn), "alone-ns/op")
				b.ReportMetric(float64(times[0])/float64(times[1]), "times-faster")
			}
		})
	}
}
