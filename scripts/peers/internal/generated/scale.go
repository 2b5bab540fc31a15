// Package generated has the kernel whose launcher scripts/peers/cgo times.
package generated

import "github.com/purecuda/purecuda/kernel"

//go:generate go tool cudagen

// Scale multiplies each element of x by a.
//
//cuda:kernel
func Scale(t kernel.Thread, x []float32, a float32) {
	if i := t.Index(); i < len(x) {
		x[i] *= a
	}
}
