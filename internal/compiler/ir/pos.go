package ir

import (
	"fmt"
	"strings"
)

// Pos is a place in Go source, and the chain of calls that leads there.
type Pos struct {
	File         string
	Line, Column int
	Func         string
	Library      bool // in the standard library or package kernel
	Caller       *Pos
}

// User returns the innermost place in the chain that is in the user's own code.
func (p *Pos) User() *Pos {
	for p.Library && p.Caller != nil {
		p = p.Caller
	}
	return p
}

func (p *Pos) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// Error says why a kernel cannot be compiled.
type Error struct {
	Pos     *Pos
	Problem string
	Remedy  string // what to write instead
}

// Errorf returns an error whose problem is formatted as by [fmt.Sprintf].
func Errorf(pos *Pos, remedy, format string, args ...any) *Error {
	return &Error{pos, fmt.Sprintf(format, args...), remedy}
}

func (e *Error) Error() string {
	const longestChain = 20
	var b strings.Builder
	fmt.Fprintf(&b, "%v: %s", e.Pos.User(), e.Problem)
	for p, n := e.Pos, 0; p != nil; p, n = p.Caller, n+1 {
		switch {
		case n == 0:
			fmt.Fprintf(&b, "\n\tin %s at %s:%d", p.Func, p.File, p.Line)
		case n < longestChain || p.Caller == nil:
			fmt.Fprintf(&b, "\n\tcalled by %s at %s:%d", p.Func, p.File, p.Line)
		case n == longestChain:
			b.WriteString("\n\t...")
		}
	}
	fmt.Fprintf(&b, "\n\tinstead: %s", e.Remedy)
	return b.String()
}
