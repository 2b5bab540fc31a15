//go:build !(!nocuda && ((linux && !android && (amd64 || arm64)) || (windows && amd64)))

package ffi

import "errors"

// Supported reports whether this build can load and call C libraries.
const Supported = false

// notSupported is CUDA's own status for an operation that the system cannot do.
const notSupported = 801

func call6(*frame6) uint32       { return notSupported }
func call16(*frame16) uint32     { return notSupported }
func callIn(*scopedFrame) uint32 { return notSupported }

func callWide(*wideFrame, floatUse) uint32                    { return notSupported }
func callWideIn(*Scope, uintptr, *wideFrame, floatUse) uint32 { return notSupported }

func register(any, uintptr) {}

// NewCallback returns 0 in this build.
func NewCallback(any) uintptr { return 0 }

// Open fails in this build.
func Open(string) (uintptr, error) { return 0, errors.ErrUnsupported }

// Loaded returns 0 in this build.
func Loaded(string) uintptr { return 0 }

// Lookup returns 0 in this build.
func Lookup(uintptr, string) uintptr { return 0 }

// Path returns "" in this build.
func Path(uintptr) string { return "" }

// Close does nothing in this build.
func Close(uintptr) {}
