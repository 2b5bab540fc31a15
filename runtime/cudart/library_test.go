package cudart_test

import (
	"os"
	"runtime"
	"strconv"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/runtime/cudart"
)

// library returns the major version of the real libcudart, or skips the test.
// PURECUDA_TEST_CUDART, such as 12090, demands that version.
func library(t *testing.T) int {
	var version int32
	err := cudart.RuntimeGetVersion(&version).Err()
	if want := os.Getenv("PURECUDA_TEST_CUDART"); want != "" {
		require.NoError(t, err)
		require.Equal(t, want, strconv.Itoa(int(version)))
	} else if err != nil {
		t.Skip(err)
	}
	return int(version / 1000)
}

func TestLibraryReturnsStringsAndStructs(t *testing.T) {
	library(t)

	name, r := cudart.GetErrorName(cudart.ErrorMemoryAllocation)
	require.NoError(t, r.Err())
	assert.Equal(t, cudart.ErrorMemoryAllocation.String(), name)

	desc, r := cudart.CreateChannelDesc(8, 16, 32, 0, cudart.ChannelFormatKindFloat)
	require.NoError(t, r.Err())
	assert.Equal(t, cudart.ChannelFormatDesc{X: 8, Y: 16, Z: 32, F: cudart.ChannelFormatKindFloat}, desc)
}

func TestLibraryIsNeverCalledWithTheOtherMajorsForm(t *testing.T) {
	major := library(t)

	// libcudart 12 exports cudaGetDeviceProperties too, for CUDA 11's struct.
	forms := map[int][]cudart.Result{
		12: {
			cudart.GetDevicePropertiesV2(new(cudart.DeviceProp12), 0),
			cudart.PointerGetAttributes12(new(cudart.PointerAttributes12), nil),
			cudart.MemAdvise12(nil, 0, cudart.MemAdviseSetReadMostly, 0),
		},
		13: {
			cudart.GetDeviceProperties(new(cudart.DeviceProp13), 0),
			cudart.PointerGetAttributes13(new(cudart.PointerAttributes13), nil),
			cudart.MemAdvise13(nil, 0, cudart.MemAdviseSetReadMostly, cudart.MemLocation{}),
		},
	}
	for form, results := range forms {
		for _, r := range results {
			if form == major {
				assert.NoError(t, r.Unwrap(), "the library should have answered")
			} else {
				assert.ErrorIs(t, r, cudart.ErrorNotSupported)
				assert.ErrorContains(t, r, "CUDA "+strconv.Itoa(form))
			}
		}
	}
}

func TestGPUTakesStructsByValue(t *testing.T) {
	library(t)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cudart.SetDevice(0).Err(); err != nil {
		require.Empty(t, os.Getenv("PURECUDA_REQUIRE_GPU"), err.Error())
		t.Skip(err)
	}

	var pitched cudart.PitchedPtr
	require.NoError(t, cudart.Malloc3D(&pitched, cudart.Extent{Width: 100, Height: 3, Depth: 2}).Err())
	defer func() { assert.NoError(t, cudart.Free(pitched.Ptr).Err()) }()
	require.NoError(t, cudart.Memset(pitched.Ptr, 0, pitched.Pitch*6).Err())
	require.NoError(t, cudart.Memset3D(pitched, 0xa5, cudart.Extent{Width: 7, Height: 2, Depth: 2}).Err())

	got := make([]byte, pitched.Pitch*6)
	want := make([]byte, len(got))
	for _, row := range []uint64{0, 1, 3, 4} {
		for x := range uint64(7) {
			want[row*pitched.Pitch+x] = 0xa5
		}
	}
	require.NoError(t, cudart.Memcpy(unsafe.Pointer(&got[0]), pitched.Ptr, uint64(len(got)), cudart.MemcpyDeviceToHost).Err())
	assert.Equal(t, want, got)
}
