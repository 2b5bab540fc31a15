package kernelbench

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

// runnable is a problem of any element types.
type runnable interface {
	test(t *testing.T, s *driver.Stream)
	prepare(b *testing.B, s *driver.Stream, baseline *driver.Kernel) (inGo, inC func(*driver.Stream) error)
}

func TestKernelsAgreeWithPlainLoops(t *testing.T) {
	s := gputest.Stream(t, cudatest.Device(t))
	for _, p := range problems {
		t.Run(p.name, func(t *testing.T) { p.make(false).test(t, s) })
	}
}

func (p *problem[In, Out]) test(t *testing.T, s *driver.Stream) {
	want, native := make([]Out, p.outLen), make([]Out, p.outLen)
	p.reference(want, p.a, p.b)
	require.NoError(t, p.run(p.config, native, p.a, p.b))
	p.compare(t, "on the CPU", want, native)

	out := gputest.Make[Out](t, s, p.outLen)
	require.NoError(t, p.launch(s, p.config, out, gputest.Upload(t, s, p.a), gputest.Upload(t, s, p.b)))
	p.compare(t, "on the device", want, gputest.Download(t, s, out))
}

func (p *problem[In, Out]) compare(t testing.TB, where string, want, got []Out) {
	t.Helper()
	largest := float64(slices.Max(want))
	require.Positive(t, largest, "the expected result is empty")
	wrong := 0
	for i := range want {
		if off := math.Abs(float64(got[i]) - float64(want[i])); off <= p.tolerance*largest {
			continue
		}
		if wrong++; float64(wrong) > p.outliers*float64(len(want)) {
			t.Fatalf("%s, element %d is %v, not %v", where, i, got[i], want[i])
		}
	}
}
