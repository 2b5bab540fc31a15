package capi_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/cfixture"
	"github.com/purecuda/purecuda/internal/loader"
	"github.com/purecuda/purecuda/runtime/cudart"
)

var loaded bool

// load makes testdata/shapes.c this process's driver and runtime. On the way it
// checks what a call gives before there is any.
func load(t testing.TB) {
	if loaded {
		return
	}
	path := cfixture.Build(t, "testdata/shapes.c")

	t.Setenv("PURECUDA_LIBCUDA", filepath.Join(filepath.Dir(path), "absent"))
	r := cu.CtxSynchronize()
	assert.ErrorIs(t, r, loader.ErrUnavailable)
	assert.NotErrorIs(t, r, cu.ErrorNotSupported)
	assert.ErrorContains(t, r, "cuCtxSynchronize")
	assert.ErrorContains(t, r, "PURECUDA_LIBCUDA")

	t.Setenv("PURECUDA_LIBCUDA", path)
	t.Setenv("PURECUDA_LIBCUDART", path)
	require.Equal(t, cu.ErrorUnknown, cu.CtxSynchronize(), "the failure was remembered")
	require.Equal(t, "nothing", seen(t))
	loaded = true
}

// seen returns the fixture's account of the latest call.
func seen(t testing.TB) string {
	text, r := cudart.GetErrorString(2)
	require.NoError(t, r.Err())
	return text
}

func to[T any](v T) *T { return &v }

func TestArguments(t *testing.T) {
	load(t)
	handle := strings.Repeat("0123456789abcdef", 4)
	for name, c := range map[string]struct {
		call func() error
		want string
	}{
		"integers of each width": {
			func() error { return cu.MemsetD16Async(0xfedcba9876543210, 65535, 1<<40|1, 4).Err() },
			"fedcba98:76543210 65535 100:1 4",
		},
		"floats": {
			func() error { return cu.TexRefSetMipmapLevelClamp(1, -2.5, 3.25).Err() },
			"1 -2.50 3.25",
		},
		"a float after integers": {
			func() error { return cu.ParamSetf(1, -2, 0.75).Err() },
			"1 -2 0.75",
		},
		"a struct of one word": {
			func() error { return cu.MemPrefetchAsyncV2(1, 2, cu.MemLocation{Type: 3, Id: -4}, 5, 6).Err() },
			"1 2 {3 -4} 5 6",
		},
		"structs of a word and a half": {
			func() error {
				return cudart.LaunchKernel(unsafe.Pointer(to[byte](1)), cudart.Dim3{X: 2, Y: 3, Z: 4}, cudart.Dim3{X: 5, Y: 6, Z: 7},
					to(unsafe.Pointer(to[byte](8))), 9, 10).Err()
			},
			"1 {2 3 4} {5 6 7} 8 9 10",
		},
		"large structs among integers": {
			func() error {
				return cudart.Memset3DAsync(cudart.PitchedPtr{Ptr: unsafe.Pointer(to[byte](1)), Pitch: 2, Xsize: 3, Ysize: 4}, -5,
					cudart.Extent{Width: 6, Height: 7, Depth: 8}, 9).Err()
			},
			"{1 2 3 4} -5 {6 7 8} 9",
		},
		"a handle of 64 bytes": {
			func() error {
				return cu.IpcOpenMemHandleV2(new(cu.DevicePtr), cu.IpcMemHandle([]byte(handle)), 1).Err()
			},
			handle + " 1",
		},
		"a struct with a long": {
			func() error { return cudart.PointerGetAttributes13(new(cudart.PointerAttributes13), nil).Err() },
			fmt.Sprint(unsafe.Sizeof(cudart.PointerAttributes13{})),
		},
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, c.call())
			assert.Equal(t, c.want, seen(t))
		})
	}
}

func TestResults(t *testing.T) {
	load(t)

	var dev cu.Device
	require.NoError(t, cu.DeviceGet(&dev, -7).Err())
	assert.EqualValues(t, 7, dev)

	desc, r := cudart.CreateChannelDesc(1, 2, 3, -4, 5)
	require.NoError(t, r.Err())
	assert.Equal(t, cudart.ChannelFormatDesc{X: 1, Y: 2, Z: 3, W: -4, F: 5}, desc)

	null, r := cudart.GetErrorString(0)
	require.NoError(t, r.Err())
	assert.Empty(t, null)
}

