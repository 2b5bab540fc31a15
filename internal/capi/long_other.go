//go:build !windows

package capi

// Long is C's long.
type Long = int
