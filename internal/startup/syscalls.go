//go:build !cgo && !nocuda && !go1.27 && linux && !android && (amd64 || arm64)

package startup

import (
	"syscall"
	"unsafe"
)

// sys makes a system call with up to four arguments, again if it is interrupted. The stub's stack never
// moves, so the arguments may be addresses of its variables.
func sys(number, a0, a1, a2, a3 uintptr) (uintptr, syscall.Errno) {
	for {
		result, _, errno := syscall.RawSyscall6(number, a0, a1, a2, a3, 0, 0)
		if errno != syscall.EINTR {
			return result, errno
		}
	}
}

// sysTry is [sys] for a call whose failure makes no difference to what the stub does next.
func sysTry(number, a0, a1, a2 uintptr) { _, _ = sys(number, a0, a1, a2, 0) }

// open opens the file at a NUL-terminated path for reading, and fills in stat.
func open(path *byte, stat *syscall.Stat_t) (fd uintptr, errno syscall.Errno) {
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	const flags = syscall.O_RDONLY | syscall.O_CLOEXEC | syscall.O_NONBLOCK | syscall.O_NOCTTY
	atWorkingDir := -100 // AT_FDCWD
	if fd, errno = sys(syscall.SYS_OPENAT, uintptr(atWorkingDir), uintptr(unsafe.Pointer(path)), flags, 0); errno != 0 {
		return 0, errno
	}
	if _, errno = sys(syscall.SYS_FSTAT, fd, uintptr(unsafe.Pointer(stat)), 0, 0); errno != 0 {
		closeFile(fd)
	}
	return fd, errno
}

func closeFile(fd uintptr) { sysTry(syscall.SYS_CLOSE, fd, 0, 0) }

// mmap makes a private mapping.
func mmap(addr uintptr, size uint64, prot, flags, fd uintptr, offset uint64) (uintptr, syscall.Errno) {
	addr, _, errno := syscall.RawSyscall6(syscall.SYS_MMAP, addr, uintptr(size), prot, flags|syscall.MAP_PRIVATE, fd, uintptr(offset))
	return addr, errno
}

// pointer converts the address of memory that Go does not manage.
func pointer(addr uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&addr)) }
