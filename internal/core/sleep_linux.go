package core

import (
	"syscall"
	"time"
)

// preciseSleep sleeps for about d. In an idle process, time.Sleep takes at least a
// millisecond.
func preciseSleep(d time.Duration) {
	t := syscall.NsecToTimespec(d.Nanoseconds())
	_ = syscall.Nanosleep(&t, nil) // a signal only makes it shorter
}
