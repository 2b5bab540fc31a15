//go:build race

package ffi_test

func init() { racing = true }
