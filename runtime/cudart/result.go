package cudart

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/capi"
)

// Result is cudaError_t, the status that every function returns. Compare it
// with ==, or turn it into an error with [Result.Err]. Its methods need no
// library.
//
// A status that the driver API has too also matches that [cu.Result] with
// [errors.Is]: [ErrorMemoryAllocation] matches [cu.ErrorOutOfMemory].
//
// A negative Result says that the function was never called, and its text names
// the function and the cause. If no libcudart could be loaded, it matches
// ErrUnavailable of package driver. If the library lacks the function, or means
// something else by its name, it matches [ErrorNotSupported] and
// [errors.ErrUnsupported]. The number itself means nothing outside this process.
type Result int32

// ParseResult returns the Result with a C name, such as "cudaErrorNoDevice".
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
	switch {
	case r == ErrorApiFailureBase:
		return "the driver failed in a way that the runtime does not know"
	case r >= 0 && int(r) < len(texts) && texts[r] != "":
		return texts[r]
	}
	return cu.Result(r).Text()
}

// Error returns r's text, C name and number.
func (r Result) Error() string { return results.Message(r, r.Text()) }

// Is matches the driver's status of the same meaning, and [ErrorNotSupported]
// for a function that the library lacks.
func (r Result) Is(target error) bool {
	if capi.Absent(r) {
		return target == ErrorNotSupported || target == cu.ErrorNotSupported
	}
	return target == cu.Result(r) // the two APIs number alike
}

// Unwrap returns the reason why a function was never called, or else nil.
func (r Result) Unwrap() error { return capi.Cause(r) }
