//go:build noasm

package ffi_test

func init() { trampolines = false }
