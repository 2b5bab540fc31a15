//go:build race

package sim

import "runtime"

// unordered runs fn without letting the race detector learn any ordering from it.
func unordered(fn func()) {
	runtime.RaceDisable()
	fn()
	runtime.RaceEnable()
}
