package ffi_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/ffi"
)

func bind[F any](t *testing.T, name string) F {
	var f F
	require.NoError(t, ffi.Bind(&f, symbol(t, name)))
	return f
}

func TestBindStructResult(t *testing.T) {
	type format struct{ X, Y, Z, W, F int32 }
	assert.Equal(t, format{1, 2, 3, 4, -5}, bind[func(x, y, z, w, f int32) format](t, "make_format")(1, 2, 3, 4, -5))
}

func TestBindFloats(t *testing.T) {
	var out [3]float32
	f := bind[func(out *[3]float32, a float32, b uintptr, c, d float32) int32](t, "by_float")
	assert.EqualValues(t, 9, f(&out, 1.5, 9, -2.25, 1e-9))
	assert.Equal(t, [3]float32{1.5, -2.25, 1e-9}, out)
}

type dim3 struct{ X, Y, Z uint32 }

// oneTo returns 1, 2 and so on up to n.
func oneTo(n int) []float64 {
	numbers := make([]float64, n)
	for i := range numbers {
		numbers[i] = float64(i + 1)
	}
	return numbers
}

func TestBindLargeStruct(t *testing.T) {
	out, id := make([]float64, 5), [128]byte{0: 2, 64: 3, 127: 4}
	assert.EqualValues(t, 3, bind[func([]float64, int32, [128]byte, int32) int32](t, "by_id")(out, 1, id, 5))
	assert.Equal(t, oneTo(5), out)
}

func TestBindIntegerStructs(t *testing.T) {
	out := make([]float64, 14)
	bind[func([]float64, [3]byte, dim3, int32, dim3, dim3, int32)](t, "by_dims")(
		out, [3]byte{1, 2, 3}, dim3{4, 5, 6}, 7, dim3{8, 9, 10}, dim3{11, 12, 13}, 14)
	assert.Equal(t, oneTo(14), out)
}

func TestBindFloatStructs(t *testing.T) {
	type blend struct {
		i int32
		f float32
		d float64
	}
	type double4 struct{ low, high complex128 }
	out := make([]float64, 13)
	f := bind[func([]float64, complex64, blend, double4, [3]float32, float32) float32](t, "by_float_structs")
	assert.EqualValues(t, -13, f(out, 1+2i, blend{3, 4, 5}, double4{6 + 7i, 8 + 9i}, [3]float32{10, 11, 12}, 13))
	assert.Equal(t, oneTo(13), out)
}

func TestBindStructsInAndOut(t *testing.T) {
	type format struct{ X, Y, Z, W, F int32 }
	f := bind[func(a, b, c dim3, text string, negate bool, list []int32) format](t, "struct_in_and_out")
	assert.Equal(t, format{1, 2, 3, 4, -5}, f(dim3{X: 1}, dim3{Y: 2}, dim3{Z: 3}, "four", true, []int32{0, 5}))
}

func TestBindRefusals(t *testing.T) {
	fn := symbol(t, "identity")
	for want, fptr := range map[string]any{
		"cannot hold a string":  new(func(struct{ s string })),
		"has 0 bytes":           new(func(struct{})),
		"has 1000 bytes":        new(func(*int, [1000]byte)),
		"parameter 2: a chan":   new(func(dim3, chan int)),
		"variadic":              new(func(dim3, ...any)),
		"too much of the stack": new(func(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z, aa, ab, ac, ad, ae, af, ag dim3)),
		"zero or one values":    new(func(dim3) (int32, error)),
		"unsupported kind chan": new(func(chan int)),
	} {
		assert.ErrorContains(t, ffi.Bind(fptr, fn), want)
	}
}
