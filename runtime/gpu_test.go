package runtime_test

import (
	"encoding/hex"
	"errors"
	"os"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	cudaruntime "github.com/purecuda/purecuda/runtime"
	"github.com/purecuda/purecuda/runtime/cudart"
)

const (
	n    = 1 << 18
	size = 4 * n
)

// gpu returns a real device on a machine that also has libcudart.
func gpu(t *testing.T) *driver.Device {
	t.Helper()
	dev := cudatest.GPU(t)
	v, err := cudaruntime.Version()
	if err != nil && os.Getenv("PURECUDA_REQUIRE_GPU") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Logf("libcudart %v", v)
	return dev
}

// call makes one runtime call, which must succeed.
func call(t *testing.T, dev *driver.Device, fn func() cudart.Result) {
	t.Helper()
	require.NoError(t, cudaruntime.Do(dev, func() error { return cudaruntime.Check("call", fn()) }))
}

// malloc returns memory from cudaMalloc, and a buffer over it.
func malloc(t *testing.T, dev *driver.Device) (p unsafe.Pointer, buf alloc.Buffer[float32]) {
	t.Helper()
	call(t, dev, func() cudart.Result { return cudart.Malloc(&p, size) })
	buf, err := alloc.Borrow[float32](dev, cudaruntime.Addr(p), n)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, buf.Close())
		call(t, dev, func() cudart.Result { return cudart.Free(p) })
	})
	return p, buf
}

func times(x []float32, a float32) []float32 {
	y := make([]float32, len(x))
	for i := range x {
		y[i] = x[i] * a
	}
	return y
}

func TestGPURuntimeMemoryAndStreamWorkWithOurs(t *testing.T) {
	dev := gpu(t)
	p, buf := malloc(t, dev)
	var raw cudart.Stream
	call(t, dev, func() cudart.Result { return cudart.StreamCreate(&raw) })
	s, err := dev.BorrowStream(cu.Stream(raw))
	require.NoError(t, err)

	x, got := gputest.Floats(1, n), make([]float32, n)
	require.NoError(t, async.Upload(t.Context(), s, buf, x))
	require.NoError(t, s.Launch(gputest.Load(t, dev).Scale, driver.Cover(n, 256), buf, float32(2), int64(n)))
	call(t, dev, func() cudart.Result {
		return cudart.MemcpyAsync(unsafe.Pointer(&got[0]), p, size, cudart.MemcpyDeviceToHost, raw)
	})
	call(t, dev, func() cudart.Result { return cudart.StreamSynchronize(raw) })
	assert.Equal(t, times(x, 2), got)

	require.NoError(t, s.Close())
	call(t, dev, func() cudart.Result { return cudart.StreamDestroy(raw) })
}

func TestGPUOurMemoryAndStreamWorkWithTheRuntime(t *testing.T) {
	dev := gpu(t)
	s, x := gputest.Stream(t, dev), gputest.Floats(2, n)
	src, dst := gputest.Upload(t, s, x), gputest.Make[float32](t, s, n)
	kernels := gputest.Load(t, dev)

	// The runtime's copy is right only if it keeps its place behind the slow kernel.
	require.NoError(t, s.Launch(kernels.Spin, driver.Cover(1, 1), int64(20e6)))
	require.NoError(t, s.Launch(kernels.Scale, driver.Cover(n, 256), src, float32(3), int64(n)))
	require.NoError(t, s.Use(dst, src))
	call(t, dev, func() cudart.Result {
		return cudart.MemcpyAsync(cudaruntime.Pointer(dst.Addr()), cudaruntime.Pointer(src.Addr()), size, cudart.MemcpyDefault, cudart.Stream(s.Raw()))
	})
	require.NoError(t, src.Close())
	assert.Equal(t, times(x, 3), gputest.Download(t, s, dst))
}

const handleEnv = "PURECUDA_TEST_HANDLE"

