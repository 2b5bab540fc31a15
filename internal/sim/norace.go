//go:build !race

package sim

func unordered(fn func()) { fn() }
