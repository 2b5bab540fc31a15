package alloc

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
)

// callers is a call stack, innermost first and padded with zeros.
type callers [32]uintptr

func captureCallers() (c callers) {
	runtime.Callers(2, c[:])
	return c
}

// String lists the frames like a panic does, from the first outside this package.
func (c callers) String() string {
	depth := slices.Index(c[:], 0)
	if depth < 0 {
		depth = len(c)
	}
	here := reflect.TypeFor[callers]().PkgPath() + "."
	var lines []string
	for frames, more := runtime.CallersFrames(c[:depth]), depth > 0; more; {
		var f runtime.Frame
		if f, more = frames.Next(); lines != nil || !strings.HasPrefix(f.Function, here) {
			lines = append(lines, fmt.Sprintf("\t%s\n\t\t%s:%d", f.Function, f.File, f.Line))
		}
	}
	return strings.Join(lines, "\n")
}
