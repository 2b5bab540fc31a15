package runtime_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/cfixture"
	"github.com/purecuda/purecuda/internal/loader"
	"github.com/purecuda/purecuda/internal/testutil"
	cudaruntime "github.com/purecuda/purecuda/runtime"
	"github.com/purecuda/purecuda/runtime/cudart"
)

// inChild runs the test again in a new process, where it returns true. A library
// stays loaded, and a context stays made, for the life of a process.
func inChild(t *testing.T, env func() []string) bool {
	t.Helper()
	if testutil.IsChild(t) {
		return true
	}
	cmd := testutil.Command(t, t.Name(), env()...)
	cmd.Args = append(cmd.Args, "-test.timeout=20s")
	testutil.Start(t, cmd)()
	return false
}

func TestCheck(t *testing.T) {
	assert.NoError(t, cudaruntime.Check("x", cudart.Success))

	for r, want := range map[cudart.Result]struct {
		code        cu.Result
		unavailable bool
		text        string
	}{
		cudart.ErrorIllegalAddress:       {cu.ErrorIllegalAddress, false, "compute-sanitizer"},
		cudart.ErrorInvalidConfiguration: {cu.Success, false, "cudaErrorInvalidConfiguration"},
		cudart.ErrorNoDevice:             {cu.ErrorNoDevice, true, "CUDA_VISIBLE_DEVICES"},
		cudart.ErrorSystemDriverMismatch: {cu.ErrorSystemDriverMismatch, true, "compat"},
		4321:                             {cu.Success, false, "4321"},
	} {
		err := cudaruntime.Check("cudaFoo", r)
		var e *driver.Error
		require.ErrorAs(t, err, &e)
		assert.Equal(t, "cudaFoo", e.Op)
		assert.Equal(t, want.code, e.Code)
		assert.ErrorIs(t, err, r)
		assert.ErrorIs(t, err, cu.Result(r))
		assert.Equal(t, want.unavailable, errors.Is(err, driver.ErrUnavailable), "%v", err)
		assert.ErrorContains(t, err, want.text)
	}
}

func TestDoRefuses(t *testing.T) {
	never := func() error { panic("ran") }
	assert.ErrorIs(t, cudaruntime.Do(nil, never), driver.ErrInvalid)
	assert.ErrorIs(t, cudaruntime.Do(new(driver.Device), never), driver.ErrInvalid)

	dev := cudatest.Simulated(t)
	assert.ErrorIs(t, cudaruntime.Do(dev, nil), driver.ErrInvalid)
	assert.ErrorIs(t, cudaruntime.Do(dev, never), errors.ErrUnsupported)
	_, err := cudaruntime.PointerAttributes(dev, nil)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestPointersConvert(t *testing.T) {
	assert.Equal(t, cu.DevicePtr(0x7f00_0100), cudaruntime.Addr(cudaruntime.Pointer(0x7f00_0100)))
	assert.Zero(t, cudaruntime.Addr(cudaruntime.Pointer(0)))
	assert.Zero(t, cudaruntime.Addr(cudaruntime.Pointer(8)))
}

func TestWithoutTheLibrary(t *testing.T) {
	if !inChild(t, func() []string { return []string{"PURECUDA_LIBCUDART=" + filepath.Join(t.TempDir(), "absent")} }) {
		return
	}
	_, err := cudaruntime.Version()
	assert.ErrorIs(t, err, driver.ErrUnavailable)
	_, err = cudaruntime.DeviceCount()
	assert.ErrorIs(t, err, driver.ErrUnavailable)
	_, err = cudaruntime.DeviceProperties(0)
	assert.ErrorIs(t, err, driver.ErrUnavailable)
}

// These are NVIDIA's own libraries, on a machine without a GPU.
func TestRealLibrariesSayWhyTheyCannotWork(t *testing.T) {
	for name, c := range map[string]struct {
		cudart, driver string
		version        string
		want           cudart.Result
		texts          []string
	}{
		"12_without_driver": {"12.1.105", "", "12.1", cudart.ErrorInsufficientDriver, []string{"there is no driver", "is CUDA 12.1", "libcuda.so.1"}},
		"13_without_driver": {"13.2.75", "", "13.2", cudart.ErrorInsufficientDriver, []string{"there is no driver", "is CUDA 13.2"}},
		"13_on_old_driver":  {"13.2.75", "575.57.08", "13.2", cudart.ErrorInsufficientDriver, []string{"the driver is too old", "supports CUDA 12.9", "is CUDA 13.2", "use libcudart 12"}},
		"12_without_GPU":    {"12.9.79", "575.57.08", "12.9", cudart.ErrorNoDevice, []string{"Run cudainfo"}},
		"13_without_GPU":    {"13.2.75", "595.45.04", "13.2", cudart.ErrorNoDevice, []string{"Run cudainfo"}},
	} {
		t.Run(name, func(t *testing.T) {
			if !inChild(t, func() []string {
				env := []string{"PURECUDA_LIBCUDART=" + cfixture.Part(t, "cuda-cudart_linux-64="+c.cudart, "targets/*/lib/libcudart.so.1?")}
				if _, err := loader.Driver.Load(); err == nil {
					t.Skip("this machine has a driver of its own")
				}
				if c.driver != "" {
					env = append(env, "PURECUDA_LIBCUDA="+cfixture.Part(t, "cuda-compat-impl="+c.driver, "cuda-compat/libcuda.so.1"))
				}
				return env
			}) {
				return
			}
			v, err := cudaruntime.Version()
			require.NoError(t, err)
			assert.Equal(t, c.version, fmt.Sprint(v))
			v, err = cudaruntime.DriverVersion()
			assert.Equal(t, c.driver != "", err == nil && v.AtLeast(12, 9), "%v, %v", v, err)

			_, countErr := cudaruntime.DeviceCount()
			_, propertiesErr := cudaruntime.DeviceProperties(0)
			for _, err := range []error{countErr, propertiesErr} {
				assert.ErrorIs(t, err, driver.ErrUnavailable)
				assert.ErrorIs(t, err, c.want)
				for _, text := range c.texts {
					assert.ErrorContains(t, err, text)
				}
			}
		})
	}
}
