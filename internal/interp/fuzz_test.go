package interp_test

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
)

// FuzzKernel checks that whatever loads is refused, runs or faults, but never trips the interpreter itself.
func FuzzKernel(f *testing.F) {
	for _, kernels := range [][]correct{controlFlow, stateSpaces, barriers, warps, communication, asynchronousCopies} {
		for _, k := range kernels {
			f.Add(k.body)
		}
	}
	f.Fuzz(func(t *testing.T, body string) {
		dev := cudatest.Simulated(t, cudatest.KernelTimeout(20*time.Millisecond), cudatest.KernelOutput(io.Discard), cudatest.Memory(64<<20))
		defer cudatest.SimulatorOf(dev).Violations()
		module, err := dev.LoadModule([]byte(kernel(body)))
		if err != nil {
			return
		}
		if _, err := module.Kernel("k"); err != nil {
			return
		}
		err = newRig(t, dev, kernel(body)).run("k", with(with(shape(2, 40), inPairs), withShared), table(4096, identity), make([]uint32, 256))
		require.NotErrorIs(t, err, cu.ErrorUnknown)
	})
}
