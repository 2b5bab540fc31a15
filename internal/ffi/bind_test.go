package ffi_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/internal/ffi"
)

func bind[F any](t *testing.T, name string) F {
	var f F
	ffi.Bind(&f, symbol(t, name))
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
