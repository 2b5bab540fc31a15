package main

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

// simulate opens a simulated device, which runs a Go function for each kernel.
func simulate() (*driver.Device, error) {
	sim, err := cudatest.New(cudatest.Kernel("scale", func(g cudatest.Grid, x []float32, a float32, n int64) {
		for i := range min(n, g.Size()) {
			x[i] *= a
		}
	}))
	if err != nil {
		return nil, err
	}
	return sim.Open(0)
}
