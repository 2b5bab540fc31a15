package alloc_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// trace is a seeded history of allocations from 256 B to 256 MiB.
type trace struct {
	*rand.Rand
	steps  []traceStep
	blocks int
}

type traceStep struct{ block, size int } // a size of 0 frees

func (t *trace) anySize() int { return int(256 * math.Exp2(20*t.Float64())) }

func (t *trace) allocate(size int) (block int) {
	t.steps = append(t.steps, traceStep{t.blocks, max(size, 256)})
	t.blocks++
	return t.blocks - 1
}

func (t *trace) free(blocks ...int) {
	for _, block := range blocks {
		t.steps = append(t.steps, traceStep{block, 0})
	}
}

// steady keeps n blocks live, and replaces them at random.
func (t *trace) steady(n int, size func() int) {
	live := make([]int, n)
	for i := range live {
		live[i] = t.allocate(size())
	}
	for range 4000 {
		i := t.IntN(n)
		t.free(live[i])
		live[i] = t.allocate(size())
	}
}

// waves allocates in bursts, a tenth of which survives.
func (t *trace) waves() {
	var live []int
	for range 16 {
		for range 100 + t.IntN(300) {
			live = append(live, t.allocate(t.anySize()))
		}
		t.Shuffle(len(live), func(i, j int) { live[i], live[j] = live[j], live[i] })
		t.free(live[len(live)/10:]...)
		live = live[:len(live)/10]
	}
}

// training keeps each layer's output until the way back, with scratch memory
// beside it. Each batch is between least and 1 times the largest.
func (t *trace) training(least float64) {
	layers := make([]int, 100)
	for i := range layers {
		layers[i] = t.anySize()
		t.allocate(t.anySize() / 4) // weights
	}
	for range 12 {
		batch := least + (1-least)*t.Float64()
		var outputs []int
		for _, size := range layers {
			scratch := t.allocate(int(batch * float64(size) / 2))
			outputs = append(outputs, t.allocate(int(batch*float64(size))))
			t.free(scratch)
		}
		for i, size := range slices.Backward(layers) {
			t.free(t.allocate(int(batch*float64(size))), outputs[i])
		}
	}
}

var traceShapes = []struct {
	name  string
	write func(*trace)
}{
	{"steady20", func(t *trace) { t.steady(20, t.anySize) }},
	{"steady100", func(t *trace) { t.steady(100, t.anySize) }},
	{"steady500", func(t *trace) { t.steady(500, t.anySize) }},
	{"powersOf2", func(t *trace) { t.steady(100, func() int { return 256 << t.IntN(21) }) }},
	{"waves", (*trace).waves},
	{"fixedBatch", func(t *trace) { t.training(1) }},
	{"varyingBatch", func(t *trace) { t.training(0.25) }},
}

func newTrace(write func(*trace), seed int) *trace {
	t := &trace{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}
	write(t)
	return t
}

// replay returns the most that a new cache reserves, and the most that is live.
// If busy, the stream is never known to have finished with a block.
func (t *trace) replay(tb testing.TB, s *driver.Stream, upstream alloc.Resource, busy bool) (reserved, live int64) {
	cache := testutil.Must(alloc.NewCache(s.Device(), upstream))(tb)
	meter := testutil.Must(alloc.NewMeter(cache))(tb)
	buffers := make([]alloc.Buffer[byte], t.blocks)
	for _, step := range t.steps {
		if step.size > 0 {
			buffers[step.block] = testutil.Must(alloc.Make[byte](s, step.size, alloc.From(meter), alloc.Uninitialized()))(tb)
			continue
		}
		if busy {
			require.NoError(tb, s.Use(buffers[step.block]))
		}
		require.NoError(tb, buffers[step.block].Close())
	}
	for _, b := range buffers {
		require.NoError(tb, b.Close())
	}
	require.NoError(tb, cache.Close())
	assert.Zero(tb, cache.Stats().Cached)
	return cache.Stats().Peak, meter.Stats().Peak
}

// fakeResource is a resource with no memory behind it, for buffers that are never touched.
type fakeResource struct{ last cu.DevicePtr }

func (a *fakeResource) Allocate(_ *driver.Stream, size int) (alloc.Block, error) {
	a.last += 1 << 32
	return alloc.Block{Addr: a.last, Size: size}, nil
}

func (*fakeResource) Free(alloc.Block, alloc.Fence) error { return nil }

func TestTracesReserveLittleMoreThanIsLive(t *testing.T) {
	s := gputest.Stream(t, cudatest.Simulated(t))
	var mean float64
	for _, shape := range traceShapes {
		reserved, live := newTrace(shape.write, 0).replay(t, s, new(fakeResource), true)
		assert.Less(t, float64(reserved)/float64(live), 1.6, shape.name)
		mean += float64(reserved) / float64(live) / float64(len(traceShapes))
	}
	assert.Less(t, mean, 1.3)
}

// BenchmarkTracePeak reports peak reserved memory as a ratio to PyTorch's on the
// same traces: the mean and the worst of four seeds.
func BenchmarkTracePeak(b *testing.B) {
	const seeds = 4
	dev := cudatest.GPU(b)
	var input bytes.Buffer
	for _, shape := range traceShapes {
		for seed := range seeds {
			for _, step := range newTrace(shape.write, seed).steps {
				fmt.Fprintf(&input, "%d:%d ", step.block, step.size)
			}
			fmt.Fprintln(&input)
		}
	}
	if exec.Command("python3", "-c", "import importlib.util as u; assert u.find_spec('torch')").Run() != nil {
		b.Skip("no PyTorch")
	}
	python := exec.Command("python3", "../scripts/peers/trace.py")
	python.Stdin = &input
	peaks := strings.Fields(string(testutil.Must(python.Output())(b)))
	require.Len(b, peaks, seeds*len(traceShapes))

	s, supplier := gputest.Stream(b, dev), testutil.Must(alloc.NewSupplier(dev, alloc.DeviceMemory))(b)
	for i, shape := range traceShapes {
		for _, mode := range []struct {
			name     string
			upstream alloc.Resource
			busy     bool
		}{{"idle", supplier, false}, {"busy", supplier, true}, {"noArena", testutil.Must(alloc.NewMeter(supplier))(b), false}} {
			b.Run(shape.name+"/"+mode.name, func(b *testing.B) {
				var overPyTorch, overLive [seeds]float64
				for b.Loop() {
					for seed := range seeds {
						reserved, live := newTrace(shape.write, seed).replay(b, s, mode.upstream, mode.busy)
						overPyTorch[seed] = float64(reserved) / testutil.Must(strconv.ParseFloat(peaks[i*seeds+seed], 64))(b)
						overLive[seed] = float64(reserved) / float64(live)
					}
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(meanOf(overPyTorch[:]), "mean/PyTorch")
				b.ReportMetric(slices.Max(overPyTorch[:]), "worst/PyTorch")
				b.ReportMetric(meanOf(overLive[:]), "mean/live")
			})
		}
	}
}

func meanOf(values []float64) (mean float64) {
	for _, v := range values {
		mean += v / float64(len(values))
	}
	return mean
}
