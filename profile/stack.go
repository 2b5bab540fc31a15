package profile

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/purecuda/purecuda/internal/callsite"
)

// stack is the return addresses of a call, innermost first and padded with zeros.
type stack [48]uintptr

// stackTable keeps one copy of each stack, so that stacks can be compared as pointers.
type stackTable struct {
	mu     sync.RWMutex
	stacks map[uint64]*stack // by their hash
}

// callers returns the stack of the code that has called an observer's method.
func (t *stackTable) callers() *stack {
	hash := callsite.Stack()
	t.mu.RLock()
	known := t.stacks[hash]
	t.mu.RUnlock()
	if known != nil {
		return known
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stacks[hash] == nil {
		if t.stacks == nil {
			t.stacks = map[uint64]*stack{}
		}
		t.stacks[hash] = new(stack)
		runtime.Callers(4, t.stacks[hash][:]) // past Callers, this, that method, and core's call of it
	}
	return t.stacks[hash]
}

// frames returns the stack from the innermost call that is not this module's own, so
// that the user's function is the one that a profile charges. A stack that is all this
// module's, as that of a pipeline's goroutine is, stays whole.
func (s *stack) frames() []runtime.Frame {
	depth := slices.Index(s[:], 0)
	if depth < 0 {
		depth = len(s)
	}
	var all []runtime.Frame
	for frames, more := runtime.CallersFrames(s[:depth]), depth > 0; more; {
		var f runtime.Frame
		if f, more = frames.Next(); f.Function != "runtime.goexit" {
			all = append(all, f)
		}
	}
	return all[max(0, slices.IndexFunc(all, isUsers)):]
}

var modulePath = strings.TrimSuffix(reflect.TypeFor[stack]().PkgPath(), "profile")

func isUsers(f runtime.Frame) bool {
	name, ours := strings.CutPrefix(f.Function, modulePath)
	return !ours || strings.HasPrefix(name, "examples/") || strings.HasSuffix(f.File, "_test.go")
}
