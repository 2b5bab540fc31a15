// Package libcuda fills the call table with NVIDIA's driver.
//
// The methods are written by hand over two sets of generated functions: those
// of package cu, where no context is needed, and those of zfuncs.go. The second
// kind bear their C names and take a context first, which they make current for
// that one call. To get another, use its name here and run scripts/generate.
package libcuda

import (
	"errors"
	"fmt"
	"sync"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/loader"
	"github.com/purecuda/purecuda/internal/version"
)

// MinVersion is the oldest CUDA version of a driver that [Open] accepts.
const MinVersion = 12000

// ErrTooOld means that the driver is older than [MinVersion].
var ErrTooOld = errors.New("the NVIDIA driver is too old")

// table is the real driver. Its fields say which newer entry points it has.
type table struct {
	version int

	locations     bool // cuMemPrefetchAsync_v2 and cuMemAdvise_v2, from CUDA 12.2
	elapsedTimeV2 bool // from CUDA 12.8
}

var (
	openMu sync.Mutex
	opened *table
)

// Open loads and initialises the driver, and returns the same table from then on.
//
// An error matches [loader.ErrUnavailable], and says why: it wraps a
// *[loader.LoadError], [ErrTooOld], or the [cu.Result] of cuInit. A stub also
// matches [cu.ErrorStubLibrary]. After an error, the next call tries again.
func Open() (calls.Table, error) {
	openMu.Lock()
	defer openMu.Unlock()

	if opened == nil {
		t, err := open()
		if err != nil {
			return nil, err
		}
		opened = t
	}
	return opened, nil
}

func open() (*table, error) {
	lib, err := loader.Driver.Load()
	if errors.Is(err, loader.ErrStub) {
		return nil, stubError{err}
	} else if err != nil {
		return nil, err
	}
	return start(lib)
}

// start initialises a driver that has been loaded.
func start(lib *loader.Info) (*table, error) {
	if lib.Version < MinVersion {
		return nil, fmt.Errorf("%w: %w: %s supports CUDA %s, and %s or later is needed",
			loader.ErrUnavailable, ErrTooOld, lib.Path, version.String(lib.Version), version.String(MinVersion))
	}
	if r := cu.Init(0); r != cu.Success {
		return nil, fmt.Errorf("%w: cuInit in %s: %w", loader.ErrUnavailable, lib.Path, r)
	}

	find := func(symbol string) uintptr { return ffi.Lookup(lib.Handle, symbol) }
	if !findScopes(find) {
		return nil, fmt.Errorf("%w: %s lacks the functions that switch context", loader.ErrUnavailable, lib.Path)
	}
	return &table{
		version:       lib.Version,
		locations:     find("cuMemPrefetchAsync_v2") != 0 && find("cuMemAdvise_v2") != 0,
		elapsedTimeV2: find("cuEventElapsedTime_v2") != 0,
	}, nil
}

// stubError adds the driver's own status for a stub to the loader's error.
type stubError struct{ error }

func (e stubError) Unwrap() []error { return []error{e.error, cu.ErrorStubLibrary} }
