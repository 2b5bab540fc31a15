package driver

import (
	"unsafe"

	"github.com/purecuda/purecuda/internal/core"
)

// These are the conversions of internal/bridge, which says why they are safe. That
// package imports this one, so it cannot be used here.

func (d *Device) core() *core.Device { return (*core.Device)(unsafe.Pointer(d)) }
func (s *Stream) core() *core.Stream { return (*core.Stream)(unsafe.Pointer(s)) }

func publicDevice(d *core.Device) *Device { return (*Device)(unsafe.Pointer(d)) }
func publicStream(s *core.Stream) *Stream { return (*Stream)(unsafe.Pointer(s)) }
