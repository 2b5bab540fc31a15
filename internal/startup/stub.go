//go:build !cgo && !nocuda && !go1.27 && linux && !android && (amd64 || arm64)

package startup

import (
	"fmt"
	"strings"
	"syscall"
	"unsafe"

	"github.com/purecuda/purecuda/internal/startup/record"
)

// These give data.s the record's layout and version, through go_asm.h.
type linkedRecord record.Record

const recordVersion = record.Version

// program is this program's record. data.s defines it.
var program linkedRecord

// failure says why the stub did not use the loader. It is zero if the stub did, or never ran.
var failure struct {
	reason  string        // continues a sentence that starts with the loader's path
	errno   syscall.Errno // if a system call failed
	message [256]byte     // what the loader printed in the trial, padded with NULs
}

// init reports the stub's failure, now that errors can be allocated. Its reference to the record also
// keeps the linker from discarding the stub.
func init() {
	if failure.reason == "" {
		return
	}
	detail := firstLine(program.Loader[:]) + " " + failure.reason
	if failure.errno != 0 {
		detail += ": " + failure.errno.Error()
	} else if message := firstLine(failure.message[:]); message != "" {
		detail += ": " + message
	}
	noGlibc = fmt.Errorf("%w: %s", ErrNoGlibc, detail)
}

func firstLine(padded []byte) string {
	text, _, _ := strings.Cut(string(padded), "\x00")
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// fail records why the loader cannot be used, and returns false.
func fail(reason string, errno syscall.Errno) bool {
	failure.reason, failure.errno = reason, errno
	return false
}

// entry is the process's entry point. It prepares the little that compiled Go code needs, and calls
// [start].
func entry()

// jump continues at pc with the stack pointer sp, as if the kernel had started the process there.
//
//go:noescape
func jump(pc uintptr, sp unsafe.Pointer)

// Only assembly refers to these, which linters do not read.
var _, _, _, _ = entry, start, endTrial, recordVersion

// start does not return. stack is the initial stack: the arguments, environment and auxiliary vector.
func start(stack unsafe.Pointer) {
	var l loader
	if l.load(uint64(auxValue(stack, atPageSize))) {
		if l.isInstalled() || l.passesTrial(stack) {
			l.run(stack)
		}
		l.unmap()
	}
	clearCgoHooks()
	jump(uintptr(program.Entry), stack)
}

// run describes the original, dynamic program to the loader as the kernel would have, and jumps to the
// loader. That goes on to the Go runtime's entry point when it has loaded libc.
func (l *loader) run(stack unsafe.Pointer) {
	setAuxValue(stack, atHeaders, uintptr(unsafe.Pointer(&program.Headers)))
	setAuxValue(stack, atNumHeaders, uintptr(program.NumHeaders))
	setAuxValue(stack, atLoaderBase, l.base)
	setAuxValue(stack, atEntry, uintptr(program.Entry))
	jump(l.base+uintptr(l.header.entry), stack)
}

// The keys of the auxiliary vector, from getauxval(3).
const (
	atHeaders    = 3 // AT_PHDR
	atNumHeaders = 5 // AT_PHNUM
	atPageSize   = 6 // AT_PAGESZ
	atLoaderBase = 7 // AT_BASE
	atEntry      = 9 // AT_ENTRY
)

// findAux returns the place of a key's value in the auxiliary vector, or nil. The initial stack holds
// argc, the arguments, a nil, the environment, a nil, and then pairs of key and value up to the key 0.
func findAux(stack unsafe.Pointer, key uintptr) *uintptr {
	word := func(i uintptr) *uintptr { return (*uintptr)(unsafe.Add(stack, 8*i)) }
	i := 1 + *word(0) + 1
	for *word(i) != 0 {
		i++
	}
	for i++; *word(i) != 0; i += 2 {
		if *word(i) == key {
			return word(i + 1)
		}
	}
	return nil
}

func auxValue(stack unsafe.Pointer, key uintptr) uintptr {
	if place := findAux(stack, key); place != nil {
		return *place
	}
	return 0
}

func setAuxValue(stack unsafe.Pointer, key, value uintptr) {
	if place := findAux(stack, key); place != nil {
		*place = value
	}
}
