package main

import "golang.org/x/sys/unix"

// olderCalls are the forms without "at", which newer architectures lack.
var olderCalls = []uint32{unix.SYS_MKNOD, unix.SYS_MKDIR, unix.SYS_SYMLINK, unix.SYS_UNLINK, unix.SYS_CHMOD, unix.SYS_CHOWN}
