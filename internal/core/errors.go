package core

import (
	"errors"
	"fmt"

	"github.com/purecuda/purecuda/driver/cu"
)

// The reasons for which a call is refused before it reaches the driver.
var (
	ErrClosed    = errors.New("already closed")
	ErrInvalid   = errors.New("invalid argument")
	ErrCapturing = errors.New("not possible on a stream that is being captured")
)

// Error is the error of every operation in the safe packages.
type Error struct {
	Op   string    // what was being done, such as "launch scale"
	Code cu.Result // what the driver answered, or cu.Success if it did not object
	Err  error     // the cause, which wraps Code
}

func (e *Error) Error() string {
	text := "cuda: " + e.Op + ": " + e.Unwrap().Error()
	if a, ok := advice[e.Code]; ok {
		text += ". " + a.Cause + " " + a.Remedy
	}
	return text
}

// Unwrap returns the cause, or Code if there is none.
func (e *Error) Unwrap() error {
	if e.Err == nil {
		return e.Code
	}
	return e.Err
}

// Is lets the driver's own refusals match [errors.ErrUnsupported].
func (e *Error) Is(target error) bool {
	return target == errors.ErrUnsupported && (e.Code == cu.ErrorNotSupported || e.Code == cu.ErrorPeerAccessUnsupported)
}

// Wrap makes err an [*Error] of op. Nil stays nil, and an *Error changes its Op.
func Wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return wrap(op, err)
}

func wrap(op string, err error) *Error {
	if e, ok := err.(*Error); ok { //nolint:errorlint // deeper ones belong to the cause
		return &Error{Op: op, Code: e.Code, Err: e.Err}
	}
	return &Error{Op: op, Code: codeOf(err), Err: err}
}

func codeOf(err error) cu.Result {
	var code cu.Result
	errors.As(err, &code)
	return code
}

// Invalid describes a bad argument. It matches [ErrInvalid].
func Invalid(format string, args ...any) error {
	return &refusal{fmt.Sprintf(format, args...), ErrInvalid}
}

// Unsupported describes what this GPU, driver or system cannot do. It matches
// [errors.ErrUnsupported].
func Unsupported(format string, args ...any) error {
	return &refusal{fmt.Sprintf(format, args...), errors.ErrUnsupported}
}

// Unmade says that a handle is nil or a zero value. It matches [ErrInvalid].
func Unmade(c Class) error {
	return Invalid("the %v is nil or did not come from a device", c)
}

// Explain adds a remark to an error from the driver.
func Explain(err error, format string, args ...any) error {
	return fmt.Errorf("%w (%s)", err, fmt.Sprintf(format, args...))
}

// closed says that the named thing has been closed. It matches [ErrClosed].
func closed(what string) error {
	return &refusal{"the " + what + " is closed", ErrClosed}
}

// refusal is a sentinel in more exact words.
type refusal struct {
	text string
	kind error
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Unwrap() error { return r.kind }
