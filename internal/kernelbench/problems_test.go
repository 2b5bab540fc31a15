package kernelbench

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/plain"
)

type element interface {
	byte | int32 | uint32 | float32
}

// problem is a kernel with its data. The output starts as zeros.
type problem[In, Out element] struct {
	config driver.LaunchConfig
	a, b   []In
	outLen int
	sizes  []any // the last arguments of the kernel in C

	launch    func(s *driver.Stream, c driver.LaunchConfig, out alloc.Buffer[Out], a, b alloc.Buffer[In]) error
	run       func(c driver.LaunchConfig, out []Out, a, b []In) error
	reference func(out []Out, a, b []In) // a plain loop

	tolerance float64 // of each element, relative to the largest
	outliers  float64 // the share of elements that may be further off
}

type (
	floats = alloc.Buffer[float32]
	config = driver.LaunchConfig
	stream = *driver.Stream
)

// problems has each kernel's problem: large for the benchmark, or small for tests.
var problems = []struct {
	name string
	make func(large bool) runnable
}{
	{"saxpy", saxpyProblem}, {"reduction", reductionProblem}, {"scan", scanProblem}, {"histogram", histogramProblem},
	{"stencil", stencilProblem}, {"softmax", softmaxProblem}, {"rmsNorm", rmsNormProblem}, {"transpose", transposeProblem},
	{"tiledProduct", tiledProblem}, {"blockedProduct", blockedProblem}, {"nBody", nBodyProblem}, {"mandelbrot", mandelbrotProblem},
}

func size(large bool, ifLarge, ifSmall int) int {
	if large {
		return ifLarge
	}
	return ifSmall
}

// random returns numbers from 0 up to limit.
func random[T element](seed uint64, n int, limit float32) []T {
	source := rand.NewPCG(seed, 0)
	x := make([]T, n)
	for i := range x {
		x[i] = T(float32(source.Uint64()>>40) * 0x1p-24 * limit)
	}
	return x
}

func blocks(n int) config { return config{Grid: driver.Dim{X: n}, Block: driver.Dim{X: 256}} }

func tiles(width, height, tileWidth, tileHeight int, block driver.Dim) config {
	return config{Grid: driver.Dim{X: (width + tileWidth - 1) / tileWidth, Y: (height + tileHeight - 1) / tileHeight}, Block: block}
}

func saxpyProblem(large bool) runnable {
	n := size(large, 32<<20, 1000)
	return &problem[float32, float32]{
		config: driver.Cover(n, 256), a: random[float32](1, n, 1), b: random[float32](2, n, 1), outLen: n,
		sizes: []any{int32(n), float32(3)}, tolerance: 1e-6,
		launch: func(s stream, c config, out, x, y floats) error { return launchSaxpy(s, c, out, x, y, 3) },
		run:    func(c config, out, x, y []float32) error { return runSaxpy(c, out, x, y, 3) },
		reference: func(out, x, y []float32) {
			for i := range out {
				out[i] = 3*x[i] + y[i]
			}
		},
	}
}

func reductionProblem(large bool) runnable {
	n := size(large, 64<<20, 3000)
	return &problem[float32, float32]{
		config: blocks(size(large, 2048, 3)), a: random[float32](1, n, 1), outLen: 1, sizes: []any{int32(n)}, tolerance: 1e-5,
		launch:    func(s stream, c config, out, x, _ floats) error { return launchReduction(s, c, out, x) },
		run:       func(c config, out, x, _ []float32) error { return runReduction(c, &out[0], x) },
		reference: func(out, x, _ []float32) { out[0] = float32(sumOf(x, func(v float64) float64 { return v })) },
	}
}

func sumOf(x []float32, f func(float64) float64) (sum float64) {
	for _, v := range x {
		sum += f(float64(v))
	}
	return sum
}

