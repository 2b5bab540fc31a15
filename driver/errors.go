package driver

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/loader"
)

// Error is the error of every operation here and in the packages built on this
// one. Use errors.As to read its fields, and errors.Is to test for a cause.
type Error struct {
	Op   string    // what was being done, such as "launch scale"
	Code cu.Result // what the driver answered, or cu.Success if the cause lies elsewhere
	Err  error     // the cause, which wraps Code
}

func init() { cudaerr.ExportAs[Error]() }

// Error returns the operation and the cause. For the driver's codes it adds the
// likely reason and a remedy, where they are known.
func (e *Error) Error() string { return (*cudaerr.Error)(e).Error() }

// Unwrap returns Err, or Code if Err is nil.
func (e *Error) Unwrap() error { return (*cudaerr.Error)(e).Unwrap() }

// Is makes the driver's "not supported" codes match [errors.ErrUnsupported].
func (e *Error) Is(target error) bool { return (*cudaerr.Error)(e).Is(target) }

// What errors match, with errors.Is. Whatever this GPU or driver cannot do
// matches [errors.ErrUnsupported].
var (
	// ErrUnavailable means that this process cannot use CUDA at all. The error
	// says why: no library, a stub, no device, or a driver that is too old.
	ErrUnavailable = loader.ErrUnavailable

	// ErrOutOfMemory means that the GPU, or a limit set on it, has no room.
	ErrOutOfMemory error = cu.ErrorOutOfMemory

	// ErrClosed means that something was used after it, or its device, was closed.
	ErrClosed = cudaerr.ErrClosed

	// ErrInvalid means that an argument was refused before the driver saw it.
	ErrInvalid = cudaerr.ErrInvalid

	// ErrCapturing means that the operation cannot be part of a graph.
	ErrCapturing = cudaerr.ErrCapturing
)
