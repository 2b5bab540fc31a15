//go:build !windows

package alloc

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

const filesAttribute = cu.DeviceAttributeHandleTypePosixFileDescriptorSupported

// withSecurity calls fn with no attributes: having the descriptor is the permission.
func withSecurity(sddl *string, fn func(attributes uintptr) error) error {
	if sddl != nil {
		return cudaerr.Unsupported("AccessList is for Windows")
	}
	return fn(0)
}
