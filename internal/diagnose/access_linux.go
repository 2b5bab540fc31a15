package diagnose

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// denied reports whether this process may not use a device node, by its permissions or a
// cgroup's rules. It does not open the node, because that would wake the GPU.
func denied(path string) bool {
	return errors.Is(unix.Access(path, unix.R_OK|unix.W_OK), fs.ErrPermission)
}
