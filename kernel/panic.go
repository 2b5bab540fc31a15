package kernel

import (
	"fmt"
	"path"
	"reflect"
	"runtime"
	"strings"
)

// PanicError says that a thread of a kernel panicked. If several did, it
// describes one of them.
//
// The thread ended there and the others went on, so the kernel's results are
// incomplete. Nothing else is harmed, and the GPU can be used as before.
type PanicError struct {
	Kernel        string
	File          string // the source file's name, without its folder
	Line          int
	Message       string // such as "index out of range [100] with length 100"
	Block, Thread Dim
}

func (e *PanicError) Error() string {
	return fmt.Sprintf("%s:%d: %s (kernel %s, block %v, thread %v)", e.File, e.Line, e.Message, e.Kernel, e.Block, e.Thread)
}

// describePanic words a recovered value as the compiler does for a GPU.
func describePanic(value any) string {
	switch v := value.(type) {
	case runtime.Error:
		return strings.TrimPrefix(v.Error(), "runtime error: ")
	case deadlock:
		return string(v)
	}
	return fmt.Sprint("panic: ", value)
}

// panicSite returns the innermost line of the user's code on the stack of a
// goroutine that is running a deferred call of this package during a panic.
func panicSite() (file string, line int) {
	ours := reflect.TypeFor[Thread]().PkgPath() + "."
	var pcs [64]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(1, pcs[:])])
	for more := true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if !strings.HasPrefix(f.Function, ours) && !strings.HasPrefix(f.Function, "runtime.") {
			return path.Base(f.File), f.Line
		}
	}
	return "", 0
}
