//go:build !(!nocuda && ((linux && !android && (amd64 || arm64)) || (windows && amd64)))

package main

// bind is not reached where no library loads.
func bind(any, uintptr, string) {}
