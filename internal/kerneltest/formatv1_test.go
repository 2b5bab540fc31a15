package kerneltest_test

// formatv1_output_test.go and testdata/formatv1_*.ptx are what cudagen wrote for the
// kernels below in version 1 of its format. Users commit such files and then upgrade
// purecuda, so these are never generated again: they must keep working as they are.

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/async/tile"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
	"github.com/purecuda/purecuda/kernel"
	"github.com/purecuda/purecuda/kernel/launch"
)

type rows struct {
	Values []float32
	Width  int
}

func sumRow(t kernel.Thread, total *float32, m rows, row int, weight float32) {
	if sum := kernel.WarpSum(t, m.Values[row*m.Width+t.Lane()]); t.Lane() == 0 {
		*total = sum * weight
	}
}

func storeBox(t kernel.Thread, to kernel.TensorMap[float32], value float32) {
	box := kernel.Shared[[32]float32](t)
	for i := range box {
		box[i] = value
	}
	t.FenceBulk()
	to.Store(t, box[:], 0)
	t.CommitBulk()
	t.WaitBulk(0)
}

func TestFormatV1LaunchesAndReportsPanics(t *testing.T) {
	s, warp := gputest.Stream(t, cudatest.Device(t)), driver.Cover(32, 32)
	require.NoError(t, loadKernels(s.Device()))
	values := make([]float32, 95)
	for i := range values {
		values[i] = float32(i)
	}
	total, onDevice := gputest.Make[float32](t, s, 1), gputest.Upload(t, s, values)

	for first, want := range []float32{760, 776} { // a slice from 1 on takes the general entry point
		var native float32
		require.NoError(t, runSumRow(warp, &native, rows{values[first:], 32}, 1, 0.5))
		assert.Equal(t, want, native)
		require.NoError(t, launchSumRow(s, warp, total, deviceRows{onDevice.Slice(first, 95), 32}, 1, 0.5))
		assert.Equal(t, []float32{want}, gputest.Download(t, s, total))
	}

	require.NoError(t, launchSumRow(s, warp, total, deviceRows{onDevice, 32}, 2, 1))
	var p *kernel.PanicError
	require.ErrorAs(t, s.Wait(t.Context()), &p)
	assert.Equal(t, kernel.PanicError{
		Kernel: "sumRow", File: "kernels.go", Line: 12, Message: "index out of range [95] with length 95", Thread: kernel.Dim{X: 31},
	}, *p)
	assert.ErrorContains(t, launchSumRow(s, driver.Cover(64, 64), total, deviceRows{onDevice, 32}, 0, 1), "the kernel declares")
}

func TestFormatV1TakesATensorMap(t *testing.T) {
	s, one := gputest.Stream(t, cudatest.Device(t)), driver.Cover(1, 1)
	native, want := make([]float32, 40), append(slices.Repeat([]float32{7}, 32), make([]float32, 8)...)
	buffer := gputest.Upload(t, s, native)
	require.NoError(t, runStoreBox(one, testutil.Must(kernel.NewTensorMap(native, []int{40}, []int{32}))(t), 7))
	assert.Equal(t, want, native)

	onDevice, err := tile.NewTensorMap(tile.Of(buffer, 40), []int{32})
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	require.NoError(t, err)
	require.NoError(t, launchStoreBox(s, one, onDevice, 7))
	assert.Equal(t, want, gputest.Download(t, s, buffer))
}

// reporter is a kernel with one entry point, as those in CUDA C have. It fills in a
// panic record the way that version 1 does.
const reporter = `.version 8.0
.target sm_70
.address_size 64
.visible .entry report(.param .u64 x, .param .u64 y, .param .u64 record, .param .u64 tag) {
	.reg .u64 %record, %value;
	ld.param.u64 %record, [record];
	st.u32 [%record+4], 0;
	ld.param.u64 %value, [x];
	st.u64 [%record+8], %value;
	ld.param.u64 %value, [y];
	st.u64 [%record+16], %value;
	ld.param.u64 %value, [tag];
	st.u64 [%record+48], %value;
	st.u32 [%record], 2;
	ret;
}`

func TestFormatV1Placeholders(t *testing.T) {
	module := launch.NewV1(launch.FormatV1{
		Images:  []launch.Image{{Capability: 70, PTX: reporter}},
		Kernels: []launch.Kernel{{Name: "report", Entry: "report"}},
		Sites:   []launch.Site{{Text: "{x} {y} {ux} {uy} {fx} {bx} {{x}"}},
	})
	s := gputest.Stream(t, cudatest.Device(t))
	call := module.Call(0, s, driver.Cover(1, 1))
	require.NoError(t, call.Launch(math.Float64bits(-2), int64(-1), call.PanicRecord(), call.PanicTag()))
	var p *kernel.PanicError
	require.ErrorAs(t, s.Wait(t.Context()), &p)
	assert.Equal(t, "-4611686018427387904 -1 13835058055282163712 18446744073709551615 -2 true {x}", p.Message)
}
