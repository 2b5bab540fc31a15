// Package testutil has the helpers that any test in this module may need:
// unwrapping results, and running a test in a child process. It imports nothing
// else from the module. Helpers that need a device are in package gputest.
package testutil

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Must returns a call's value, or ends the test if the call failed. Go cannot
// pass t beside a call's two results, so t comes second:
//
//	s := testutil.Must(dev.NewStream())(t)
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// ErrOf returns the error of a call that also returns a value.
func ErrOf[T any](_ T, err error) error { return err }

// ErrOf2 returns the error of a call that also returns two values.
func ErrOf2[T, U any](_ T, _ U, err error) error { return err }
