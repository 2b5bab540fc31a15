package loader

import (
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
