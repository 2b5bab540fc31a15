// Package bridge converts between the opaque types of package driver and the types
// of package core that they wrap, for the other packages of this module.
//
// A driver.Device is a struct that holds a core.Device and nothing else, and
// likewise for streams. So a pointer to one is a pointer to the other, and the
// conversions cost nothing, keep nil, and keep equal pointers equal. They need
// unsafe because the wrapped field is unexported.
package bridge

import (
	"unsafe"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/core"
)

// These stop compiling if a public type gains a field that takes room.
var (
	_ [unsafe.Sizeof(driver.Device{})]byte = [unsafe.Sizeof(core.Device{})]byte{}
	_ [unsafe.Sizeof(driver.Stream{})]byte = [unsafe.Sizeof(core.Stream{})]byte{}
)

// CoreDevice returns the device inside d.
func CoreDevice(d *driver.Device) *core.Device { return (*core.Device)(unsafe.Pointer(d)) }

// PublicDevice is the inverse of [CoreDevice].
func PublicDevice(d *core.Device) *driver.Device { return (*driver.Device)(unsafe.Pointer(d)) }

// CoreStream returns the stream inside s.
func CoreStream(s *driver.Stream) *core.Stream { return (*core.Stream)(unsafe.Pointer(s)) }

// PublicStream is the inverse of [CoreStream].
func PublicStream(s *core.Stream) *driver.Stream { return (*driver.Stream)(unsafe.Pointer(s)) }
