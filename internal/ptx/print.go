package ptx

import (
	"fmt"
	"strconv"
	"strings"
)

// String returns the module as PTX text. [Parse] reads it back as the same tree,
// apart from line numbers.
func (m *Module) String() string {
	var p printer
	p.printf(".version %s\n.target %s\n", m.Version, strings.Join(append([]string{m.Target}, m.TargetOptions...), ", "))
	if m.AddressSize != 0 {
		p.printf(".address_size %d\n", m.AddressSize)
	}
	afterFunction := true
	for _, d := range m.Decls {
		_, isFunction := d.(*Function)
		if isFunction || afterFunction {
			p.print("\n")
		}
		afterFunction = isFunction
		p.declaration(d)
		p.print("\n")
	}
	return p.text.String()
}

// String returns the instruction as PTX text, with its semicolon.
func (in *Instruction) String() string {
	var p printer
	p.instruction(in)
	return p.text.String()
}

// Format returns an operand as PTX text.
func Format(o Operand) string {
	var p printer
	p.operand(o)
	return p.text.String()
}

type printer struct {
	text    strings.Builder
	depth   int
	loc     Loc               // the latest .loc in this function
	located map[Position]bool // every .loc in this function
}

func (p *printer) print(parts ...string) {
	for _, s := range parts {
		p.text.WriteString(s)
	}
}

func (p *printer) printf(format string, args ...any) { fmt.Fprintf(&p.text, format, args...) }

func printList[T any](p *printer, items []T, printItem func(T)) {
	for i, item := range items {
		if i > 0 {
			p.print(", ")
		}
		printItem(item)
	}
}

// quoted prints a string. PTX has no escapes, so a byte that a string cannot
// hold is written as in a URL.
func (p *printer) quoted(s string) {
	p.print(`"`)
	for _, c := range []byte(s) {
		if c == '"' || c >= 0x80 {
			p.printf("%%%02X", c)
		} else {
			p.text.WriteByte(c)
		}
	}
	p.print(`"`)
}

func (p *printer) declaration(d Decl) {
	switch d := d.(type) {
	case *Function:
		p.function(d)
	case *Variable:
		p.variable(d)
		p.print(";")
	case *File:
		p.printf(".file %d ", d.Index)
		p.quoted(d.Name)
		if d.Timestamp != 0 || d.Size != 0 {
			p.printf(", %d, %d", d.Timestamp, d.Size)
		}
	case *Alias:
		p.print(".alias ", d.Name, ", ", d.Target, ";")
	case *Section:
		p.print(".section .", d.Name, " {", d.Text, "}")
	case *Pragma:
		p.pragma(d.Values)
	}
}

func (p *printer) pragma(values []string) {
	p.print(".pragma ")
	printList(p, values, p.quoted)
	p.print(";")
}

func (p *printer) linkage(l Linkage) {
	if l != "" {
		p.print(".", string(l), " ")
	}
}

func (p *printer) attributes(list []Attribute) {
	if len(list) == 0 {
		return
	}
	p.print(".attribute(")
	printList(p, list, func(a Attribute) {
		p.print(".", a.Name)
		if len(a.Args) > 0 {
			p.print("(")
			printList(p, a.Args, func(n uint64) { p.printf("%#x", n) })
			p.print(")")
		}
	})
	p.print(") ")
}

func (p *printer) function(f *Function) {
	p.linkage(f.Linkage)
	if f.Kernel {
		p.print(".entry ")
	} else {
		p.print(".func ")
	}
	p.attributes(f.Attributes)
	p.results(f.Results)
	p.print(f.Name, "(")
	for i, v := range f.Params {
		if i > 0 {
			p.print(",")
		}
		p.print("\n\t")
		p.variable(v)
	}
	if len(f.Params) > 0 {
		p.print("\n")
	}
	p.print(")")
	p.directives(f.Directives, "\n")
	if len(f.Pragmas) > 0 {
		p.print("\n")
		p.pragma(f.Pragmas)
	}
	if f.Body == nil {
		p.print(";")
		return
	}
	p.loc, p.located = Loc{}, map[Position]bool{}
	p.print("\n")
	p.block(f.Body)
}

func (p *printer) results(results []*Variable) {
	if len(results) > 0 {
		p.print("(")
		printList(p, results, p.variable)
		p.print(") ")
	}
}

func (p *printer) directives(list []Directive, separator string) {
	for _, d := range list {
		p.print(separator, ".", d.Name)
		if len(d.Args) > 0 {
			p.print(" ")
			printList(p, d.Args, func(n int) { p.print(strconv.Itoa(n)) })
		}
	}
}

