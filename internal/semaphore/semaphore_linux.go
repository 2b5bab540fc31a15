package semaphore

import (
	"syscall"
	"time"
	"unsafe"
)

const futexWait, futexWake = 128, 129 // private to this process

type system struct{} //nolint:unused // other systems keep a channel here

// sleep returns true if there may be a token now, and false on the timeout or a
// signal. It uses unsafe because futex takes the addresses of the counter and the timeout.
func (s *Semaphore) sleep(timeout time.Duration) bool {
	t := syscall.NsecToTimespec(timeout.Nanoseconds())
	_, _, err := syscall.Syscall6(syscall.SYS_FUTEX, uintptr(unsafe.Pointer(&s.tokens)), futexWait, 0, uintptr(unsafe.Pointer(&t)), 0, 0)
	return err == 0 || err == syscall.EAGAIN
}

// Wake wakes up to n sleepers.
func (s *Semaphore) Wake(n int) {
	if n > 0 {
		_, _, _ = syscall.Syscall(syscall.SYS_FUTEX, uintptr(unsafe.Pointer(&s.tokens)), futexWake, uintptr(n))
	}
}
