package ptx

import (
	"slices"
	"strconv"
	"strings"
)

func (p *parser) block() *Block {
	p.enter()
	defer p.leave()
	b := new(Block)
	for p.expect("{"); !p.accept("}"); {
		b.Statements = p.statement(b.Statements)
	}
	return b
}

// statement reads one statement, and appends what the tree keeps of it.
func (p *parser) statement(list []Statement) []Statement {
	line := p.token.line
	switch {
	case p.atName():
		name := p.next()
		if p.accept(":") {
			return append(list, p.labeled(name, line))
		}
		return append(list, p.instruction(Guard{}, name, line))
	case p.accept("@"):
		guard := Guard{Negated: p.accept("!")}
		guard.Predicate = Name(p.name())
		return append(list, p.instruction(guard, p.name(), line))
	case p.token.text == "{":
		return append(list, p.block())
	case p.accept(".loc"):
		p.loc = p.location()
		return list
	case p.accept(".pragma"):
		return append(list, p.pragma())
	case p.accept(".target"): // allowed here, and changes nothing that the tree holds
		p.commaList(func() { p.name() })
		return list
	case p.token.kind != tokenKeyword:
		p.failExpected("a statement")
	}
	for _, v := range p.variables("") {
		list = append(list, v)
	}
	return list
}

// labeled reads what follows "name:".
func (p *parser) labeled(name string, line int) Statement {
	switch k := p.keyword(); k {
	case "callprototype":
		p.next()
		proto := &Prototype{Name: name, Line: line, Results: p.parameters()}
		p.expect("_")
		proto.Params = p.parameters()
		proto.Directives = p.directives(nil)
		p.expect(";")
		return proto
	case "branchtargets", "calltargets":
		p.next()
		t := &Targets{Name: name, Calls: k == "calltargets", Line: line}
		p.commaList(func() { t.Names = append(t.Names, p.name()) })
		p.expect(";")
		return t
	}
	return &Label{Name: name, Line: line}
}

func (p *parser) position() Position {
	return Position{File: p.smallNumber(), Line: p.smallNumber(), Column: p.smallNumber()}
}

func (p *parser) location() Loc {
	loc := Loc{Position: p.position()}
	if !p.accept(",") {
		return loc
	}
	p.expect("function_name")
	if p.token.text == ".debug_str" {
		loc.Function = p.next()
	} else {
		loc.Function = p.name()
	}
	if p.accept("+") {
		loc.Function += "+" + strconv.Itoa(p.smallNumber())
	}
	p.expect(",")
	p.expect("inlined_at")
	loc.InlinedAt = p.position()
	return loc
}

func (p *parser) instruction(guard Guard, opcode string, line int) *Instruction {
	in := &Instruction{Guard: guard, Opcode: opcode, Line: line, Loc: p.loc, Modifiers: p.modifierList()}
	if p.accept(";") {
		return in
	}
	operands := make([]Operand, 0, 8)
	p.commaList(func() {
		if opcode == "call" && p.token.text == "(" {
			list := List{}
			p.enclosedList("(", ")", func() { list = append(list, p.simpleOperand()) })
			operands = append(operands, list)
		} else {
			operands = append(operands, p.operand())
		}
	})
	p.expect(";")
	in.Operands = slices.Clone(operands)
	return in
}

func (p *parser) modifierList() []string {
	modifiers := make([]string, 0, 16)
	start, end := p.token.offset, p.token.offset
	for p.token.kind == tokenKeyword {
		end = p.lexer.offset
		modifiers = append(modifiers, p.next()[1:])
	}
	if len(modifiers) == 0 {
		return nil
	}
	text := p.lexer.text[start:end]
	known, ok := p.modifiers[text]
	if !ok {
		known = slices.Clip(slices.Clone(modifiers))
		p.modifiers[text] = known
	}
	return known
}

func (p *parser) operand() Operand {
	if p.token.text == "[" {
		return p.address()
	}
	first := p.vectorOrSimpleOperand()
	if p.accept("|") {
		return Pair{First: first, Second: Name(p.name())}
	}
	return first
}

func (p *parser) vectorOrSimpleOperand() Operand {
	if !p.accept("{") {
		return p.simpleOperand()
	}
	var v Vector
	p.commaList(func() { v = append(v, p.simpleOperand()) })
	p.expect("}")
	return v
}

// simpleOperand reads an operand that holds no others.
func (p *parser) simpleOperand() Operand {
	if sign := p.token.text; (sign == "!" || sign == "-") && isName(p.afterNext()) {
		if p.next(); sign == "!" {
			return Not{p.selectedName()}
		}
		return Negated{p.selectedName()}
	}
	if !p.atName() {
		return p.constant()
	}
	name := p.selectedName()
	if p.accept("[") {
		e := Element{Array: name}
		e.Index, e.Offset = p.baseAndOffset()
		p.expect("]")
		return e
	}
	if offset := p.offset(); offset != 0 {
		return Symbol{Name: name, Offset: offset}
	}
	return name
}

// selectedName reads a name and any selectors that follow it.
func (p *parser) selectedName() Name {
	name := p.name()
	if p.token.kind != tokenKeyword {
		return Name(name)
	}
	parts := []string{name}
	for p.token.kind == tokenKeyword {
		parts = append(parts, p.next())
	}
	return Name(strings.Join(parts, ""))
}

func (p *parser) address() Address {
	var a Address
	p.expect("[")
	a.Base, a.Offset = p.baseAndOffset()
	for p.accept(",") {
		a.Rest = append(a.Rest, p.vectorOrSimpleOperand())
	}
	p.expect("]")
	a.Unified = p.accept(".unified")
	return a
}

func (p *parser) baseAndOffset() (Name, int64) {
	if !p.atName() {
		return "", p.integer()
	}
	return p.selectedName(), p.offset()
}

// offset reads "+n", if that is next. PTX has no "-n": it is written "+-n".
func (p *parser) offset() int64 {
	if !p.accept("+") {
		return 0
	}
	return p.integer()
}
