//go:build !windows

package capi

// Long is C's long.
type Long = int

// ULong is C's unsigned long.
type ULong = uint