func handleFromParent(t *testing.T) [64]byte {
	raw, err := hex.DecodeString(os.Getenv(handleEnv))
	require.NoError(t, err)
	return [64]byte(raw)
}

func TestGPURuntimeHandleOpensAsABuffer(t *testing.T) {
	dev := gpu(t)
	s, x := gputest.Stream(t, dev), gputest.Floats(3, n)
	var buf alloc.Buffer[float32]
	if !inChild(t, func() []string {
		var p unsafe.Pointer
		p, buf = malloc(t, dev)
		require.NoError(t, async.Upload(t.Context(), s, buf, x))
		require.NoError(t, s.Wait(t.Context()))
		var h cudart.IpcMemHandle
		call(t, dev, func() cudart.Result { return cudart.IpcGetMemHandle(&h, p) })
		return []string{handleEnv + "=" + hex.EncodeToString(h[:])}
	}) {
		assert.Equal(t, times(x, 2), gputest.Download(t, s, buf), "what the child wrote")
		return
	}
	buf, err := alloc.Open[float32](dev, alloc.RawHandle(handleFromParent(t)))
	require.NoError(t, err)
	defer buf.Close()
	require.Equal(t, x, gputest.Download(t, s, buf.Slice(0, n)))
	require.NoError(t, async.Upload(t.Context(), s, buf.Slice(0, n), times(x, 2)))
	require.NoError(t, s.Wait(t.Context()))
}

func TestGPUOurHandleOpensInTheRuntime(t *testing.T) {
	dev := gpu(t)
	s, x := gputest.Stream(t, dev), gputest.Floats(4, n)
	var buf alloc.Buffer[float32]
	if !inChild(t, func() (env []string) {
		var err error
		buf, err = alloc.New[float32](dev, alloc.DeviceMemory, n, alloc.ShareByHandle())
		require.NoError(t, err)
		require.NoError(t, async.Upload(t.Context(), s, buf, x))
		require.NoError(t, s.Wait(t.Context()))
		h, err := buf.Export()
		require.NoError(t, err)
		raw := h.Raw()
		return []string{handleEnv + "=" + hex.EncodeToString(raw[:])}
	}) {
		assert.Equal(t, make([]float32, n), gputest.Download(t, s, buf), "what the child wrote")
		require.NoError(t, buf.Close())
		return
	}
	var p unsafe.Pointer
	got := make([]float32, n)
	call(t, dev, func() cudart.Result {
		return cudart.IpcOpenMemHandle(&p, handleFromParent(t), cudart.IpcMemLazyEnablePeerAccess)
	})
	call(t, dev, func() cudart.Result {
		return cudart.Memcpy(unsafe.Pointer(&got[0]), p, size, cudart.MemcpyDeviceToHost)
	})
	require.Equal(t, x, got)
	call(t, dev, func() cudart.Result { return cudart.Memset(p, 0, size) })
	call(t, dev, cudart.DeviceSynchronize)
	call(t, dev, func() cudart.Result { return cudart.IpcCloseMemHandle(p) })
}

func TestGPUPointerAttributes(t *testing.T) {
	dev := gpu(t)
	for kind, want := range map[alloc.Kind]cudart.MemoryType{
		alloc.DeviceMemory:  cudart.MemoryTypeDevice,
		alloc.PinnedMemory:  cudart.MemoryTypeHost,
		alloc.ManagedMemory: cudart.MemoryTypeManaged,
	} {
		buf, err := alloc.New[byte](dev, kind, 4096)
		require.NoError(t, err)
		p := cudaruntime.Pointer(buf.Slice(100, 200).Addr())
		info, err := cudaruntime.PointerAttributes(dev, p)
		require.NoError(t, err)
		wanted := cudaruntime.PointerInfo{Type: want, DevicePointer: p}
		if kind != alloc.DeviceMemory {
			wanted.HostPointer = p
		}
		assert.Equal(t, wanted, info, kind)
		require.NoError(t, buf.Close())
	}
	for _, p := range []unsafe.Pointer{nil, unsafe.Pointer(new([64]byte))} {
		info, err := cudaruntime.PointerAttributes(dev, p)
		require.NoError(t, err)
		assert.Zero(t, info)
	}
}

