package cublas_test

import (
	"errors"
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/blas/cublas"
	"github.com/purecuda/purecuda/blas/cublaslt"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

// TestOnAGPU calls one function of each kind of signature in the real library.
func TestOnAGPU(t *testing.T) {
	dev := cudatest.GPU(t)
	var h cublas.Handle
	err := dev.Do(func() error { return cublas.Create(&h).Err() })
	if errors.Is(err, driver.ErrUnavailable) && os.Getenv("PURECUDA_REQUIRE_GPU") != "1" {
		t.Skip(err)
	}
	require.NoError(t, err)
	defer func() { assert.NoError(t, dev.Do(func() error { return cublas.Destroy(h).Err() })) }()

	s := gputest.Stream(t, dev)
	x, c := gputest.Upload(t, s, []float32{1, 2, 3, 4}), gputest.Make[float32](t, s, 2)
	z := gputest.Upload(t, s, []complex128{1 + 2i})
	require.NoError(t, s.Do(func(stream cu.Stream) error {
		require.NoError(t, cublas.SetStream(h, stream).Err())

		var dot float32
		require.NoError(t, cublas.Sdot64(h, 4, x.Addr(), 1, x.Addr(), 1, &dot).Err())
		assert.EqualValues(t, 30, dot)

		turn := 1i
		require.NoError(t, cublas.Zscal(h, 1, &turn, z.Addr(), 1).Err())

		// This has the most arguments of any function: two products of 1×2 and 2×1.
		one, zero := float32(1), float32(0)
		return cublas.GemmStridedBatchedEx(h, cublas.OpT, cublas.OpN, 1, 1, 2, unsafe.Pointer(&one),
			x.Addr(), cublas.R32F, 2, 2, x.Addr(), cublas.R32F, 2, 2, unsafe.Pointer(&zero),
			c.Addr(), cublas.R32F, 1, 1, 2, cublas.Compute32F, cublas.GemmDefault).Err()
	}, x, c, z))
	assert.Equal(t, []float32{5, 25}, gputest.Download(t, s, c))
	assert.Equal(t, []complex128{-2 + 1i}, gputest.Download(t, s, z))

	name, r := cublas.GetStatusName(cublas.StatusInvalidValue)
	require.NoError(t, r.Err())
	assert.Equal(t, cublas.StatusInvalidValue.String(), name)

	var version int32
	require.NoError(t, cublas.GetVersion(h, &version).Err())
	ltVersion, r := cublaslt.GetVersion()
	require.NoError(t, r.Err())
	assert.EqualValues(t, version, ltVersion, "the two libraries are of one release")
}
