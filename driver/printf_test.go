package driver_test

import (
	"bytes"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// printingPTX has a kernel that prints "GPU" and a newline.
const printingPTX = `.version 7.0
.target sm_52
.address_size 64
.extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 arguments);
.global .align 1 .b8 line[5] = {71, 80, 85, 10, 0};
.visible .entry greet()
{
	.reg .b64 %line;
	cvta.global.u64 %line, line;
	{
		.param .b64 format;
		.param .b64 arguments;
		.param .b32 count;
		st.param.b64 [format], %line;
		st.param.b64 [arguments], 0;
		call.uni (count), vprintf, (format, arguments);
	}
	ret;
}`

// waits returns each way to wait for the work on s.
func waits(t *testing.T, s *driver.Stream) []func() error {
	buf, event := gputest.Make[byte](t, s, 1), testutil.Must(s.Device().NewEvent())(t)
	return []func() error{
		func() error { return s.Wait(t.Context()) },
		func() error { return async.Download(t.Context(), s, make([]byte, 1), buf) },
		func() error { return testutil.Must(async.Checkpoint(s))(t).Wait(t.Context()) },
		func() error {
			require.NoError(t, s.Record(event))
			return event.Wait(t.Context())
		},
	}
}

func TestWhatAKernelPrintsAppearsBeforeAWaitReturns(t *testing.T) {
	dev := cudatest.GPU(t)
	if !testutil.IsChild(t) {
		out, err := testutil.Command(t, t.Name()).Output()
		require.NoError(t, err, "%s", out)
		assert.Equal(t, 4, bytes.Count(out, []byte("before\nGPU\nafter\n")), "%s", out)
		return
	}
	s := gputest.Stream(t, dev)
	greet := testutil.Must(testutil.Must(dev.LoadModule([]byte(printingPTX)))(t).Kernel("greet"))(t)
	for _, wait := range waits(t, s) {
		fmt.Println("before")
		require.NoError(t, s.Launch(greet, driver.Cover(1, 1)))
		require.NoError(t, wait())
		fmt.Println("after")
	}
}

func TestWaitsSynchroniseOnlyIfAKernelMayPrint(t *testing.T) {
	dev, sim := gputest.Simulated(t)
	s, kernels := gputest.Stream(t, dev), gputest.Load(t, dev)
	for _, prints := range []bool{false, true} {
		if prints {
			testutil.Must(dev.LoadModule([]byte(printingPTX)))(t)
		}
		for i, wait := range waits(t, s) {
			before := sim.Calls("cuEventSynchronize")
			require.NoError(t, s.Launch(kernels.Empty, driver.Cover(1, 1)))
			require.NoError(t, wait())
			assert.Equal(t, prints, sim.Calls("cuEventSynchronize") > before, "wait %d", i)
		}
	}
}

func TestAHostFunctionMayCallGoexit(t *testing.T) {
	s := gputest.Stream(t, gputest.Device(t))
	require.NoError(t, s.LaunchFunc(runtime.Goexit))
	assert.ErrorContains(t, s.Wait(t.Context()), "Goexit")
	ran := false
	require.NoError(t, s.LaunchFunc(func() { ran = true }))
	require.NoError(t, s.Wait(t.Context()))
	assert.True(t, ran)
}
