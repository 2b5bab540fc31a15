package core

import (
	"syscall"
	"time"
)

// nap sleeps for less than time.Sleep can, which in an idle process is a millisecond.
func nap(d time.Duration) {
	t := syscall.NsecToTimespec(d.Nanoseconds())
	_ = syscall.Nanosleep(&t, nil) // a signal only makes it shorter
}