func scanProblem(large bool) runnable {
	rows, cols := size(large, 8192, 2), size(large, 4096, 600)
	return &problem[int32, int32]{
		config: blocks(rows), a: random[int32](1, rows*cols, 1000), outLen: rows * cols, sizes: []any{int32(cols)},
		launch: func(s stream, c config, out, in, _ alloc.Buffer[int32]) error { return launchScan(s, c, out, in, cols) },
		run:    func(c config, out, in, _ []int32) error { return runScan(c, out, in, cols) },
		reference: func(out, in, _ []int32) {
			for i, v := range in {
				if out[i] = v; i%cols > 0 {
					out[i] += out[i-1]
				}
			}
		},
	}
}

func histogramProblem(large bool) runnable {
	n := size(large, 64<<20, 3000)
	return &problem[byte, uint32]{
		config: blocks(size(large, 2048, 3)), a: random[byte](1, n, 256), outLen: 256, sizes: []any{int32(n)},
		launch: func(s stream, c config, out alloc.Buffer[uint32], in, _ alloc.Buffer[byte]) error {
			return launchHistogram(s, c, out, in)
		},
		run: func(c config, out []uint32, in, _ []byte) error { return runHistogram(c, out, in) },
		reference: func(out []uint32, in, _ []byte) {
			for _, v := range in {
				out[v]++
			}
		},
	}
}

func stencilProblem(large bool) runnable {
	w, h := size(large, 8192, 50), size(large, 4096, 21)
	return &problem[float32, float32]{
		config: tiles(w, h, 32, 8, driver.Dim{X: 32, Y: 8}), a: random[float32](1, w*h, 1), outLen: w * h,
		sizes: []any{int32(w), int32(h)}, tolerance: 1e-6,
		launch: func(s stream, c config, out, in, _ floats) error { return launchStencil(s, c, out, in, w, h) },
		run:    func(c config, out, in, _ []float32) error { return runStencil(c, out, in, w, h) },
		reference: func(out, in, _ []float32) {
			for i := w; i < w*(h-1); i++ {
				if x := i % w; x > 0 && x < w-1 {
					out[i] = (in[i-w] + in[i-1] + in[i] + in[i+1] + in[i+w]) / 5
				}
			}
		},
	}
}

func softmaxProblem(large bool) runnable {
	rows, cols := size(large, 8192, 2), size(large, 4096, 600)
	return &problem[float32, float32]{
		config: blocks(rows), a: random[float32](1, rows*cols, 8), outLen: rows * cols, sizes: []any{int32(cols)}, tolerance: 1e-5,
		launch: func(s stream, c config, out, in, _ floats) error { return launchSoftmax(s, c, out, in, cols) },
		run:    func(c config, out, in, _ []float32) error { return runSoftmax(c, out, in, cols) },
		reference: func(out, in, _ []float32) {
			for r, row := range slices.Collect(slices.Chunk(in, cols)) {
				sum := sumOf(row, math.Exp)
				for i, v := range row {
					out[r*cols+i] = float32(math.Exp(float64(v)) / sum)
				}
			}
		},
	}
}

func rmsNormProblem(large bool) runnable {
	rows, cols := size(large, 8192, 2), size(large, 4096, 600)
	return &problem[float32, float32]{
		config: blocks(rows), a: random[float32](1, rows*cols, 1), b: random[float32](2, cols, 1), outLen: rows * cols,
		sizes: []any{int32(cols)}, tolerance: 1e-5, launch: launchRmsNorm, run: runRmsNorm,
		reference: func(out, in, weight []float32) {
			for r, row := range slices.Collect(slices.Chunk(in, cols)) {
				rms := math.Sqrt(sumOf(row, func(v float64) float64 { return v * v })/float64(cols) + 1e-6)
				for i, v := range row {
					out[r*cols+i] = v / float32(rms) * weight[i]
				}
			}
		},
	}
}

