package main

import "golang.org/x/sys/unix"

// olderRefusals are the calls without "at", which newer architectures lack.
var legacyBlockedCalls = []blockedCall{
	{unix.SYS_UNLINK, unix.ENOENT}, {unix.SYS_MKDIR, unix.EEXIST},
	{unix.SYS_MKNOD, unix.EPERM}, {unix.SYS_SYMLINK, unix.EPERM},
	{unix.SYS_CHMOD, unix.EPERM}, {unix.SYS_CHOWN, unix.EPERM},
}
