package alu

import (
	"slices"

	"github.com/purecuda/purecuda/internal/ptx"
)

// Modifiers holds the modifiers of an instruction that a decoder has not yet
// taken. One that is left at the end makes the instruction unsupported, so none
// is ever ignored by accident.
type Modifiers struct{ left []string }

// NewModifiers returns all the modifiers of in.
func NewModifiers(in *ptx.Instruction) *Modifiers { return &Modifiers{slices.Clone(in.Modifiers)} }

// Take removes and returns the first modifier that is one of names, or returns "".
func (m *Modifiers) Take(names ...string) string {
	return m.TakeFunc(func(s string) bool { return slices.Contains(names, s) })
}

// TakeFunc removes and returns the first modifier that match accepts, or returns "".
func (m *Modifiers) TakeFunc(match func(string) bool) string {
	i := slices.IndexFunc(m.left, match)
	if i < 0 {
		return ""
	}
	taken := m.left[i]
	m.left = slices.Delete(m.left, i, i+1)
	return taken
}

// Flag takes the modifier, and reports whether it was there.
func (m *Modifiers) Flag(name string) bool { return m.Take(name) != "" }

// Type takes the first modifier that is a type, or returns "".
func (m *Modifiers) Type() ptx.Type {
	return ptx.Type(m.TakeFunc(func(s string) bool {
		switch t := ptx.Type(s); t {
		case u16x2, s16x2, tf32, e4m3x2, e5m2x2:
			return true
		default:
			return t.Size() > 0
		}
	}))
}

// Done reports whether every modifier has been taken.
func (m *Modifiers) Done() bool { return len(m.left) == 0 }

// Types that instructions name, but variables cannot have.
const (
	u16x2  ptx.Type = "u16x2"
	s16x2  ptx.Type = "s16x2"
	tf32   ptx.Type = "tf32"
	e4m3x2 ptx.Type = "e4m3x2"
	e5m2x2 ptx.Type = "e5m2x2"
)