func transposeProblem(large bool) runnable {
	n := size(large, 6144, 64)
	return &problem[float32, float32]{
		config: tiles(n, n, 32, 32, driver.Dim{X: 256}), a: random[float32](1, n*n, 1), outLen: n * n, sizes: []any{int32(n)},
		launch: func(s stream, c config, out, in, _ floats) error { return launchTranspose(s, c, out, in, n) },
		run:    func(c config, out, in, _ []float32) error { return runTranspose(c, out, in, n) },
		reference: func(out, in, _ []float32) {
			for i, v := range in {
				out[i%n*n+i/n] = v
			}
		},
	}
}

func productProblem(n, tile int, launch func(stream, config, floats, floats, floats, int) error, run func(config, []float32, []float32, []float32, int) error) runnable {
	return &problem[float32, float32]{
		config: tiles(n, n, tile, tile, driver.Dim{X: 16, Y: 16}), a: random[float32](1, n*n, 1), b: random[float32](2, n*n, 1),
		outLen: n * n, sizes: []any{int32(n)}, tolerance: 1e-5,
		launch: func(s stream, c config, out, a, b floats) error { return launch(s, c, out, a, b, n) },
		run:    func(c config, out, a, b []float32) error { return run(c, out, a, b, n) },
		reference: func(out, a, b []float32) {
			for i := range out {
				for k := range n {
					out[i] += a[i/n*n+k] * b[k*n+i%n]
				}
			}
		},
	}
}

func tiledProblem(large bool) runnable {
	return productProblem(size(large, 2048, 32), 16, launchTiledProduct, runTiledProduct)
}

func blockedProblem(large bool) runnable {
	return productProblem(size(large, 2048, 128), 64, launchBlockedProduct, runBlockedProduct)
}

func nBodyProblem(large bool) runnable {
	n := size(large, 64<<10, 512)
	asBodies := func(x []float32) []body { return plain.Elements[body](plain.Bytes(x)) }
	return &problem[float32, float32]{
		config: blocks(n / 256), a: random[float32](1, 4*n, 1), outLen: 4 * n, sizes: []any{int32(n)}, tolerance: 1e-4,
		launch: func(s stream, c config, out, in, _ floats) error {
			accelerations, _ := alloc.View[body](out) // the launch reports a buffer that is no good
			bodies, _ := alloc.View[body](in)
			return launchNBody(s, c, accelerations, bodies)
		},
		run: func(c config, out, in, _ []float32) error { return runNBody(c, asBodies(out), asBodies(in)) },
		reference: func(out, in, _ []float32) {
			for i := 0; i < len(in); i += 4 {
				for other := range slices.Chunk(in, 4) {
					d := []float32{other[0] - in[i], other[1] - in[i+1], other[2] - in[i+2]}
					squared := 0.01 + sumOf(d, func(v float64) float64 { return v * v })
					for axis, v := range d {
						out[i+axis] += v * other[3] / float32(squared*math.Sqrt(squared))
					}
				}
			}
		},
	}
}

func mandelbrotProblem(large bool) runnable {
	w, h, limit := size(large, 4096, 60), size(large, 2048, 30), size(large, 512, 32)
	return &problem[int32, int32]{
		config: tiles(w, h, 16, 16, driver.Dim{X: 16, Y: 16}), outLen: w * h, sizes: []any{int32(w), int32(h), int32(limit)},
		outliers: 0.01, // on the set's edge, a rounding changes everything
		launch: func(s stream, c config, out, _, _ alloc.Buffer[int32]) error {
			return launchMandelbrot(s, c, out, w, h, limit)
		},
		run: func(c config, out, _, _ []int32) error { return runMandelbrot(c, out, w, h, limit) },
		reference: func(out, _, _ []int32) {
			for i := range out {
				c := complex(3*float64(i%w)/float64(w)-2, 2*float64(i/w)/float64(h)-1)
				for z := 0i; int(out[i]) < limit && real(z)*real(z)+imag(z)*imag(z) <= 4; z = z*z + c {
					out[i]++
				}
			}
		},
	}
}
