package ffi_test

import (
	"structs"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/internal/ffi"
)

func bind[F any](t *testing.T, name string) F {
	var f F
	ffi.Bind(&f, symbol(t, name))
	return f
}

// These are the shapes that CUDA passes by value, on each platform's calling convention.

func TestBindIPCHandle(t *testing.T) {
	type handle struct {
		_     structs.HostLayout
		Bytes [64]byte
	}
	var in, out handle
	for i := range in.Bytes {
		in.Bytes[i] = byte(255 - i)
	}
	assert.EqualValues(t, 3, bind[func(*handle, handle, uint32) int32](t, "by_handle")(&out, in, 3))
	assert.Equal(t, in, out)
}

func TestBindLocation(t *testing.T) {
	type location struct{ Type, ID int32 }
	var out location
	f := bind[func(a, b uintptr, l location, c uintptr, out *location) int32](t, "by_location")
	assert.EqualValues(t, 7, f(1, 2, location{-1, 5}, 4, &out))
	assert.Equal(t, location{-1, 5}, out)
}

func TestBindDim3(t *testing.T) {
	type dim3 struct{ X, Y, Z uint32 }
	var out [2]dim3
	f := bind[func(a uintptr, grid, block dim3, b, c uintptr, out *[2]dim3) int32](t, "by_dim3")
	assert.EqualValues(t, 7, f(1, dim3{1, 2, 3}, dim3{4, 5, 6}, 2, 4, &out))
	assert.Equal(t, [2]dim3{{1, 2, 3}, {4, 5, 6}}, out)
}

func TestBindExtent(t *testing.T) {
	type extent struct{ W, H, D uintptr }
	var out extent
	in := extent{arg(1), arg(2), arg(3)}
	assert.EqualValues(t, -1, bind[func(*extent, extent, int32) int32](t, "by_extent")(&out, in, -1))
	assert.Equal(t, in, out)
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
