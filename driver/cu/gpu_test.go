package cu_test

import (
	"math/rand/v2"
	"os"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
)

func ok(t testing.TB, r cu.Result) {
	t.Helper()
	require.NoError(t, r.Err())
}

// gpu makes the first GPU's context current until the test ends, or skips it.
func gpu(t testing.TB) cu.Device {
	if err := cu.Init(0).Err(); err != nil {
		require.Empty(t, os.Getenv("PURECUDA_REQUIRE_GPU"), err.Error())
		t.Skip(err)
	}
	runtime.LockOSThread()
	var (
		dev cu.Device
		ctx cu.Context
	)
	ok(t, cu.DeviceGet(&dev, 0))
	ok(t, cu.DevicePrimaryCtxRetain(&ctx, dev))
	ok(t, cu.CtxPushCurrentV2(ctx))
	t.Cleanup(func() {
		ok(t, cu.CtxPopCurrentV2(&ctx))
		ok(t, cu.DevicePrimaryCtxReleaseV2(dev))
		runtime.UnlockOSThread()
	})
	return dev
}

const addPTX = `.version 7.0
.target sm_50
.address_size 64
.visible .entry add(.param .u64 data, .param .u32 term) {
	.reg .u32 %i, %x, %t;
	.reg .u64 %p;
	ld.param.u64 %p, [data];
	ld.param.u32 %t, [term];
	mov.u32 %i, %tid.x;
	mad.wide.u32 %p, %i, 4, %p;
	ld.u32 %x, [%p];
	add.u32 %x, %x, %t;
	st.u32 [%p], %x;
	ret;
}
` + "\x00"

func TestGPULaunchesAKernel(t *testing.T) {
	gpu(t)
	var (
		module cu.Module
		add    cu.Function
		data   cu.DevicePtr
	)
	ok(t, cu.ModuleLoadData(&module, unsafe.Pointer(unsafe.StringData(addPTX))))
	defer cu.ModuleUnload(module) //nolint:errcheck // the context goes next
	ok(t, cu.ModuleGetFunction(&add, module, unsafe.StringData("add\x00")))

	const n = 256
	term, random := uint32(5), rand.New(rand.NewPCG(1, 2))
	var values, want [n]uint32
	for i := range values {
		values[i] = random.Uint32()
		want[i] = values[i] + 2*term
	}
	ok(t, cu.MemAllocV2(&data, 4*n))
	ok(t, cu.MemcpyHtoDV2(data, unsafe.Pointer(&values), 4*n))

	args := []unsafe.Pointer{unsafe.Pointer(&data), unsafe.Pointer(&term)}
	ok(t, cu.LaunchKernel(add, 1, 1, 1, n, 1, 1, 0, 0, &args[0], nil))
	attr := cu.LaunchAttribute{Id: cu.LaunchAttributePriority}
	*attr.Value.Priority() = -1
	config := cu.LaunchConfig{GridDimX: 1, GridDimY: 1, GridDimZ: 1, BlockDimX: n, BlockDimY: 1, BlockDimZ: 1, Attrs: &attr, NumAttrs: 1}
	ok(t, cu.LaunchKernelEx(&config, add, &args[0], nil))

	ok(t, cu.MemcpyDtoHV2(unsafe.Pointer(&values), data, 4*n))
	assert.Equal(t, want, values)
	ok(t, cu.MemFreeV2(data))
}

func TestGPUReadsAUnion(t *testing.T) {
	gpu(t)
	var data cu.DevicePtr
	ok(t, cu.MemAllocV2(&data, 4096))

	desc := cu.ResourceDesc{ResType: cu.ResourceTypeLinear}
	*desc.Res.Linear() = cu.ResourceDescResLinear{DevPtr: data, Format: cu.AdFormatFloat, NumChannels: 2, SizeInBytes: 4096}
	var (
		texture cu.TexObject
		got     cu.ResourceDesc
	)
	ok(t, cu.TexObjectCreate(&texture, &desc, &cu.TextureDesc{}, nil))
	ok(t, cu.TexObjectGetResourceDesc(&got, texture))
	assert.Equal(t, *desc.Res.Linear(), *got.Res.Linear())
	ok(t, cu.TexObjectDestroy(texture))
	ok(t, cu.MemFreeV2(data))
}

func TestGPUTakesAStructByValue(t *testing.T) {
	dev := gpu(t)
	var version, concurrent int32
	ok(t, cu.DriverGetVersion(&version))
	ok(t, cu.DeviceGetAttribute(&concurrent, cu.DeviceAttributeConcurrentManagedAccess, dev))
	if version < 12020 || concurrent == 0 {
		t.Skip("this driver takes no advice by location")
	}

	var data cu.DevicePtr
	ok(t, cu.MemAllocManaged(&data, 1<<16, cu.MemAttachGlobal))
	for want, at := range map[cu.Device]cu.MemLocation{
		cu.DeviceCpu: {Type: cu.MemLocationTypeHost},
		dev:          {Type: cu.MemLocationTypeDevice, Id: int32(dev)},
	} {
		ok(t, cu.MemAdviseV2(data, 1<<16, cu.MemAdviseSetPreferredLocation, at))
		var got cu.Device
		ok(t, cu.MemRangeGetAttribute(unsafe.Pointer(&got), 4, cu.MemRangeAttributePreferredLocation, data, 1<<16))
		assert.Equal(t, want, got)
	}
	ok(t, cu.MemFreeV2(data))
}

func TestGPUCallsBack(t *testing.T) {
	gpu(t)
	got := make(chan uintptr, 1)
	fn, err := cu.NewHostFn(func(data uintptr) { got <- data })
	require.NoError(t, err)
	ok(t, cu.LaunchHostFunc(0, fn, 42))
	ok(t, cu.StreamSynchronize(0))
	require.Len(t, got, 1)
	assert.EqualValues(t, 42, <-got)
}
