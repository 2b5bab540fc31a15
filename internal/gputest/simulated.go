package gputest

import (
	"testing"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

// Device is [cudatest.Device] with a Go function for the kernel Scale.
func Device(t testing.TB, options ...cudatest.Option) *driver.Device {
	t.Helper()
	return cudatest.Device(t, append([]cudatest.Option{scaleInGo}, options...)...)
}

// Simulated is [cudatest.Simulated] with a Go function for the kernel Scale.
func Simulated(t testing.TB, options ...cudatest.Option) (*driver.Device, *cudatest.Simulator) {
	t.Helper()
	dev := cudatest.Simulated(t, append([]cudatest.Option{scaleInGo}, options...)...)
	return dev, cudatest.SimulatorOf(dev)
}

// scaleInGo stands in for a kernel that tests give millions of elements, which
// is too many for the interpreter under the race detector.
var scaleInGo = cudatest.Kernel("scale", func(g cudatest.Grid, x []float32, a float32, n int64) {
	for i := range min(n, g.Size()) {
		x[i] *= a
	}
})
