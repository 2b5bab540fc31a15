package runtime

import (
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/loader"
	"github.com/purecuda/purecuda/internal/version"
	"github.com/purecuda/purecuda/runtime/cudart"
)

// Version returns the version of libcudart. It needs no driver.
func Version() (driver.Version, error) { return versionOf("read runtime version", loader.Runtime) }

// DriverVersion returns the newest CUDA that the driver supports. It needs neither
// libcudart nor a GPU. Where cudaDriverGetVersion would give 0, it gives an error.
func DriverVersion() (driver.Version, error) { return versionOf("read driver version", loader.Driver) }

func versionOf(op string, library *loader.Library) (driver.Version, error) {
	info, err := library.Load()
	if err != nil {
		return driver.Version{}, cudaerr.Wrap(op, err)
	}
	return driver.Version{Major: version.Major(info.Version), Minor: version.Minor(info.Version)}, nil
}

// DeviceCount returns how many GPUs the runtime can use. They have the same
// ordinals as in [driver.Devices]. If there are none, the error matches
// [driver.ErrUnavailable] and says why.
func DeviceCount() (int, error) {
	var n int32
	if err := query("count devices", func() cudart.Result { return cudart.GetDeviceCount(&n) }); err != nil {
		return 0, err
	}
	return int(n), nil
}

// Do runs fn on a locked thread whose current device is dev, and returns its error
// unchanged. It is safe from any goroutine, and may be nested for another device.
//
// The thread's last error is clear when fn starts and again when Do returns, so
// [cudart.GetLastError] in fn tells of fn's own calls. Goroutines that fn starts
// need a Do of their own. A simulated device has no runtime, which is an error
// that matches [errors.ErrUnsupported].
func Do(dev *driver.Device, fn func() error) error {
	const op = "run runtime calls"
	if fn == nil {
		return cudaerr.Wrap(op, cudaerr.Invalid("the function is nil"))
	}
	if dev.Simulated() {
		return cudaerr.Wrap(op, cudaerr.Unsupported("libcudart cannot use a simulated device"))
	}
	return dev.Do(func() error {
		// The runtime adopts the thread's context. Asking for its device starts it up.
		var ordinal int32
		r := cudart.GetDevice(&ordinal)
		clearLastError()
		if err := Check(op, r); err != nil {
			return err
		}
		defer clearLastError()
		return fn()
	})
}
