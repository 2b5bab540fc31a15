//go:build amd64 || arm64

package main

import (
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A blockedCall is a system call that the filter blocks, and the error that the caller gets.
type blockedCall struct {
	call   uint32
	answer unix.Errno
}

// Each error is one that the driver tolerates. For example, cuInit unlinks the name of a
// socket before binding it, and fails on any error but ENOENT.
var blockedCalls = []blockedCall{
	{unix.SYS_UNLINKAT, unix.ENOENT}, {unix.SYS_MKDIRAT, unix.EEXIST},
	{unix.SYS_MKNODAT, unix.EPERM}, {unix.SYS_SYMLINKAT, unix.EPERM},
	{unix.SYS_FCHMODAT, unix.EPERM}, {unix.SYS_FCHOWNAT, unix.EPERM},
	{unix.SYS_EXECVE, unix.EPERM}, {unix.SYS_EXECVEAT, unix.EPERM},
	{unix.SYS_INIT_MODULE, unix.EPERM}, {unix.SYS_FINIT_MODULE, unix.EPERM},
}

// confine keeps this process from running programs and from altering directories,
// and reports whether it could. Otherwise cuInit loads kernel modules and creates
// device nodes: by itself as root, or else through the setuid nvidia-modprobe.
//
// It installs a seccomp filter. That stops the driver's ordinary behaviour, but it is not a
// sandbox for hostile code.
func confine() bool {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for _, r := range slices.Concat(blockedCalls, legacyBlockedCalls) {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: r.call, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(r.answer)},
		)
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})

	runtime.LockOSThread() // prctl affects one thread, and seccomp then copies its settings to all
	defer runtime.UnlockOSThread()
	if unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != nil {
		return false
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	failed, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	return errno == 0 && failed == 0
}
