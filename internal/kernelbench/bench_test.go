package kernelbench

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
	"github.com/purecuda/purecuda/kernel"
)

// BenchmarkAgainstNVCC times each kernel and its baseline in turns, after checking
// that they agree. Run it with -benchtime 5x or so.
func BenchmarkAgainstNVCC(b *testing.B) {
	dev := cudatest.GPU(b)
	s := gputest.Stream(b, dev)
	baseline := testutil.Must(dev.LoadModule(compileBaseline(b)))(b)

	var ratios []float64
	for _, p := range problems {
		b.Run(p.name, func(b *testing.B) {
			inGo, inC := p.make(true).prepare(b, s, testutil.Must(baseline.Kernel(p.name))(b))
			timeGo, timeC := timer(b, s, inGo), timer(b, s, inC)
			ours, theirs := inTurns(b, timeGo, timeC)
			b.ReportMetric(ours.Seconds()*1e6, "go-µs")
			b.ReportMetric(theirs.Seconds()*1e6, "nvcc-µs")
			b.ReportMetric(float64(ours)/float64(theirs), "×nvcc")
			ratios = append(ratios, float64(ours)/float64(theirs))
		})
	}
	b.Run("all", func(b *testing.B) {
		if len(ratios) < len(problems) {
			b.Skip("not every kernel was timed")
		}
		mean := 1.0
		for _, r := range ratios {
			mean *= math.Pow(r, 1/float64(len(ratios)))
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(mean, "geomean-×nvcc")
		b.ReportMetric(slices.Max(ratios), "worst-×nvcc")
	})
}

// inTurns returns the median times of two functions.
func inTurns(b *testing.B, first, second func() time.Duration) (time.Duration, time.Duration) {
	first()
	second()
	var firsts, seconds []time.Duration
	for b.Loop() {
		firsts, seconds = append(firsts, first()), append(seconds, second())
	}
	b.ReportMetric(0, "ns/op")
	slices.Sort(firsts)
	slices.Sort(seconds)
	return firsts[len(firsts)/2], seconds[len(seconds)/2]
}

func compileBaseline(b *testing.B) []byte {
	cubin := os.Getenv("PURECUDA_BASELINE_CUBIN")
	if cubin == "" {
		nvcc, err := exec.LookPath("nvcc")
		if err != nil {
			b.Skip(err)
		}
		cubin = filepath.Join(b.TempDir(), "baseline.cubin")
		out, err := exec.Command(nvcc, "-O3", "-arch=native", "-cubin", "-o", cubin, "testdata/baseline.cu").CombinedOutput()
		require.NoError(b, err, "%s", out)
	}
	return testutil.Must(os.ReadFile(cubin))(b)
}

func (p *problem[In, Out]) prepare(b *testing.B, s *driver.Stream, baseline *driver.Kernel) (inGo, inC func(*driver.Stream) error) {
	x, y := gputest.Upload(b, s, p.a), gputest.Upload(b, s, p.b)
	out, expected := gputest.Make[Out](b, s, p.outLen), gputest.Make[Out](b, s, p.outLen)
	require.NoError(b, p.launch(s, p.config, out, x, y))
	require.NoError(b, s.Launch(baseline, p.config, append([]any{expected, x, y}, p.sizes...)...))
	p.compare(b, "against nvcc", gputest.Download(b, s, expected), gputest.Download(b, s, out))

	// Both are timed on the same memory.
	inGo = func(s *driver.Stream) error { return p.launch(s, p.config, out, x, y) }
	inC = func(s *driver.Stream) error {
		return s.Launch(baseline, p.config, append([]any{out, x, y}, p.sizes...)...)
	}
	return inGo, inC
}

// timer returns a function that times one launch, as the mean of a graph of several.
func timer(b *testing.B, s *driver.Stream, launch func(*driver.Stream) error) func() time.Duration {
	const launches = 10
	dev := s.Device()
	graph := testutil.Must(dev.Capture(func(s *driver.Stream) (err error) {
		for i := 0; i < launches && err == nil; i++ {
			err = launch(s)
		}
		return err
	}))(b)
	b.Cleanup(func() { require.NoError(b, graph.Close()) })
	start, end := testutil.Must(dev.NewEvent(driver.Timing()))(b), testutil.Must(dev.NewEvent(driver.Timing()))(b)
	return func() time.Duration {
		require.NoError(b, s.Record(start))
		require.NoError(b, s.LaunchGraph(graph))
		require.NoError(b, s.Record(end))
		require.NoError(b, s.Wait(b.Context()))
		return testutil.Must(end.Since(start))(b) / launches
	}
}

// BenchmarkOnCPU reports the speed of kernels without barriers, as a share of that
// of a loop split by hand among the cores.
func BenchmarkOnCPU(b *testing.B) {
	compare := func(name string, run func() error, n int, loop func(from, to int)) {
		b.Run(name, func(b *testing.B) {
			ours, theirs := inTurns(b, timed(func() { require.NoError(b, run()) }), timed(func() { parallel(n, loop) }))
			b.ReportMetric(float64(theirs)/float64(ours), "of-a-loop")
		})
	}
	const w, h, limit = 4096, 4096, 32
	out, x, y, steps := make([]float32, w*h), random[float32](1, w*h, 1), random[float32](2, w*h, 1), make([]int32, w*h)

	for name, n := range map[string]int{"saxpy": w * h, "saxpyInCache": 1 << 20} {
		out := out[:n]
		compare(name, func() error { return runSaxpy(driver.Cover(n, 256), out, x, y, 3) }, n, func(from, to int) {
			for i := from; i < to; i++ {
				out[i] = 3*x[i] + y[i]
			}
		})
	}
	compare("saxpyWithRange", func() error {
		return kernel.Run("saxpy", driver.Cover(w*h, 256), func(b *kernel.Batch) {
			for t := range b.Threads() {
				saxpyWithRange(t, out, x, y, 3)
			}
		})
	}, w*h, func(from, to int) {
		for i := from; i < to; i++ {
			out[i] = 3*x[i] + y[i]
		}
	})
	compare("stencil", func() error { return runStencil(tiles(w, h, 256, 1, driver.Dim{X: 256}), out, x, w, h) }, h-2, func(from, to int) {
		for row := from + 1; row <= to; row++ {
			for i := row*w + 1; i < (row+1)*w-1; i++ {
				out[i] = 0.2 * (x[i] + x[i-1] + x[i+1] + x[i-w] + x[i+w])
			}
		}
	})
	compare("mandelbrot", func() error { return runMandelbrot(tiles(w, h, 16, 16, driver.Dim{X: 16, Y: 16}), steps, w, h, limit) }, w*h, func(from, to int) {
		for i := from; i < to; i++ {
			cx, cy := 3*float32(i%w)/w-2, 2*float32(i/w)/h-1
			var x, y float32
			for steps[i] = 0; steps[i] < limit && x*x+y*y <= 4; steps[i]++ {
				x, y = x*x-y*y+cx, 2*x*y+cy
			}
		}
	})
}

// saxpyWithRange is the worst case: it does little, and yet Go finds it too large to inline.
func saxpyWithRange(t kernel.Thread, out, x, y []float32, a float32) {
	for i := range t.Range(len(out)) {
		out[i] = a*x[i] + y[i]
	}
}

func timed(f func()) func() time.Duration {
	return func() time.Duration {
		start := time.Now()
		f()
		return time.Since(start)
	}
}

func parallel(n int, loop func(from, to int)) {
	var wg sync.WaitGroup
	share := n/runtime.GOMAXPROCS(0) + 1
	for from := 0; from < n; from += share {
		wg.Go(func() { loop(from, min(from+share, n)) })
	}
	wg.Wait()
}
