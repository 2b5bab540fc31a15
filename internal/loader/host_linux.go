package loader

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func systemDir() string { return "" }

// privileged reports whether the program is setuid or setgid, or gained capabilities at its start.
func privileged() bool {
	const atSecure = 23
	auxv, _ := unix.Auxv() // if that fails, comparing the user and group IDs below still detects setuid
	for _, entry := range auxv {
		if entry[0] == atSecure {
			return entry[1] != 0
		}
	}
	return os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid()
}

// explainSystemError adds what the system's loader leaves out about a well-formed library.
func explainSystemError(path string, err error) error {
	var mount unix.Statfs_t
	if unix.Statfs(path, &mount) == nil && mount.Flags&unix.ST_NOEXEC != 0 {
		return fmt.Errorf("its file system is mounted with noexec (%w)", err)
	}
	return err
}
