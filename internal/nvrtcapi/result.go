// Package nvrtcapi is NVRTC, NVIDIA's run-time compiler, one to one. It follows
// the conventions of package cu.
package nvrtcapi

import (
	"strings"

	"github.com/purecuda/purecuda/internal/capi"
)

// Result is nvrtcResult, the status that every function returns.
//
// A negative Result says that the function was never called. It wraps the
// loader's error or, if the library lacks the function, matches
// [errors.ErrUnsupported].
type Result int32

// Err returns nil for [Success] and r for anything else.
func (r Result) Err() error {
	if r == Success {
		return nil
	}
	return results.Err(r)
}

// String returns r's C name.
func (r Result) String() string { return results.Name(r) }

// Error returns r's meaning, C name and number.
func (r Result) Error() string {
	if err := capi.Cause(r); err != nil {
		return err.Error()
	}
	text := "NVRTC status"
	if name, ok := strings.CutPrefix(r.String(), "NVRTC_ERROR_"); ok {
		text = "NVRTC error: " + strings.ToLower(strings.ReplaceAll(name, "_", " "))
	}
	return results.Message(r, text)
}

// Unwrap returns the reason why a function was never called, or else nil.
func (r Result) Unwrap() error { return capi.Cause(r) }