func TestGPUPropertiesAreTheStructsAndMakeNoContext(t *testing.T) {
	if !inChild(t, func() []string { gpu(t); return nil }) {
		return
	}
	infos, err := driver.Devices()
	require.NoError(t, err)
	count, err := cudaruntime.DeviceCount()
	require.NoError(t, err)
	assert.Len(t, infos, count)
	p, err := cudaruntime.DeviceProperties(0)
	require.NoError(t, err)
	for _, ordinal := range []int{-1, count, -1 << 31} {
		_, err = cudaruntime.DeviceProperties(ordinal)
		assert.ErrorIs(t, err, cudart.ErrorInvalidDevice)
	}
	var flags uint32
	var active int32
	require.NoError(t, cu.DevicePrimaryCtxGetState(0, &flags, &active).Err())
	assert.Zero(t, active, "a context was made")

	assert.Equal(t, infos[0].Name, p.Name)
	assert.Equal(t, infos[0].UUID, p.UUID)
	assert.Equal(t, infos[0].Memory, p.TotalGlobalMem)
	clock, err := infos[0].Attribute(cu.DeviceAttributeClockRate)
	require.NoError(t, err)
	assert.Equal(t, clock, p.ClockRate)

	var raw12 cudart.DeviceProp12
	var raw13 cudart.DeviceProp13
	raw := reflect.ValueOf(&raw13).Elem()
	if cudart.GetDeviceProperties(&raw13, 0) != cudart.Success {
		require.NoError(t, cudart.GetDevicePropertiesV2(&raw12, 0).Err())
		raw = reflect.ValueOf(&raw12).Elem()
	}
	ours, compared := reflect.ValueOf(p), 0
	for i := range ours.NumField() {
		name := ours.Type().Field(i).Name
		if theirs := raw.FieldByNameFunc(func(s string) bool { return strings.EqualFold(s, name) }); theirs.IsValid() && name != "Name" {
			assert.Equal(t, numbers(theirs), numbers(ours.Field(i)), name)
			compared++
		}
	}
	assert.GreaterOrEqual(t, compared, ours.NumField()-5, "all but the name and what CUDA 13 dropped")
}

func numbers(v reflect.Value) (all []int64) {
	switch {
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			all = append(all, numbers(v.Index(i))...)
		}
		return all
	case v.Kind() != reflect.Bool:
		return []int64{v.Convert(reflect.TypeFor[int64]()).Int()}
	case v.Bool():
		return []int64{1}
	}
	return []int64{0}
}

func TestGPUDoLeavesNothingOnTheThread(t *testing.T) {
	dev := gpu(t)
	own := errors.New("fn's own")
	var wg sync.WaitGroup
	for range 32 {
		wg.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			assert.Error(t, cudart.GetDeviceCount(nil).Err()) // an error from before
			err := cudaruntime.Do(dev, func() error {
				assert.Equal(t, cudart.Success, cudart.PeekAtLastError())
				var p unsafe.Pointer
				assert.ErrorIs(t, cudaruntime.Check("cudaMalloc", cudart.Malloc(&p, 1<<50)), driver.ErrOutOfMemory)
				assert.Equal(t, cudart.ErrorMemoryAllocation, cudart.PeekAtLastError())
				return own
			})
			assert.Same(t, own, err)
			assert.Equal(t, cudart.Success, cudart.PeekAtLastError())
			var current cu.Context
			assert.NoError(t, cu.CtxGetCurrent(&current).Err())
			assert.Zero(t, current)
		})
	}
	wg.Wait()

	require.NoError(t, dev.Close())
	assert.ErrorIs(t, cudaruntime.Do(dev, func() error { return nil }), driver.ErrClosed)
}
