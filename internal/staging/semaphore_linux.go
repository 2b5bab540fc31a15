package staging

import (
	"syscall"
	"time"
	"unsafe"
)

const futexWait, futexWake = 128, 129 // private to this process

// sleep returns on wake, on the timeout, at once if there is a token, or spuriously. It
// uses unsafe because futex takes the addresses of the counter and the timeout.
func (s *semaphore) sleep(timeout time.Duration) {
	t := syscall.NsecToTimespec(timeout.Nanoseconds())
	_, _, _ = syscall.Syscall6(syscall.SYS_FUTEX, uintptr(unsafe.Pointer(&s.tokens)), futexWait, 0, uintptr(unsafe.Pointer(&t)), 0, 0)
}

// wake wakes up to n sleepers.
func (s *semaphore) wake(n int) {
	if n > 0 {
		_, _, _ = syscall.Syscall(syscall.SYS_FUTEX, uintptr(unsafe.Pointer(&s.tokens)), futexWake, uintptr(n))
	}
}
