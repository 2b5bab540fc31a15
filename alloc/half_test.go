package alloc_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/alloc"
)

type half interface {
	~uint16
	Float32() float32
}

// checkRounding tries every value, and the floats on, just below and just above
// each point halfway to the next.
func checkRounding[H half](t *testing.T, to func(float32) H, infinity H) {
	t.Helper()
	for h := range infinity {
		low, high := float64(h.Float32()), float64((h + 1).Float32())
		if h+1 == infinity {
			high = 2*low - float64((h - 1).Float32())
		}
		middle := float32((low + high) / 2)
		for f, want := range map[float32]H{
			float32(low): h, math.Nextafter32(middle, 0): h, middle: h + h&1, math.Nextafter32(middle, math.MaxFloat32): h + 1,
		} {
			if to(f) != want || to(-f) != want|0x8000 {
				t.Fatalf("±%g became %#x and %#x, not %#x", f, uint16(to(f)), uint16(to(-f)), uint16(want))
			}
		}
	}
	assert.Equal(t, infinity, to(math.MaxFloat32))
	assert.Equal(t, infinity|0x8000, to(float32(math.Inf(-1))))
	assert.True(t, math.IsInf(float64(infinity.Float32()), 1))
	for _, nan := range []uint32{0x7f800001, 0x7fc00000, 0xffffffff} {
		assert.True(t, math.IsNaN(float64(to(math.Float32frombits(nan)).Float32())), "%#x", nan)
	}
}

func TestFloat16(t *testing.T) {
	for bits, want := range map[alloc.Float16]float32{0x3c00: 1, 0xc100: -2.5, 0x7bff: 65504, 0x0400: 0x1p-14, 0x0001: 0x1p-24} {
		assert.Equal(t, want, bits.Float32())
	}
	checkRounding(t, alloc.ToFloat16, 0x7c00)
	assert.Equal(t, "-2.5", alloc.ToFloat16(-2.5).String())
}

func TestBFloat16(t *testing.T) {
	for bits, want := range map[alloc.BFloat16]float32{0x3f80: 1, 0xc020: -2.5, 0x0001: 0x1p-133} {
		assert.Equal(t, want, bits.Float32())
	}
	checkRounding(t, alloc.ToBFloat16, 0x7f80)
	assert.Equal(t, "-2.5", alloc.ToBFloat16(-2.5).String())
}
