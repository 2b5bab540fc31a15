package alloc

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

const filesAttribute = cu.DeviceAttributeHandleTypeWin32HandleSupported

// withSecurity calls fn with the address of the object attributes for shareable
// memory. A nil sddl admits only the current user.
func withSecurity(sddl *string, fn func(attributes uintptr) error) error {
	if sddl == nil {
		user, err := windows.GetCurrentProcessToken().GetTokenUser()
		if err != nil {
			return err
		}
		own := "D:P(A;;GA;;;" + user.User.Sid.String() + ")"
		sddl = &own
	}
	descriptor, err := windows.SecurityDescriptorFromString(*sddl)
	if err != nil {
		return cudaerr.Invalid("the access list %q is not valid SDDL: %v", *sddl, err)
	}
	if list, _, err := descriptor.DACL(); err != nil || list == nil {
		return cudaerr.Invalid("the access list %q has no DACL to say who is admitted", *sddl)
	}
	attributes := &windows.OBJECT_ATTRIBUTES{SecurityDescriptor: descriptor}
	attributes.Length = uint32(unsafe.Sizeof(*attributes))

	// The address travels as an integer, so both must stay where they are.
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(attributes)
	pinner.Pin(descriptor)
	return fn(uintptr(unsafe.Pointer(attributes)))
}
