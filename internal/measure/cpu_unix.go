//go:build unix

package measure

import (
	"syscall"
	"time"
)

// CPUTime returns the processor time that all threads of this process have taken.
func CPUTime() time.Duration {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // fails only for a bad argument
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}
