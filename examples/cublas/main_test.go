package main

import (
	"errors"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

func TestBLASOnTheSimulator(t *testing.T) { testProducts(t, cudatest.Simulated(t), withBLAS) }

func TestBothOnAGPU(t *testing.T) {
	dev := cudatest.GPU(t)
	h, err := newHandle(dev)
	if errors.Is(err, driver.ErrUnavailable) && os.Getenv("PURECUDA_REQUIRE_GPU") != "1" {
		t.Skip(err)
	}
	require.NoError(t, err)
	defer h.Close()
	testProducts(t, dev, withBLAS)
	testProducts(t, dev, h.gemm)
}

func testProducts(t *testing.T, dev *driver.Device, queue gemm) {
	for _, size := range [][3]int{{2, 1, 1}, {37, 53, 29}, {64, 128, 96}} {
		a, b := randomMatrix(size[0], size[1]), randomMatrix(size[1], size[2])
		for _, asGraph := range []bool{true, false} {
			c, err := multiply(t.Context(), dev, queue, a, b, asGraph)
			require.NoError(t, err)
			assert.NoError(t, check(c, a, b), size)
		}
	}
}

func TestCheckSeesAWrongElement(t *testing.T) {
	of := func(rows, cols int, values ...float32) matrix {
		m := newMatrix(rows, cols)
		for i, v := range values {
			m.data[i] = alloc.ToFloat16(v)
		}
		return m
	}
	a, b := of(2, 2, 1, 2, 3, 4), of(2, 1, 5, 6)
	assert.NoError(t, check(of(2, 1, 17, 39), a, b))
	assert.ErrorContains(t, check(of(2, 1, 17, 39.25), a, b), "(1, 0)")
	assert.ErrorContains(t, check(of(2, 1, float32(math.NaN()), 39), a, b), "(0, 0)")
}
