package blas_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/blas"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/loader"
)

// device returns a GPU if there is one with cuBLAS, and otherwise a simulated device.
func device(t testing.TB) *driver.Device {
	t.Helper()
	if _, err := loader.CUBLASLt.Load(); errors.Is(err, driver.ErrUnavailable) && os.Getenv("PURECUDA_REQUIRE_GPU") != "1" {
		dev, _ := gputest.Simulated(t)
		return dev
	}
	return gputest.Device(t)
}

func stream(t testing.TB) *driver.Stream { return gputest.Stream(t, device(t)) }

// epsilon is the distance from 1 to the next T.
func epsilon[T blas.Element]() float64 {
	if !gputest.IsFloat[T]() {
		return 0
	}
	e := 1.0
	for gputest.ToFloat(gputest.FromFloat[T](1+e/2)) != 1 {
		e /= 2
	}
	return e
}

// random returns n numbers from -1 to 1, or from all of int8 if T is an integer.
func random[T blas.Element](r *rand.Rand, n int) []T {
	data, integer := make([]T, n), !gputest.IsFloat[T]()
	for i := range data {
		if integer {
			data[i] = T(int8(r.Uint32()))
		} else {
			data[i] = gputest.FromFloat[T](2*r.Float64() - 1)
		}
	}
	return data
}

// A layout places an operand in its buffer, among elements that are not its own.
type layout struct {
	transposed       bool
	offset, pad, gap int  // elements before the first row, after each row, and after each matrix
	repeated         bool // every matrix of the batch is the same one
}

// An operand is a batch on the GPU, and a copy of its whole buffer.
type operand[T blas.Element] struct {
	blas.Batch[T]
	layout
	buf                 alloc.Buffer[T]
	data                []T
	stride, batchStride int
}

func newOperand[T blas.Element](t testing.TB, s *driver.Stream, r *rand.Rand, l layout, count, rows, cols int) *operand[T] {
	if l.transposed {
		rows, cols = cols, rows
	}
	o := &operand[T]{layout: l, stride: cols + l.pad}
	if !l.repeated {
		o.batchStride = rows*o.stride + o.gap
	}
	o.data = random[T](r, o.offset+count*(rows*o.stride+o.gap))
	o.buf = gputest.Upload(t, s, o.data)
	o.Batch = blas.StridedMatrixOf(o.buf.Slice(o.offset, o.buf.Len()), rows, cols, o.stride).Batch(count, o.batchStride)
	if l.transposed {
		o.Batch = o.T()
	}
	require.NoError(t, o.Err())
	return o
}

func (o *operand[T]) index(matrix, i, j int) int {
	if o.transposed {
		i, j = j, i
	}
	return o.offset + matrix*o.batchStride + i*o.stride + j
}

func (o *operand[T]) at(matrix, i, j int) float64 {
	return gputest.ToFloat(o.data[o.index(matrix, i, j)])
}

// A problem is one call of Mul or MulBatch.
type problem struct {
	m, n, k, count int
	a, b, c        layout
	alpha, beta    float64
	bias           bool
	activation     string
}

// solve multiplies random matrices, and compares the whole of c's buffer with sums in float64.
func solve[Out blas.Output, In blas.Input](t testing.TB, s *driver.Stream, p problem) error {
	r := rand.New(rand.NewPCG(1, uint64(p.m*p.n+p.k)))
	a := newOperand[In](t, s, r, p.a, p.count, p.m, p.k)
	b := newOperand[In](t, s, r, p.b, p.count, p.k, p.n)
	c := newOperand[Out](t, s, r, p.c, p.count, p.m, p.n)
	bias := make([]Out, p.n)
	options := []blas.Option{blas.Scale(p.alpha), blas.Accumulate(p.beta), activations[p.activation].option}
	if p.bias {
		bias = random[Out](r, p.n)
		onGPU := gputest.Upload(t, s, append(make([]Out, p.c.offset), bias...))
		options = append(options, blas.Bias(onGPU.Slice(p.c.offset, onGPU.Len())))
	}

	var err error
	if p.count == 1 {
		err = blas.Mul(s, c.At(0), a.At(0), b.At(0), options...)
	} else {
		err = blas.MulBatch(s, c.Batch, a.Batch, b.Batch, options...)
	}
	if err != nil {
		return err
	}

	got := gputest.Download(t, s, c.buf)
	precision := epsilon[Out]()
	summing := min(precision, epsilon[float32]())
	for matrix := range p.count {
		for i := range p.m {
			for j := range p.n {
				var sum, size float64
				for k := range p.k {
					term := p.alpha * a.at(matrix, i, k) * b.at(matrix, k, j)
					sum, size = sum+term, size+math.Abs(term)
				}
				// Some kernels round each of these three to the result's type before they add them.
				rounded := math.Abs(sum) + math.Abs(p.beta*c.at(matrix, i, j)) + math.Abs(gputest.ToFloat(bias[j]))
				sum += p.beta*c.at(matrix, i, j) + gputest.ToFloat(bias[j])
				want, at := activations[p.activation].f(sum), c.index(matrix, i, j)
				tolerance := precision*(rounded+0.01) + 16*summing*(size+2) + activations[p.activation].slack
				if !(math.Abs(gputest.ToFloat(got[at])-want) <= tolerance) {
					return fmt.Errorf("element (%d, %d) of matrix %d is %v, not %v", i, j, matrix, got[at], want)
				}
				got[at] = c.data[at]
			}
		}
	}
	for i := range got {
		if got[i] != c.data[i] {
			return fmt.Errorf("element %d of the buffer is outside c, and was changed", i)
		}
	}
	return nil
}

var activations = map[string]struct {
	option blas.Option
	f      func(float64) float64
	slack  float64
}{
	"":     {blas.Option{}, func(x float64) float64 { return x }, 0},
	"ReLU": {blas.ReLU(), func(x float64) float64 { return max(x, 0) }, 0},
	// The exact function, from which the approximation by tanh differs by up to 0.0005.
	"GELU": {blas.GELU(), func(x float64) float64 { return x / 2 * (1 + math.Erf(x/math.Sqrt2)) }, 0.002},
}

// solvers has every pair of types that can be multiplied.
var solvers = map[string]func(testing.TB, *driver.Stream, problem) error{
	"float64":             solve[float64, float64],
	"float32":             solve[float32, float32],
	"Float16":             solve[alloc.Float16, alloc.Float16],
	"BFloat16":            solve[alloc.BFloat16, alloc.BFloat16],
	"Float16 to float32":  solve[float32, alloc.Float16],
	"BFloat16 to float32": solve[float32, alloc.BFloat16],
	"int8":                solve[int32, int8],
}
