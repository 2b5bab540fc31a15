package capi

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/loader"
	"github.com/purecuda/purecuda/internal/startup"
)

// NewCallback makes a C function pointer for adaptor, which takes C's arguments as
// words and calls the user's function. isNil says that the user's function is nil.
func NewCallback[P ~uintptr](isNil bool, adaptor any) (pointer P, err error) {
	if isNil {
		return 0, errors.New("the callback is a nil function")
	}
	if !ffi.Supported {
		return 0, fmt.Errorf("%w: this build cannot be called from C", loader.ErrUnavailable)
	}
	if err := startup.Err(); err != nil {
		return 0, fmt.Errorf("%w: %w", loader.ErrUnavailable, err)
	}
	defer func() {
		if cause := recover(); cause != nil { // the process has reached its limit of callbacks
			err = fmt.Errorf("cannot make a callback: %v", cause)
		}
	}()
	return P(ffi.NewCallback(adaptor)), nil
}
