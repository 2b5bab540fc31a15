package main

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

// squareInGo is the kernel, for the simulated device.
var squareInGo = cudatest.Kernel("square", func(g cudatest.Grid, out, in []float32, n int64) {
	for i := range min(n, g.Size()) {
		out[i] = in[i] * in[i]
	}
})

func simulate() (*driver.Device, error) {
	sim, err := cudatest.New(squareInGo)
	if err != nil {
		return nil, err
	}
	return sim.Open(0)
}
