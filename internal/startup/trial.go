//go:build !cgo && !nocuda && !go1.27 && linux && !android && (amd64 || arm64)

package startup

import (
	"syscall"
	"unsafe"
)

// trialSeconds is how much CPU time a trial may take, in case a damaged loader never ends. A sound one
// takes about a millisecond. There is no limit on waiting, so a slow disk cannot cost a program its GPU.
const trialSeconds = 2

// trialDynamic replaces the program's dynamic section in the trial.
var trialDynamic [64]dynamicEntry

// trialPreinit is an array of one function pointer, to [endTrial]. data.s defines it.
var trialPreinit uintptr

// endTrial is a C function. It writes a NUL to standard error, which tells the parent that the trial has
// succeeded, and exits.
func endTrial()

// passesTrial reports whether the loader can load the program's libraries and bind its symbols, by
// letting it do that in a child process. Where no child can be started, it trusts the loader.
//
// The verdict comes through a pipe, since the exit status is lost if this process ignores SIGCHLD.
func (l *loader) passesTrial(stack unsafe.Pointer) bool {
	var pipe [2]int32
	if _, errno := sys(syscall.SYS_PIPE2, uintptr(unsafe.Pointer(&pipe)), 0, 0, 0); errno != 0 {
		return true
	}
	readEnd, writeEnd := uintptr(pipe[0]), uintptr(pipe[1])

	child, errno := sys(syscall.SYS_CLONE, uintptr(syscall.SIGCHLD), 0, 0, 0) // fork
	if errno == 0 && child == 0 {
		prepareTrial(writeEnd)
		l.run(stack)
	}
	closeFile(writeEnd)
	passed := true
	if errno == 0 {
		passed = readVerdict(readEnd)
		sysTry(syscall.SYS_WAIT4, child, 0, 0)
	}
	closeFile(readEnd)
	return passed || fail(trialFails, 0)
}

// prepareTrial runs in the child. It makes sure that the trial ends, and leaves no trace.
func prepareTrial(output uintptr) {
	sysTry(syscall.SYS_DUP3, output, 1, 0)
	sysTry(syscall.SYS_DUP3, output, 2, 0)
	sysTry(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0) // no core file
	limit := syscall.Rlimit{Cur: trialSeconds, Max: trialSeconds}
	sysTry(syscall.SYS_PRLIMIT64, 0, syscall.RLIMIT_CPU, uintptr(unsafe.Pointer(&limit)))

	// The loader calls a program's preinit functions after it has loaded everything, but before the
	// libraries' constructors. Ending there means that those of LD_PRELOAD run only in the real process.
	trialDynamic[0] = dynamicEntry{dtPreinitArray, uint64(uintptr(unsafe.Pointer(&trialPreinit)))}
	trialDynamic[1] = dynamicEntry{dtPreinitArraySize, uint64(unsafe.Sizeof(trialPreinit))}
	trialDynamic[2] = dynamicEntry{tag: dtBindNow}
	for i := range program.Headers {
		if p := &program.Headers[i]; p.Type == ptDynamic {
			copy(trialDynamic[3:], unsafe.Slice((*dynamicEntry)(pointer(uintptr(p.Vaddr))), p.Filesz/uint64(unsafe.Sizeof(dynamicEntry{}))))
			p.Vaddr = uint64(uintptr(unsafe.Pointer(&trialDynamic)))
			p.Filesz, p.Memsz = uint64(unsafe.Sizeof(trialDynamic)), uint64(unsafe.Sizeof(trialDynamic))
		}
	}
}

// readVerdict reads the child's output to its end, and reports whether the last byte was the NUL of
// [endTrial]. It keeps the start of the output in failure.message.
func readVerdict(fd uintptr) (passed bool) {
	var buffer [256]byte
	kept := 0
	for {
		n, errno := sys(syscall.SYS_READ, fd, uintptr(unsafe.Pointer(&buffer)), uintptr(len(buffer)), 0)
		if errno != 0 || n == 0 {
			return passed
		}
		kept += copy(failure.message[kept:], buffer[:n])
		passed = buffer[n-1] == 0
	}
}