func (p *printer) variable(v *Variable) {
	p.linkage(v.Linkage)
	p.print(".", string(v.Space), " ")
	p.attributes(v.Attributes)
	if v.Align != 0 {
		p.printf(".align %d ", v.Align)
	}
	if v.Lanes != 0 {
		p.printf(".v%d ", v.Lanes)
	}
	p.print(".", string(v.Type), " ")
	if ptr := v.Pointer; ptr != nil {
		p.print(".ptr ")
		if ptr.Space != "" {
			p.print(".", string(ptr.Space), " ")
		}
		if ptr.Align != 0 {
			p.printf(".align %d ", ptr.Align)
		}
	}
	p.print(v.Name)
	if v.Count != 0 {
		p.printf("<%d>", v.Count)
	}
	for _, n := range v.Dims {
		if n == 0 {
			p.print("[]")
		} else {
			p.printf("[%d]", n)
		}
	}
	if v.Init != nil {
		p.print(" = ")
		p.operand(v.Init)
	}
	if len(v.Fields) > 0 {
		p.print(" = {")
		printList(p, v.Fields, func(f Field) {
			p.print(f.Name, " = ")
			p.operand(f.Value)
		})
		p.print("}")
	}
}

// newLine starts an indented line. The indentation has a limit, so that deep
// nesting does not multiply the size of the text.
func (p *printer) newLine(depth int) {
	const tabs = "\t\t\t\t\t\t\t\t"
	p.print("\n", tabs[:min(depth, len(tabs))])
}

func (p *printer) block(b *Block) {
	p.print("{")
	p.depth++
	for _, s := range b.Statements {
		p.statement(s)
	}
	p.depth--
	p.newLine(p.depth)
	p.print("}")
}

func (p *printer) statement(s Statement) {
	depth := p.depth
	switch s := s.(type) {
	case *Instruction:
		p.location(s.Loc)
	case *Label:
		depth--
	}
	p.newLine(depth)

	switch s := s.(type) {
	case *Instruction:
		p.instruction(s)
	case *Label:
		p.print(s.Name, ":")
	case *Variable:
		p.variable(s)
		p.print(";")
	case *Block:
		p.block(s)
	case *Pragma:
		p.pragma(s.Values)
	case *Prototype:
		p.print(s.Name, ": .callprototype ")
		p.results(s.Results)
		p.print("_ (")
		printList(p, s.Params, p.variable)
		p.print(")")
		p.directives(s.Directives, " ")
		p.print(";")
	case *Targets:
		kind := ".branchtargets"
		if s.Calls {
			kind = ".calltargets"
		}
		p.print(s.Name, ": ", kind, " ", strings.Join(s.Names, ", "), ";")
	}
}

// location prints a .loc if the location has changed. An instruction with no
// location stays under the one before it, since PTX cannot say "none".
func (p *printer) location(loc Loc) {
	if loc == p.loc || loc == (Loc{}) {
		return
	}
	if loc.Function != "" && !p.located[loc.InlinedAt] {
		p.position(loc.InlinedAt) // the place of a call must have had a .loc of its own
	}
	p.position(loc.Position)
	if at := loc.InlinedAt; loc.Function != "" {
		p.printf(", function_name %s, inlined_at %d %d %d", loc.Function, at.File, at.Line, at.Column)
	}
	p.loc = loc
}

func (p *printer) position(pos Position) {
	p.newLine(p.depth)
	p.printf(".loc %d %d %d", pos.File, pos.Line, pos.Column)
	p.located[pos] = true
}

func (p *printer) instruction(in *Instruction) {
	if g := in.Guard; g.Negated {
		p.print("@!", string(g.Predicate), " ")
	} else if g.Predicate != "" {
		p.print("@", string(g.Predicate), " ")
	}
	p.print(in.Mnemonic())
	if len(in.Operands) > 0 {
		p.print(" ")
		printList(p, in.Operands, p.operand)
	}
	p.print(";")
}

func (p *printer) operand(o Operand) {
	switch o := o.(type) {
	case Name:
		p.print(string(o))
	case Int:
		p.print(strconv.FormatInt(int64(o), 10))
	case Float32:
		p.printf("0f%08X", uint32(o))
	case Float64:
		p.printf("0d%016X", uint64(o))
	case Address:
		p.print("[")
		p.baseAndOffset(o.Base, o.Offset)
		for _, item := range o.Rest {
			p.print(", ")
			p.operand(item)
		}
		p.print("]")
		if o.Unified {
			p.print(".unified")
		}
	case Element:
		p.print(string(o.Array), "[")
		p.baseAndOffset(o.Index, o.Offset)
		p.print("]")
	case Symbol:
		if o.Generic {
			o.Name = "generic(" + o.Name + ")"
		}
		if o.Mask != 0 {
			p.printf("0x%X(", o.Mask)
			defer p.print(")")
		}
		p.baseAndOffset(o.Name, o.Offset)
	case Vector:
		p.print("{")
		printList(p, o, p.operand)
		p.print("}")
	case List:
		p.print("(")
		printList(p, o, p.operand)
		p.print(")")
	case Pair:
		p.operand(o.First)
		p.print("|")
		p.operand(o.Second)
	case Not:
		p.print("!", string(o.Name))
	case Negated:
		p.print("-", string(o.Name))
	}
}

func (p *printer) baseAndOffset(base Name, offset int64) {
	p.print(string(base))
	switch {
	case base == "":
		p.operand(Int(offset))
	case offset != 0:
		p.print("+")
		p.operand(Int(offset))
	}
}
