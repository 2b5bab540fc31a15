package gputest

import (
	"testing"
	"time"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

// Device is [cudatest.Device] with the twins of this package's kernels.
func Device(t testing.TB, options ...cudatest.Option) *driver.Device {
	t.Helper()
	return cudatest.Device(t, append(twins(), options...)...)
}

// Simulated is [cudatest.Simulated] with the twins of this package's kernels.
func Simulated(t testing.TB, options ...cudatest.Option) (*driver.Device, *cudatest.Simulator) {
	t.Helper()
	dev := cudatest.Simulated(t, append(twins(), options...)...)
	return dev, cudatest.SimulatorOf(dev)
}

func twins() []cudatest.Option {
	return []cudatest.Option{
		cudatest.Kernel("empty", func(cudatest.Grid) {}),
		cudatest.Kernel("scale", func(g cudatest.Grid, x []float32, a float32, n int64) {
			for i := range min(n, g.Size()) {
				x[i] *= a
			}
		}),
		cudatest.Kernel("spin", func(_ cudatest.Grid, d time.Duration) { time.Sleep(d) }),
		cudatest.Kernel("count", func(g cudatest.Grid, by uint32) {
			cudatest.Slice[uint32](g, g.Global("counter"))[0] += by * uint32(g.Size())
		}),
		cudatest.Kernel("store", func(g cudatest.Grid, small uint8, job Job) {
			cudatest.Slice[uint32](g, job.To)[0] = uint32(small) + job.Offset
			cudatest.Slice[uint64](g, job.To)[1] = job.Wide
		}),
		cudatest.Kernel("shape", func(g cudatest.Grid, out []uint32) {
			for i, v := range []int{g.Blocks.X, g.Blocks.Y, g.Blocks.Z, g.Threads.X, g.Threads.Y, g.Threads.Z, g.SharedMemory} {
				out[i] = uint32(v)
			}
		}),
		cudatest.Kernel("cluster_size", func(g cudatest.Grid, out []uint32) {
			out[0] = uint32(g.Cluster.X * g.Cluster.Y * g.Cluster.Z)
		}),
	}
}
