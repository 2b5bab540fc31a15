package torture

import "github.com/purecuda/purecuda/kernel"

//go:generate go tool cudagen

// twice doubles the first n elements of x. It is here because a kernel cannot be in a test file.
//
//cuda:kernel
func twice(t kernel.Thread, x []float32, n int) {
	for i := range t.Range(n) {
		x[i] *= 2
	}
}
