package runtime

import (
	"fmt"
	"runtime"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/loader"
	"github.com/purecuda/purecuda/internal/version"
	"github.com/purecuda/purecuda/runtime/cudart"
)

// Check returns nil for [cudart.Success], and otherwise a [*driver.Error] that
// names op and adds the likely cause and remedy.
//
// The error matches r, and the driver's code of the same meaning. If r says that
// this process cannot use the runtime at all, it also matches
// [driver.ErrUnavailable]. The runtime answers [cudart.ErrorInsufficientDriver]
// both without a driver and with one that is too old: the error says which.
func Check(op string, r cudart.Result) error {
	if r == cudart.Success {
		return nil
	}
	e := &driver.Error{Op: op, Err: r}
	if _, shared := cu.ParseResult(cu.Result(r).String()); shared {
		e.Code = cu.Result(r)
	}
	switch r {
	case cudart.ErrorInsufficientDriver:
		e.Err = fmt.Errorf("%w: %w: %w", driver.ErrUnavailable, r, whyInsufficient())
	case cudart.ErrorStubLibrary, cudart.ErrorNoDevice, cudart.ErrorSystemNotReady,
		cudart.ErrorSystemDriverMismatch, cudart.ErrorCompatNotSupportedOnDevice:
		e.Err = fmt.Errorf("%w: %w", driver.ErrUnavailable, r)
	}
	return e
}

func whyInsufficient() error {
	rt, err := loader.Runtime.Load()
	if err != nil {
		return err
	}
	ours := fmt.Sprintf("%s is CUDA %s", rt.Path, version.String(rt.Version))
	drv, err := loader.Driver.Load()
	if err != nil {
		return fmt.Errorf("there is no driver (%s): %w", ours, err)
	}
	both := fmt.Sprintf("%s supports CUDA %s, and %s", drv.Path, version.String(drv.Version), ours)
	if version.Major(drv.Version) < version.Major(rt.Version) {
		return fmt.Errorf("the driver is too old: %s; update the driver, or use libcudart %d", both, version.Major(min(rt.Version, max(drv.Version, version.Of(12, 0)))))
	}
	return fmt.Errorf("%s, which should do; restart the process if the driver was installed after the runtime's first call", both)
}

// query makes calls that need no device, and leaves no last error on the thread
// for whichever goroutine runs there next.
func query(op string, calls func() cudart.Result) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	r := calls()
	if r != cudart.Success {
		clearLastError()
	}
	return Check(op, r)
}

func clearLastError() { _ = cudart.GetLastError() }
