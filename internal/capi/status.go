package capi

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
)

// A reason is why a function could not be called.
type reason int

const (
	noLibrary reason = iota
	noFunction
)

type failure struct {
	fn     *Func
	reason reason
	err    error // the latest
}

// failures holds an entry for each function and reason that has failed. The
// libraries' own statuses are never negative, so -1-i can stand for list[i].
var failures struct {
	sync.Mutex
	list []failure
}

func report(fn *Func, why reason, err error) int32 {
	failures.Lock()
	defer failures.Unlock()

	i := slices.IndexFunc(failures.list, func(f failure) bool { return f.fn == fn && f.reason == why })
	if i < 0 {
		i = len(failures.list)
		failures.list = append(failures.list, failure{fn: fn, reason: why})
	}
	failures.list[i].err = err
	return int32(-1 - i)
}

func lookup(status int32) (failure, bool) {
	if status >= 0 {
		return failure{}, false
	}
	failures.Lock()
	defer failures.Unlock()

	if i := int(-1 - status); i < len(failures.list) {
		return failures.list[i], true
	}
	return failure{}, false
}

// Cause returns the error behind a status from [Func.Addr], or nil for any other.
func Cause[R ~int32](status R) error {
	f, _ := lookup(int32(status))
	return f.err
}

// Missing reports whether a status says that the library lacks the function.
func Missing[R ~int32](status R) bool {
	f, ok := lookup(int32(status))
	return ok && f.reason == noFunction
}

// Status is a library's Result type.
type Status interface {
	~int32
	error
}

// Codes lists a library's statuses in order of value.
type Codes[R Status] []Code[R]

// A Code is one status.
type Code[R Status] struct {
	Value R
	Err   error // Value as an error, so that returning it does not allocate
	Name  string
}

func (c Codes[R]) find(status R) (Code[R], bool) {
	i, ok := slices.BinarySearchFunc(c, status, func(c Code[R], status R) int { return cmp.Compare(c.Value, status) })
	if !ok {
		return Code[R]{}, false
	}
	return c[i], true
}

// Err returns a status other than success as an error. It does not allocate for
// one that is listed.
func (c Codes[R]) Err(status R) error {
	if code, ok := c.find(status); ok {
		return code.Err
	}
	return status
}

// Name returns a status's C name. One that has none is spelled Result(n).
func (c Codes[R]) Name(status R) string {
	if code, ok := c.find(status); ok {
		return code.Name
	}
	return fmt.Sprintf("Result(%d)", int32(status))
}

// Parse returns the status with a C name.
func (c Codes[R]) Parse(name string) (R, bool) {
	if i := slices.IndexFunc(c, func(c Code[R]) bool { return c.Name == name }); i >= 0 {
		return c[i].Value, true
	}
	return 0, false
}

// Message joins a status's text to its name and number.
func (c Codes[R]) Message(status R, text string) string {
	if Cause(status) != nil {
		return text
	}
	if code, ok := c.find(status); ok {
		return fmt.Sprintf("%s (%s, %d)", text, code.Name, int32(status))
	}
	return fmt.Sprintf("%s (%d)", text, int32(status))
}

// Text looks a status up in a list of descriptions that is indexed by value.
func Text[R ~int32](texts []string, status R) string {
	if status >= 0 && int(status) < len(texts) && texts[status] != "" {
		return texts[status]
	}
	return "a status that this package does not know"
}
