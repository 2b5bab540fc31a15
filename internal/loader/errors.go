package loader

import (
	"errors"
	"fmt"
	"strings"

	"github.com/purecuda/purecuda/internal/startup"
)

// ErrUnavailable is matched by every failure to load a library.
var ErrUnavailable = errors.New("CUDA is unavailable")

// The reasons for a failure. A [LoadError] matches one, or two when an override names a stub.
var (
	// ErrNotFound means that no place has the library.
	ErrNotFound = errors.New("not found")
	// ErrStub means that the toolkit's stub was found, and nothing better.
	ErrStub = errors.New("the CUDA toolkit's stub, which is only for linking")
	// ErrUnusable means that files were found, but none could be used.
	ErrUnusable = errors.New("found but unusable")
	// ErrOverride means that the library's environment variable names an unusable file.
	ErrOverride = errors.New("the override is unusable")
	// ErrUnsupported means that this platform, or the nocuda build tag, rules CUDA out.
	ErrUnsupported = errors.New("this build has no CUDA support")
	// ErrNoGlibc means that the program was made static, and started without glibc.
	ErrNoGlibc = startup.ErrNoGlibc
)

// ErrRelative is the error of an [Attempt] whose path depends on the working directory.
var ErrRelative = errors.New("not used, because it is not an absolute path")

// An Attempt is one place that was tried.
type Attempt struct {
	// Path is the file that was refused or, if Err is [ErrNotFound] or [ErrRelative], the place.
	Path string
	// Via says why it was tried, like [Info.Via].
	Via string
	// Err is why it was not used.
	Err error
}

// Refused reports whether the attempt found a file and could not use it.
func (a Attempt) Refused() bool {
	return !errors.Is(a.Err, ErrNotFound) && !errors.Is(a.Err, ErrRelative)
}

func (a Attempt) String() string {
	path := a.Path
	if path == "" {
		path = "an empty entry"
	}
	return fmt.Sprintf("%s (via %s): %v", path, a.Via, a.Err)
}

// A LoadError says why a library could not be loaded. It matches [ErrUnavailable] and its Reason.
type LoadError struct {
	// Library names the files that were wanted, such as "libcuda.so.1".
	Library string
	// Reason is [ErrNotFound], [ErrStub], [ErrUnusable], [ErrOverride] or [ErrUnsupported], or
	// matches [ErrNoGlibc].
	Reason error
	// Remedy says what to do about it.
	Remedy string
	// Attempts lists every place that was tried, in order.
	Attempts []Attempt
}

func (e *LoadError) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "cannot load %s: ", e.Library)
	if errors.Is(e.Reason, ErrStub) {
		b.WriteString("found only a stub")
	} else {
		fmt.Fprint(&b, e.Reason)
	}
	if e.Remedy != "" {
		fmt.Fprintf(&b, " (%s)", e.Remedy)
	}
	var absent []string
	for _, a := range e.Attempts {
		if errors.Is(a.Err, ErrNotFound) {
			absent = append(absent, a.Path)
		} else {
			fmt.Fprintf(&b, "; %v", a)
		}
	}
	if len(absent) > 0 {
		b.WriteString("; not in " + strings.Join(absent, ", "))
	}
	return b.String()
}

// Unwrap returns [ErrUnavailable], the reason and, for an override, why its file was refused.
func (e *LoadError) Unwrap() []error {
	errs := []error{ErrUnavailable, e.Reason}
	if errors.Is(e.Reason, ErrOverride) {
		for _, a := range e.Attempts {
			errs = append(errs, a.Err)
		}
	}
	return errs
}
