package ptx

import (
	"fmt"
	"slices"
)

// Link joins modules into one, as a linker would. It takes their trees apart.
//
// A name that is private to its module gets a suffix if another module has the
// same name. Of several definitions, one that is neither .weak nor .common wins,
// or else the first. A variable that no module defines is an error; such a
// function is left for [Checked.Unresolved] to find. Debugging sections are dropped.
func Link(modules ...*Module) (*Module, error) {
	renamePrivate(modules)
	definitions := map[string]Decl{}
	for _, m := range modules {
		for _, d := range m.Decls {
			name, linkage, defines := describe(d)
			if !defines {
				continue
			}
			earlier, exists := definitions[name]
			_, earlierLinkage, _ := describe(earlier)
			switch {
			case !exists || isWeak(earlierLinkage) && !isWeak(linkage):
				definitions[name] = d
			case !isWeak(linkage):
				return nil, fmt.Errorf("multiple definitions of '%s'", name)
			}
		}
	}

	linked, files := new(Module), 0
	for _, m := range modules {
		linked.Version, linked.AddressSize = max(linked.Version, m.Version), max(linked.AddressSize, m.AddressSize)
		if have, next := archNumber(linked.Target), archNumber(m.Target); next > have || next == have && len(m.Target) > len(linked.Target) {
			linked.Target = m.Target
		}
		files = renumberFiles(m, files)
		for _, d := range m.Decls {
			if err := resolve(d, definitions); err != nil {
				return nil, err
			}
			if _, isSection := d.(*Section); !isSection {
				linked.Decls = append(linked.Decls, d)
			}
		}
	}
	return linked, nil
}

func archNumber(target string) int {
	arch, _ := ParseArch(target)
	return arch.Number
}

func isWeak(l Linkage) bool { return l == Weak || l == Common }

// describe returns the name of a function or variable, and whether d defines it.
func describe(d Decl) (name string, linkage Linkage, defines bool) {
	switch d := d.(type) {
	case *Function:
		return d.Name, d.Linkage, d.Body != nil
	case *Variable:
		return d.Name, d.Linkage, d.Linkage != Extern
	}
	return "", "", false
}

// resolve checks d against the definition of its name, and turns a definition
// that has lost to another into a declaration.
func resolve(d Decl, definitions map[string]Decl) error {
	switch d := d.(type) {
	case *Function:
		winner, ok := definitions[d.Name].(*Function)
		if !ok || winner == d {
			return nil
		}
		sameSize := func(a, b *Variable) bool { return a.Size() == b.Size() }
		if !slices.EqualFunc(d.Params, winner.Params, sameSize) || !slices.EqualFunc(d.Results, winner.Results, sameSize) {
			return fmt.Errorf("the prototypes of '%s' do not match", d.Name)
		}
		d.Body = nil
	case *Variable:
		switch winner, ok := definitions[d.Name].(*Variable); {
		case !ok && d.Space != Shared:
			return fmt.Errorf("undefined reference to '%s'", d.Name)
		case !ok || winner == d:
		case d.Linkage == Extern && d.Size() != 0 && d.Size() != winner.Size():
			return fmt.Errorf("the sizes of '%s' do not match", d.Name)
		default:
			d.Linkage, d.Init = Extern, nil
		}
	}
	return nil
}

// renumberFiles moves m's file numbers above last, and returns the new highest.
func renumberFiles(m *Module, last int) (highest int) {
	highest = last
	for f := range m.Files() {
		f.Index += last
		highest = max(highest, f.Index)
	}
	for f := range m.Functions() {
		for s := range f.Body.All() {
			if in, ok := s.(*Instruction); ok && in.Loc != (Loc{}) {
				in.Loc = Loc{Position: Position{in.Loc.File + last, in.Loc.Line, in.Loc.Column}}
			}
		}
	}
	return highest
}

func renamePrivate(modules []*Module) {
	taken := map[string]bool{}
	for _, m := range modules {
		for _, d := range m.Decls {
			if name, linkage, _ := describe(d); linkage != "" {
				taken[name] = true
			}
		}
	}
	for i, m := range modules {
		r := renaming{}
		for _, d := range m.Decls {
			name, linkage, defines := describe(d)
			if !defines || linkage != "" {
				continue
			}
			if taken[name] {
				r[name] = fmt.Sprintf("%s$linked%d", name, i)
			}
			taken[name] = true
		}
		if len(r) > 0 {
			r.module(m)
		}
	}
}

// renaming replaces names everywhere in a module. A local name that hides a
// renamed one is renamed with it, and so still hides it.
type renaming map[string]string

func (r renaming) replace(name *string) {
	if to, ok := r[*name]; ok {
		*name = to
	}
}

func (r renaming) name(n Name) Name {
	name, _ := n.Split()
	if to, ok := r[name]; ok {
		return Name(to) + n[len(name):]
	}
	return n
}

func (r renaming) module(m *Module) {
	for a := range m.Aliases() {
		r.replace(&a.Name)
		r.replace(&a.Target)
	}
	for v := range m.Variables() {
		r.statement(v)
	}
	for f := range m.Functions() {
		r.replace(&f.Name)
		for _, v := range slices.Concat(f.Results, f.Params) {
			r.statement(v)
		}
		for s := range f.Body.All() {
			r.statement(s)
		}
	}
}

func (r renaming) statement(s Statement) {
	switch s := s.(type) {
	case *Variable:
		if s.Count == 0 {
			r.replace(&s.Name)
		}
		s.Init = r.operand(s.Init)
	case *Label:
		r.replace(&s.Name)
	case *Prototype:
		r.replace(&s.Name)
	case *Targets:
		r.replace(&s.Name)
		for i := range s.Names {
			r.replace(&s.Names[i])
		}
	case *Instruction:
		s.Guard.Predicate = r.name(s.Guard.Predicate)
		r.operands(s.Operands)
	}
}

func (r renaming) operands(list []Operand) {
	for i, o := range list {
		list[i] = r.operand(o)
	}
}

func (r renaming) operand(o Operand) Operand {
	switch o := o.(type) {
	case Name:
		return r.name(o)
	case Not:
		return Not{r.name(o.Name)}
	case Negated:
		return Negated{r.name(o.Name)}
	case Pair:
		return Pair{r.operand(o.First), r.operand(o.Second)}
	case Element:
		return Element{r.name(o.Array), r.name(o.Index), o.Offset}
	case Symbol:
		o.Name = r.name(o.Name)
		return o
	case Address:
		o.Base = r.name(o.Base)
		r.operands(o.Rest)
		return o
	case Vector:
		r.operands(o)
	case List:
		r.operands(o)
	}
	return o
}
