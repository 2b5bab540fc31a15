package kerneltest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestCaptureNamesAKernelAsItsSourceDoes(t *testing.T) {
	s := newStream(t)
	x, i := gputest.Make[int32](t, s, 2), 0
	_, err := s.Device().Capture(func(s *driver.Stream) error {
		defer func() { i++ }()
		return s.Updatable(func(s *driver.Stream) error { return launchPoke(s, oneThread, x, i) })
	})
	assert.ErrorContains(t, err, "it gives poke another argument")
}

func TestRaceReportNamesAKernelAsItsSourceDoes(t *testing.T) {
	const source = `.version 7.0
.target sm_70
.address_size 64
.shared .u32 racy$small$shared0;
.visible .entry racy$small() {
	.reg .u32 %r;
	mov.u32 %r, %tid.x;
	st.shared.u32 [racy$small$shared0], %r;
	ret;
}`
	dev := cudatest.Simulated(t)
	s, racy := gputest.Stream(t, dev), testutil.Must(testutil.Must(dev.LoadModule([]byte(source)))(t).Kernel("racy$small"))(t)
	require.NoError(t, s.Launch(racy, driver.Cover(64, 64)))
	require.NoError(t, s.Wait(t.Context()))
	violations := cudatest.SimulatorOf(dev).Violations()
	require.Len(t, violations, 1)
	assert.ErrorContains(t, violations[0], "kernel racy, ")
	assert.NotContains(t, violations[0].Error(), "$small")
}
