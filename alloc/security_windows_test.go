package alloc

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/ffi"
)

func TestSharedMemoryAdmitsOnlyTheCurrentUser(t *testing.T) {
	admitted := func(sddl *string) (sid string, err error) {
		err = withSecurity(sddl, func(address uintptr) error {
			attributes := (*windows.OBJECT_ATTRIBUTES)(ffi.Pointer(address))
			assert.Zero(t, attributes.Attributes&windows.OBJ_INHERIT)
			list, _, err := attributes.SecurityDescriptor.DACL()
			require.NoError(t, err)
			require.EqualValues(t, 1, list.AceCount)
			var entry *windows.ACCESS_ALLOWED_ACE
			require.NoError(t, windows.GetAce(list, 0, &entry))
			sid = (*windows.SID)(unsafe.Pointer(&entry.SidStart)).String()
			return nil
		})
		return sid, err
	}
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	require.NoError(t, err)
	sid, err := admitted(nil)
	require.NoError(t, err)
	assert.Equal(t, user.User.Sid.String(), sid)

	administrators := "D:P(A;;GA;;;BA)"
	sid, err = admitted(&administrators)
	require.NoError(t, err)
	assert.Equal(t, "S-1-5-32-544", sid)

	for _, bad := range []string{"", "nonsense", "O:BA"} {
		_, err = admitted(&bad)
		assert.ErrorIs(t, err, driver.ErrInvalid, bad)
	}
}
