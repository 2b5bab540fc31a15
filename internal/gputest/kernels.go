package gputest

import (
	_ "embed"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
)

// PTX holds the [Kernels], and a uint32 global named counter.
//
//go:embed kernels.ptx
var PTX []byte

// ClusterPTX needs sm_90. Its cluster_size(out *uint32) stores the blocks in a cluster.
//
//go:embed cluster.ptx
var ClusterPTX []byte

// Kernels are those of [PTX].
type Kernels struct {
	Module *driver.Module

	Empty *driver.Kernel // ()
	Scale *driver.Kernel // (x *float32, a float32, n int64) multiplies x by a
	Spin  *driver.Kernel // (ns int64) takes that long
	Count *driver.Kernel // (by uint32) adds to counter, in each thread
	Store *driver.Kernel // (small uint8, job Job)
	Shape *driver.Kernel // (out *[7]uint32) stores the grid, block and dynamic shared memory
}

// Job has Store write small+Offset as a uint32 at To, and Wide 8 bytes further.
type Job struct {
	Offset uint32
	_      uint32
	To     cu.DevicePtr
	Wide   uint64
}

// Load loads the kernels, which the device unloads.
func Load(t testing.TB, dev *driver.Device) Kernels {
	t.Helper()
	mod, err := dev.LoadModule(PTX)
	require.NoError(t, err)
	find := func(name string) *driver.Kernel {
		k, err := mod.Kernel(name)
		require.NoError(t, err)
		return k
	}
	return Kernels{mod, find("empty"), find("scale"), find("spin"), find("count"), find("store"), find("shape")}
}
