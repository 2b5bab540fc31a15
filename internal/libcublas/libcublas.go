// Package libcublas multiplies matrices with cuBLASLt.
//
// cuBLASLt takes the stream and the workspace with each call, so one handle serves
// every stream and goroutine of a context. The functions with C names are generated,
// and make a context current for one call, as those of package libcuda do.
package libcublas

import (
	"errors"
	"fmt"
	"sync"

	"github.com/purecuda/purecuda/blas/cublas"
	"github.com/purecuda/purecuda/blas/cublaslt"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/libcuda"
)

// relaxed is how the generated functions prepare their thread. Any call may load
// kernels, which a capture on another thread would otherwise forbid.
var (
	relaxed    ffi.Scope
	setRelaxed sync.Once
)

type multiplier struct {
	driver  calls.Table
	context cu.Context
	handle  cublaslt.Handle
}

// Open returns a multiplier for a context of the driver that [libcuda.Open] gave. If
// cuBLASLt cannot be loaded, the error matches loader.ErrUnavailable.
func Open(driver calls.Table, c cu.Context) (calls.Multiplier, error) {
	setRelaxed.Do(func() { _, relaxed = libcuda.Scopes() })
	m := &multiplier{driver: driver, context: c}
	if err := check(cublasLtCreate(c, &m.handle)); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *multiplier) Close() error { return check(cublasLtDestroy(m.context, m.handle)) }

// check turns a status into an error that also matches what callers look for.
func check(r cublas.Result) error {
	switch r {
	case cublas.StatusNotSupported, cublas.StatusArchMismatch:
		return fmt.Errorf("%w: %w", errors.ErrUnsupported, r)
	case cublas.StatusAllocFailed:
		return fmt.Errorf("%w: %w", cu.ErrorOutOfMemory, r)
	}
	return r.Err()
}
