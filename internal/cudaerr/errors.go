// Package cudaerr builds the errors of the safe packages, and knows the likely
// cause and remedy of each of the driver's codes.
//
// Code that finds a problem describes it with [Invalid], [Unsupported], [Closed] or
// [Explain]. The exported function that the user called then adds its operation
// with [Wrap].
package cudaerr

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

// Error implements driver.Error, which has the same fields and documents them.
type Error struct {
	Op   string
	Code cu.Result
	Err  error
}

func (e *Error) Error() string {
	text := "cuda: " + e.Op + ": " + e.Unwrap().Error()
	if a, ok := advice[e.Code]; ok && !errors.As(e.Err, new(remedied)) {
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

// Is lets the driver's "not supported" codes match [errors.ErrUnsupported].
func (e *Error) Is(target error) bool {
	return target == errors.ErrUnsupported && (e.Code == cu.ErrorNotSupported || e.Code == cu.ErrorPeerAccessUnsupported)
}

// A converter converts between [Error] and the type that Wrap returns.
type converter interface {
	export(*Error) error
	// unexport returns nil unless err itself, and not an error inside it, has that type.
	unexport(err error) *Error
}

var exported converter = convertTo[Error, *Error]{}

// ExportAs makes [Wrap] return errors of type *E. Package driver calls it while it
// is initialised: users must get a *driver.Error, which is declared there so that
// its documentation is, but the packages below driver cannot import it.
func ExportAs[E fields, P pointerTo[E]]() { exported = convertTo[E, P]{} }

type (
	fields interface {
		~struct {
			Op   string
			Code cu.Result
			Err  error
		}
	}
	pointerTo[E any] interface {
		*E
		error
	}
	convertTo[E fields, P pointerTo[E]] struct{}
)

func (convertTo[E, P]) export(e *Error) error {
	converted := E(*e)
	return P(&converted)
}

func (convertTo[E, P]) unexport(err error) *Error {
	e, ok := err.(P) //nolint:errorlint // one that is further down belongs to the cause
	if !ok {
		return nil
	}
	converted := Error(*e)
	return &converted
}

// Wrap returns err as a *driver.Error of the operation op. Nil stays nil. If err is
// one already, the result has the same cause and the new operation.
func Wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return wrap(op, err)
}

// wrap is the rare half of Wrap, which is thus small enough to be inlined.
func wrap(op string, err error) error {
	e := exported.unexport(err)
	if e == nil {
		e = &Error{Code: CodeOf(err), Err: err}
	}
	e.Op = op
	return exported.export(e)
}

// CodeOf returns the driver's code in err, or cu.Success if there is none.
func CodeOf(err error) cu.Result {
	if e := exported.unexport(err); e != nil {
		return e.Code
	}
	var code cu.Result
	errors.As(err, &code)
	return code
}

// Invalid describes a bad argument. It matches [ErrInvalid].
func Invalid(format string, args ...any) error {
	return &described{fmt.Sprintf(format, args...), ErrInvalid}
}

// Unsupported describes what this GPU, driver or system cannot do. It matches
// [errors.ErrUnsupported].
func Unsupported(format string, args ...any) error {
	return &described{fmt.Sprintf(format, args...), errors.ErrUnsupported}
}

// Closed says that a thing, such as "stream", has been closed. It matches [ErrClosed].
func Closed(thing string) error {
	return &described{"the " + thing + " is closed", ErrClosed}
}

// Explain adds a remark to an error from the driver.
func Explain(err error, format string, args ...any) error {
	return fmt.Errorf("%w (%s)", err, fmt.Sprintf(format, args...))
}

// WithRemedy is Explain for a remark that gives the true cause and its remedy. The
// usual advice for the driver's code, which would mislead, is then left out.
func WithRemedy(err error, format string, args ...any) error {
	return remedied{Explain(err, format, args...)}
}

type remedied struct{ error }

func (r remedied) Unwrap() error { return r.error }

// described matches a sentinel error, but has a more exact text.
type described struct {
	text     string
	sentinel error
}

func (d *described) Error() string { return d.text }
func (d *described) Unwrap() error { return d.sentinel }
