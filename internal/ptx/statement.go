package ptx

import (
	"iter"
	"slices"
	"strings"
)

// Statement is a part of a function's body: an [*Instruction], [*Label],
// [*Variable], [*Block], [*Prototype], [*Targets] or [*Pragma].
type Statement interface{ statement() }

func (*Instruction) statement() {}
func (*Label) statement()       {}
func (*Variable) statement()    {}
func (*Block) statement()       {}
func (*Prototype) statement()   {}
func (*Targets) statement()     {}
func (*Pragma) statement()      {}

// Block is a list of statements in braces. It is the scope of the variables
// and labels that it declares.
type Block struct{ Statements []Statement }

// All yields the statements of b and of the blocks inside it, in the order of
// the text. A nil block has none.
func (b *Block) All() iter.Seq[Statement] {
	return func(yield func(Statement) bool) { b.walk(yield) }
}

func (b *Block) walk(yield func(Statement) bool) bool {
	if b == nil {
		return true
	}
	for _, s := range b.Statements {
		if !yield(s) {
			return false
		}
		if inner, ok := s.(*Block); ok && !inner.walk(yield) {
			return false
		}
	}
	return true
}

// Instruction is one instruction. In
//
//	@!%p1 ld.global.L1::evict_last.u32 %r1, [%rd1+4];
//
// the opcode is "ld" and the modifiers are "global", "L1::evict_last" and "u32".
type Instruction struct {
	Guard     Guard
	Opcode    string
	Modifiers []string // may be shared between instructions, so copy it before changing it
	Operands  []Operand
	Line      int
	Loc       Loc // from the latest .loc in the function, or zero
}

// NewInstruction makes an instruction from a mnemonic such as "add.s32".
func NewInstruction(mnemonic string, operands ...Operand) *Instruction {
	opcode, modifiers, found := strings.Cut(mnemonic, ".")
	in := &Instruction{Opcode: opcode, Operands: operands}
	if found {
		in.Modifiers = strings.Split(modifiers, ".")
	}
	return in
}

// Mnemonic returns the opcode with its modifiers, such as "add.s32".
func (in *Instruction) Mnemonic() string {
	if len(in.Modifiers) == 0 {
		return in.Opcode
	}
	return in.Opcode + "." + strings.Join(in.Modifiers, ".")
}

// Has reports whether the instruction has the modifier.
func (in *Instruction) Has(modifier string) bool { return slices.Contains(in.Modifiers, modifier) }

// Guard is the predicate of "@p" or "@!p". With the zero value an instruction always runs.
type Guard struct {
	Predicate Name
	Negated   bool
}

// Position is a place in a source file. File is the index of a [File].
type Position struct{ File, Line, Column int }

// Loc is a .loc directive: the source that instructions were compiled from.
type Loc struct {
	Position
	// Inlined code names its function, as a label in the debug_str section with
	// an optional offset ("$L__info_string0+4"), and the place of the call.
	Function  string
	InlinedAt Position
}

// Label is a target for branches.
type Label struct {
	Name string
	Line int
}

// Prototype is a .callprototype: the signature that an indirect call names.
type Prototype struct {
	Name            string
	Results, Params []*Variable
	Directives      []Directive
	Line            int
}

// Targets is a named list of labels (.branchtargets) or of functions (.calltargets).
type Targets struct {
	Name  string
	Calls bool
	Names []string
	Line  int
}
