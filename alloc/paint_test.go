package alloc_test

import (
	_ "embed"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
)

//go:embed testdata/paint.ptx
var paintPTX []byte

// withPaint adds Go functions for the kernels of paintPTX to a simulator's options.
// The tests paint too much memory for the interpreter under the race detector.
func withPaint(options ...cudatest.Option) []cudatest.Option {
	return append(options,
		cudatest.Kernel("paint", func(_ cudatest.Grid, x []uint32, value, n uint32) {
			x[0] = value
			for done := uint32(1); done < n; {
				done += uint32(copy(x[done:n], x[:done]))
			}
		}),
		cudatest.Kernel("verify", func(_ cudatest.Grid, x []uint32, value, n uint32, wrong []uint32) {
			for _, seen := range x[:n] {
				if seen != value {
					wrong[0]++
				}
			}
		}))
}

// painter fills and checks buffers on one stream without waiting.
type painter struct {
	s                   *driver.Stream
	painting, verifying *driver.Kernel
	wrong               alloc.Buffer[uint32]
}

// newPainters returns n painters, each with a stream of its own.
func newPainters(t testing.TB, dev *driver.Device, n int) []painter {
	t.Helper()
	mod, err := dev.LoadModule(paintPTX)
	require.NoError(t, err)
	painters := make([]painter, n)
	for i := range painters {
		p := &painters[i]
		p.s, err = dev.NewStream()
		require.NoError(t, err)
		p.painting, err = mod.Kernel("paint")
		require.NoError(t, err)
		p.verifying, err = mod.Kernel("verify")
		require.NoError(t, err)
		p.wrong, err = alloc.Make[uint32](p.s, 1)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, p.wrong.Close()) })
		// The driver loads a kernel at its first launch, and waits for the GPU to do so.
		require.NoError(t, p.paint(p.wrong, 0))
		require.NoError(t, p.verify(p.wrong, 0))
		require.NoError(t, p.s.Wait(t.Context()))
	}
	return painters
}

func (p painter) paint(b alloc.Buffer[uint32], value uint32) error {
	return p.s.Launch(p.painting, driver.Cover(b.Len(), 256), b, value, uint32(b.Len()))
}

func (p painter) verify(b alloc.Buffer[uint32], value uint32) error {
	return p.s.Launch(p.verifying, driver.Cover(b.Len(), 256), b, value, uint32(b.Len()), p.wrong)
}

// mistakes waits for the stream, and returns how many words verify has found wrong.
func (p painter) mistakes(t testing.TB) int {
	t.Helper()
	var wrong [1]uint32
	require.NoError(t, async.Download(t.Context(), p.s, wrong[:], p.wrong))
	return int(wrong[0])
}
