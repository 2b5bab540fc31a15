// Package shapes is called by a kernel in another package.
package shapes

// Row is some numbers.
type Row struct{ Values []float32 }

// At returns a pointer to one.
func (r Row) At(i int) *float32 {
	return &r.Values[i]
}
