package kerneltest

import "github.com/purecuda/purecuda/kernel"

//cuda:kernel
func scaleOne(t kernel.Thread, x []float32, a float32) {
	if i := t.Index(); i < len(x) {
		x[i] *= a
	}
}

//cuda:kernel
func scaleRange(t kernel.Thread, x []float32, a float32) {
	for i := range t.Range(len(x)) {
		x[i] *= a
	}
}
