package staging

import (
	"syscall"
	"time"
	"unsafe"
)

const futexWait, futexWake = 128, 129 // private to this process

// sleep returns when the bell rings, if there is a token, or for no reason.
// The kernel takes the addresses of the counter and the time-out.
func (b *bell) sleep(limit time.Duration) {
	t := syscall.NsecToTimespec(limit.Nanoseconds())
	_, _, _ = syscall.Syscall6(syscall.SYS_FUTEX, uintptr(unsafe.Pointer(&b.tokens)), futexWait, 0, uintptr(unsafe.Pointer(&t)), 0, 0)
}

// ring wakes up to n sleepers.
func (b *bell) ring(n int) {
	if n > 0 {
		_, _, _ = syscall.Syscall(syscall.SYS_FUTEX, uintptr(unsafe.Pointer(&b.tokens)), futexWake, uintptr(n))
	}
}
