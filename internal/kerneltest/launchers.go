package kerneltest

import "github.com/purecuda/purecuda/kernel"

// gather panics in each thread whose index is out of range, between two barriers.
//
//cuda:kernel
func gather(t kernel.Thread, out, in []int32, indices []int) {
	t.Sync()
	v := in[indices[t.Index()]] // gather's load
	t.Sync()
	out[t.Index()] = v + int32(kernel.BlockSum(t, 1))<<16
}

//cuda:kernel
func poke(t kernel.Thread, out []int32, i int) {
	if t.Index() == 0 {
		out[i]++ // poke's store
	}
}

//cuda:kernel
func misbehave(_ kernel.Thread, x []float32, how, n int) {
	switch how {
	case 0:
		panic("out of {luck}") // misbehave 0
	case 1:
		x[0] = float32(how / n) // misbehave 1
	case 2:
		x[0] = kernel.Load4(x, n)[0] // misbehave 2
	case 3:
		_ = x[n:] // misbehave 3
	}
}

type matrix[T any] struct {
	data       []T
	rows, cols int
}

type count int

type layer struct {
	weights matrix[float32]
	biases  [2][]float32
	calls   *int64
	options struct {
		negate bool
		_      struct{}
		gain   float64
	}
}

// apply has parameters of every form, and names that its launchers also use.
//
//cuda:kernel
func apply(t kernel.Thread, s []float32, config layer, _ struct{}, apply int8, call count, launch uint16, _ float32) {
	kernel.AtomicAdd(config.calls, 1)
	row, w := t.Index(), config.weights
	if row >= w.rows {
		return
	}
	sum := config.biases[0][row] + config.biases[1][row] + float32(apply) + float32(call) + float32(launch)
	for _, v := range w.data[row*w.cols:][:w.cols] {
		sum += v
	}
	if config.options.negate {
		sum = -sum
	}
	s[row] = sum * float32(config.options.gain)
}

// Wide shows that an int keeps its 64 bits whichever entry point the launcher picks.
//
//cuda:kernel
func Wide(t kernel.Thread, out []int, n int) {
	out[t.Index()] = n*n + t.Index()
}
