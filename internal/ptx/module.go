// Package ptx holds the syntax tree of PTX, NVIDIA's virtual instruction set,
// with a reader and a printer.
//
// The tree follows the grammar and knows little about meaning: an instruction
// is an opcode, modifiers and operands, and names are not resolved. Keywords
// are stored without their leading dot, and constant expressions are folded.
// A Line field is the line in the PTX text, counted from 1. The printer
// ignores it.
package ptx

import (
	"fmt"
	"iter"
)

// Module is one PTX file.
type Module struct {
	Version       Version
	Target        string   // such as "sm_90a" or "compute_80"
	TargetOptions []string // such as "debug" or "texmode_independent"
	AddressSize   int      // 32 or 64, or 0 if the module does not say
	Decls         []Decl   // in the order of the text: PTX declares a name before using it
}

// Version is a version of the PTX instruction set, as 10*major + minor.
type Version int

func (v Version) String() string { return fmt.Sprintf("%d.%d", v/10, v%10) }

// Decl is a declaration at the top level of a module: a [*Function],
// [*Variable], [*File], [*Alias], [*Section] or [*Pragma].
type Decl interface{ decl() }

func (*Function) decl() {}
func (*Variable) decl() {}
func (*File) decl()     {}
func (*Alias) decl()    {}
func (*Section) decl()  {}
func (*Pragma) decl()   {}

// Functions yields the module's kernels and device functions, including those
// that are only declared.
func (m *Module) Functions() iter.Seq[*Function] { return declsOfType[*Function](m) }

// Variables yields the variables declared outside any function.
func (m *Module) Variables() iter.Seq[*Variable] { return declsOfType[*Variable](m) }

// Files yields the source files that locations refer to.
func (m *Module) Files() iter.Seq[*File] { return declsOfType[*File](m) }

// Aliases yields the module's .alias directives.
func (m *Module) Aliases() iter.Seq[*Alias] { return declsOfType[*Alias](m) }

func declsOfType[T Decl](m *Module) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, d := range m.Decls {
			if t, ok := d.(T); ok && !yield(t) {
				return
			}
		}
	}
}

// Linkage says whether other modules can see a name.
type Linkage string

// The linkages. The zero value keeps a name inside its module.
const (
	Visible Linkage = "visible"
	Extern  Linkage = "extern"
	Weak    Linkage = "weak"
	Common  Linkage = "common"
)

// Function is a kernel (.entry) or a device function (.func).
type Function struct {
	Linkage    Linkage
	Kernel     bool
	Attributes []Attribute
	Name       string
	Results    []*Variable
	Params     []*Variable
	Directives []Directive // those between the parameters and the body
	Pragmas    []string    // likewise
	Body       *Block      // nil if the function is only declared
	Line       int
}

// Directive tunes a function, as in ".maxntid 256, 1, 1" or ".noreturn".
type Directive struct {
	Name string
	Args []int
}

// Directive returns the arguments of the named directive, and whether f has it.
func (f *Function) Directive(name string) (args []int, ok bool) {
	for _, d := range f.Directives {
		if d.Name == name {
			args, ok = d.Args, true
		}
	}
	return args, ok
}

// Dims returns the sizes along x, y and z of a directive such as "reqntid". One
// that is left out is 1, and all are 0 if f does not have the directive.
func (f *Function) Dims(directive string) (dims [3]uint32) {
	if args, ok := f.Directive(directive); ok {
		dims = [3]uint32{1, 1, 1}
		for i, n := range args[:min(len(args), len(dims))] {
			dims[i] = uint32(n)
		}
	}
	return dims
}

// Attribute is an item of ".attribute(...)": "managed", or "unified" with two arguments.
type Attribute struct {
	Name string
	Args []uint64
}

// File is a .file directive, which gives a source file its number.
type File struct {
	Index           int
	Name            string
	Timestamp, Size uint64 // optional
}

// Alias is an .alias directive: Name is another name for the function Target.
type Alias struct {
	Name, Target string
	Line         int
}

// Section is a section of debugging data, which is kept as text.
type Section struct {
	Name string // such as "debug_info"
	Text string // everything between the braces
}

// Pragma is a .pragma directive.
type Pragma struct{ Values []string }
