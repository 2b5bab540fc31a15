package loader

import (
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/version"
)

// The libraries of [catalog.All].
var (
	Driver   = &Library{Library: catalog.Driver}
	Runtime  = &Library{Library: catalog.Runtime}
	NVRTC    = &Library{Library: catalog.NVRTC}
	NVML     = &Library{Library: catalog.NVML}
	CUBLAS   = &Library{Library: catalog.CUBLAS}
	CUBLASLt = &Library{Library: catalog.CUBLASLt}
	NCCL     = &Library{Library: catalog.NCCL}
)

// For returns the library that an entry describes. For one of [catalog.All] it is always the same.
func For(entry *catalog.Library) *Library {
	known := []*Library{Driver, Runtime, NVRTC, NVML, CUBLAS, CUBLASLt, NCCL}
	if i := slices.IndexFunc(known, func(l *Library) bool { return l.Library == entry }); i >= 0 {
		return known[i]
	}
	return &Library{Library: entry}
}

// identify asks an open library for its version, and refuses a stub or some other library.
func identify(info *Info, probe catalog.Probe) error {
	fn := ffi.Lookup(info.Handle, probe.Symbol)
	if fn == 0 {
		return fmt.Errorf("it is some other library: it has no %s", probe.Symbol)
	}
	var status uint32
	switch info.Version, info.Release, status = callProbe(fn, probe.Form); status {
	case 0:
		return nil
	case probe.StubStatus:
		return ErrStub
	default:
		return fmt.Errorf("%s failed with error %d", probe.Symbol, int32(status))
	}
}

// callProbe returns the values for [Info.Version] and [Info.Release].
func callProbe(fn uintptr, form catalog.ProbeForm) (v int, release string, status uint32) {
	n := new([3]int32) // major, minor and patch
	switch form {
	case catalog.Packed:
		status = ffi.Call6(fn, uintptr(unsafe.Pointer(&n[0])), 0, 0, 0, 0, 0)
		return int(n[0]), version.String(int(n[0])), status
	case catalog.MajorMinor:
		status = ffi.Call6(fn, uintptr(unsafe.Pointer(&n[0])), uintptr(unsafe.Pointer(&n[1])), 0, 0, 0, 0)
		v = version.Of(int(n[0]), int(n[1]))
		return v, version.String(v), status
	case catalog.Text:
		text := new([128]byte)
		status = ffi.Call6(fn, uintptr(unsafe.Pointer(text)), uintptr(len(text)-1), 0, 0, 0, 0)
		release = ffi.GoString(&text[0])
		major, _, _ := strings.Cut(release, ".")
		return version.Parse(major + ".0"), release, status
	case catalog.ByProperty:
		for i := 0; i < len(n) && status == 0; i++ {
			status = ffi.Call6(fn, uintptr(i), uintptr(unsafe.Pointer(&n[i])), 0, 0, 0, 0)
		}
	case catalog.VersionCode:
		status = ffi.Call6(fn, uintptr(unsafe.Pointer(&n[0])), 0, 0, 0, 0, 0)
		*n = [3]int32{n[0] / 10000, n[0] / 100 % 100, n[0] % 100}
	}
	return version.Of(int(n[0]), int(n[1])), fmt.Sprintf("%d.%d.%d", n[0], n[1], n[2]), status
}
