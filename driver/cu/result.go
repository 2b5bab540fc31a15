package cu

import "github.com/purecuda/purecuda/internal/capi"

// Result is CUresult, the status that every function returns. Compare it with
// ==, or turn it into an error with [Result.Err]. Its methods need no library.
//
// A negative Result says that the function was never called, and its text names
// the function and the cause. If no driver could be loaded, [errors.Is] matches
// it with ErrUnavailable of package driver. If the driver lacks the function, it
// matches [ErrorNotSupported] and [errors.ErrUnsupported]. The number itself
// means nothing outside this process.
type Result int32

// ParseResult returns the Result with a C name, such as "CUDA_ERROR_NO_DEVICE".
func ParseResult(name string) (Result, bool) { return results.Parse(name) }

// Err returns nil for [Success] and r for anything else. It does not allocate
// for any of this package's constants.
func (r Result) Err() error {
	if r == Success {
		return nil
	}
	return results.Err(r)
}

// String returns r's C name.
func (r Result) String() string { return results.Name(r) }

// Text says in a few words what r means.
func (r Result) Text() string {
	if err := capi.Cause(r); err != nil {
		return err.Error()
	}
	if r >= 0 && int(r) < len(texts) && texts[r] != "" {
		return texts[r]
	}
	return "a status that this package does not know"
}

// Error returns r's text, C name and number.
func (r Result) Error() string { return results.Message(r, r.Text()) }

// Is lets a function that the driver lacks match [ErrorNotSupported].
func (r Result) Is(target error) bool { return target == ErrorNotSupported && capi.Absent(r) }

// Unwrap returns the reason why a function was never called, or else nil.
func (r Result) Unwrap() error { return capi.Cause(r) }
