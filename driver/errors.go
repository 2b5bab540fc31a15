package driver

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/loader"
)

// Error is the error of every operation here and in the packages built on this
// one. Its text adds the likely cause and remedy where they are known.
//
//	Op   string    // what was being done, such as "launch scale"
//	Code cu.Result // what the driver answered, or cu.Success if it did not object
//	Err  error     // the cause, which wraps Code
type Error = core.Error

// What errors match, with errors.Is. Whatever this GPU or driver cannot do
// matches [errors.ErrUnsupported].
var (
	// ErrUnavailable means that this process cannot use CUDA at all. The error
	// says why: no library, a stub, no device, or a driver that is too old.
	ErrUnavailable = loader.ErrUnavailable

	// ErrOutOfMemory means that the GPU, or a limit set on it, has no room.
	ErrOutOfMemory error = cu.ErrorOutOfMemory

	// ErrClosed means that something was used after it, or its device, was closed.
	ErrClosed = core.ErrClosed

	// ErrInvalid means that an argument was refused before the driver saw it.
	ErrInvalid = core.ErrInvalid

	// ErrCapturing means that the operation cannot be part of a graph.
	ErrCapturing = core.ErrCapturing
)
