//go:build (amd64 || arm64) && !noasm

package callsite

// Stack returns a hash of the return addresses of the caller's innermost 64 frames.
//
// It follows frame pointers, and only upwards within the goroutine's own stack. So it stops
// safely at a call from C, whose frames are on another stack.
func Stack() uint64

// Goroutine returns a number that no other running goroutine has.
func Goroutine() uint64
