package diagnose

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// denied asks without opening, which would wake the GPU. A cgroup's refusal shows too.
func denied(path string) bool {
	return errors.Is(unix.Access(path, unix.R_OK|unix.W_OK), fs.ErrPermission)
}