func TestAnOverAlignedStructAndManyArguments(t *testing.T) {
	load(t)
	// Of two neighbours, at least one is off a 128-byte boundary.
	neighbours := make([]struct {
		_ uint64
		m cu.TensorMap
	}, 2)
	for i := range neighbours {
		m := &neighbours[i].m
		m.Opaque[0] = 42
		r := cu.TensorMapEncodeIm2col(m, 1, 2, unsafe.Pointer(to[byte](3)), to[uint64](4), to[uint64](5),
			to[int32](-6), to[int32](7), 8, 9, to[uint32](10), 11, 12, 13, 14)
		require.NoError(t, r.Err())
		assert.Equal(t, "0 42 1 2 3 4 5 -6 7 8 9 10 11 12 13 14", seen(t))
		assert.Equal(t, [16]uint64{0: 42, 15: 99}, m.Opaque)
	}
}

func TestCallbacks(t *testing.T) {
	load(t)

	var got string
	done, err := cu.NewStreamCallback(func(s cu.Stream, status cu.Result, data uintptr) {
		got = fmt.Sprintf("%d %s %d", s, status.String(), data)
	})
	require.NoError(t, err)
	require.NoError(t, cu.StreamAddCallback(1, done, 2, 0).Err())
	assert.Equal(t, "1 CUDA_ERROR_ILLEGAL_ADDRESS 2", got)

	shared, err := cu.NewOccupancyB2DSize(func(blockSize int32) uint64 { return uint64(-4 * blockSize) })
	require.NoError(t, err)
	var block int32
	require.NoError(t, cu.OccupancyMaxPotentialBlockSize(nil, &block, 0, shared, 0, -32).Err())
	assert.EqualValues(t, 128, block)

	_, err = cu.NewHostFn(nil)
	assert.ErrorContains(t, err, "nil")
}

// deepen makes the goroutine's stack grow, and so move.
func deepen(depth int) byte {
	var pad [1024]byte
	if depth > 0 {
		pad[depth] = deepen(depth - 1)
	}
	return pad[depth/2]
}

func TestAResultBesideAStructSurvivesAMovingStack(t *testing.T) {
	load(t)
	grow, err := cu.NewHostFn(func(uintptr) { deepen(256) })
	require.NoError(t, err)
	require.NoError(t, cu.LaunchHostFunc(0, grow, 0).Err())

	result := make(chan cu.DevicePtr)
	go func() { // on a new, small stack
		var p cu.DevicePtr
		assert.NoError(t, cu.IpcOpenMemHandleV2(&p, cu.IpcMemHandle{}, 0).Err())
		result <- p
	}()
	assert.Equal(t, cu.DevicePtr(0x123456789a), <-result)
}

func TestAnOlderDriverLacksAFunction(t *testing.T) {
	load(t)

	r := cu.FuncGetParamInfo(0, 0, nil, nil)
	assert.ErrorIs(t, r.Err(), cu.ErrorNotSupported)
	assert.ErrorIs(t, r.Err(), errors.ErrUnsupported)
	assert.NotErrorIs(t, r.Err(), loader.ErrUnavailable)
	assert.ErrorContains(t, r, "cuFuncGetParamInfo needs CUDA 12.4")
	assert.ErrorContains(t, r, "is CUDA 12.2")

	assert.Equal(t, r, cu.FuncGetParamInfo(0, 0, nil, nil))
	assert.NotEqual(t, r, cu.FuncGetName(nil, 0))
	assert.ErrorContains(t, cu.Init(0), "does not export")
	assert.NoError(t, cu.DeviceGet(new(cu.Device), 0).Err(), "other functions still work")
}

func TestTheOtherMajorsFormIsNotCalled(t *testing.T) {
	load(t)
	require.Equal(t, cu.ErrorUnknown, cu.CtxSynchronize())

	r := cudart.PointerGetAttributes12(new(cudart.PointerAttributes12), nil)
	assert.ErrorIs(t, r, cudart.ErrorNotSupported)
	assert.ErrorContains(t, r, "this form of cudaPointerGetAttributes ended with CUDA 12")
	assert.Equal(t, "nothing", seen(t))
}

func TestAPlainCallDoesNotAllocate(t *testing.T) {
	load(t)
	dev := new(cu.Device)
	assert.Zero(t, testing.AllocsPerRun(100, func() { _ = cu.DeviceGet(dev, -3) }))
	assert.EqualValues(t, 3, *dev)
}

func TestOtherResultsAndSmallStructsDoNotAllocate(t *testing.T) {
	load(t)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		_, _ = cudart.GetErrorString(0)
		_ = cu.MemPrefetchAsyncV2(1, 2, cu.MemLocation{}, 5, 6)
	}))
}
