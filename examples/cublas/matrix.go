package main

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/purecuda/purecuda/alloc"
)

// A matrix is stored row after row.
type matrix struct {
	rows, cols int
	data       []alloc.Float16
}

func newMatrix(rows, cols int) matrix {
	return matrix{rows, cols, make([]alloc.Float16, rows*cols)}
}

func randomMatrix(rows, cols int) matrix {
	random := rand.New(rand.NewPCG(uint64(rows), uint64(cols)))
	m := newMatrix(rows, cols)
	for i := range m.data {
		m.data[i] = alloc.ToFloat16(2*random.Float32() - 1)
	}
	return m
}

func (m matrix) at(row, col int) float64 { return float64(m.data[row*m.cols+col].Float32()) }

// check reports the first element of c that is not that of a·b. cuBLAS may round
// partial sums to half precision, so the tolerance follows the terms' magnitudes.
func check(c, a, b matrix) error {
	for row := range c.rows {
		for col := range c.cols {
			var want, magnitude float64
			for i := range a.cols {
				term := a.at(row, i) * b.at(i, col)
				want += term
				magnitude += math.Abs(term)
			}
			if got := c.at(row, col); !(math.Abs(got-want) <= magnitude/1024+0x1p-24) {
				return fmt.Errorf("element (%d, %d) is %v, not %v", row, col, got, want)
			}
		}
	}
	return nil
}
