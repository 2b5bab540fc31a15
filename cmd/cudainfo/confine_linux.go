//go:build amd64 || arm64

package main

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// confine keeps this process from running programs and from altering directories,
// and reports whether it could. Left alone, cuInit loads kernel modules and creates
// device nodes: by itself as root, and otherwise through the setuid nvidia-modprobe.
//
// It is a seccomp filter that restrains a well-meaning library, not a sandbox.
func confine() bool {
	refused := append([]uint32{
		unix.SYS_EXECVE, unix.SYS_EXECVEAT, unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE,
		unix.SYS_MKNODAT, unix.SYS_MKDIRAT, unix.SYS_SYMLINKAT, unix.SYS_UNLINKAT, unix.SYS_FCHMODAT, unix.SYS_FCHOWNAT,
	}, olderCalls...)
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for i, call := range refused {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jt: uint8(len(refused) - i)})
	}
	filter = append(filter,
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
	)

	runtime.LockOSThread() // the first call is of one thread, and the second spreads it to all
	defer runtime.UnlockOSThread()
	if unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != nil {
		return false
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	failed, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	return errno == 0 && failed == 0
}
