// Package isolate runs a function on a goroutine of its own, so that the caller
// survives if the function panics or calls runtime.Goexit, as t.Fatal does, and
// need not wait if it blocks.
package isolate

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync/atomic"

	"github.com/purecuda/purecuda/internal/cudaerr"
)

// ErrGoexit is the error of a function that called runtime.Goexit.
var ErrGoexit = cudaerr.Invalid("the function ended its goroutine with runtime.Goexit")

// PanicError turns a recovered value into an error with the stack of the panic.
// Call it from the deferred function that recovered.
func PanicError(recovered any) error { return fmt.Errorf("panic: %v\n%s", recovered, debug.Stack()) }

// Call waits for fn, and returns its error, or an error for its panic or Goexit.
func Call(fn func() error) error {
	result := make(chan error, 1)
	go func() {
		err := ErrGoexit
		defer func() {
			if p := recover(); p != nil {
				err = PanicError(p)
			}
			result <- err
		}()
		err = fn()
	}()
	return <-result
}

// CallContext calls a function that may block and cannot be cancelled, and returns
// ctx.Err() if ctx ends first. fn then goes on, and if it succeeds, its result is
// given to discard, unless that is nil. A panic or Goexit in fn is repeated in the
// caller if that is still waiting, and otherwise ignored.
//
// If ctx has already ended, fn is not called. If it never can, fn is called directly.
func CallContext[T any](ctx context.Context, fn func() (T, error), discard func(T)) (T, error) {
	var zero T
	if ctx.Done() == nil {
		return fn()
	}
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	// result has no buffer, so exactly one side ends up with the value.
	result, abandoned := make(chan outcome[T]), make(chan struct{})
	go func() {
		var o outcome[T]
		defer func() {
			o.panicked = recover()
			select {
			case result <- o:
			case <-abandoned:
				defer abandonedCalls.Add(-1)
				if o.returned && o.err == nil && discard != nil {
					_ = Call(func() error { discard(o.value); return nil }) // nobody is left to tell
				}
			}
		}()
		o.value, o.err = fn()
		o.returned = true
	}()
	select {
	case o := <-result:
		if o.panicked != nil {
			panic(o.panicked)
		}
		if !o.returned {
			runtime.Goexit()
		}
		return o.value, o.err
	case <-ctx.Done():
		abandonedCalls.Add(1)
		close(abandoned)
		return zero, ctx.Err()
	}
}

var abandonedCalls atomic.Int32

// Abandoned reports whether a function that [CallContext] has stopped waiting for is
// still running, or its result has yet to be discarded.
func Abandoned() bool { return abandonedCalls.Load() > 0 }

// outcome is how a function ended. If it neither returned nor panicked, it called Goexit.
type outcome[T any] struct {
	value    T
	err      error
	returned bool
	panicked any
}
