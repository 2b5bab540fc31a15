package ptx

import (
	"math"
	"math/bits"
)

// declaration reads one declaration at the top level, and appends what it declares.
func (p *parser) declaration(decls []Decl) []Decl {
	line := p.token.line
	switch {
	case p.accept(".file"):
		f := &File{Index: p.smallNumber(), Name: p.quoted()}
		if p.accept(",") {
			f.Timestamp = p.unsigned(math.MaxUint64)
		}
		if p.accept(",") {
			f.Size = p.unsigned(math.MaxUint64)
		}
		return append(decls, f)
	case p.accept(".section"):
		name := p.keyword()
		if name == "" {
			p.failExpected("a section's name")
		}
		p.next()
		return append(decls, &Section{Name: name, Text: p.skipBraces()})
	case p.accept(".alias"):
		a := &Alias{Name: p.name(), Line: line}
		p.expect(",")
		a.Target = p.name()
		p.expect(";")
		return append(decls, a)
	case p.accept(".pragma"):
		return append(decls, p.pragma())
	}

	linkage := p.linkage()
	if k := p.keyword(); k == "entry" || k == "func" {
		return append(decls, p.function(linkage))
	}
	for _, v := range p.variables(linkage) {
		decls = append(decls, v)
	}
	return decls
}

func (p *parser) pragma() *Pragma {
	pragma := new(Pragma)
	p.commaList(func() { pragma.Values = append(pragma.Values, p.quoted()) })
	p.expect(";")
	return pragma
}

func (p *parser) linkage() Linkage {
	switch l := Linkage(p.keyword()); l {
	case Visible, Extern, Weak, Common:
		p.next()
		return l
	}
	return ""
}

func (p *parser) function(linkage Linkage) *Function {
	f := &Function{Linkage: linkage, Line: p.token.line}
	f.Kernel = p.next() == ".entry"
	if p.accept(".attribute") {
		f.Attributes = p.attributes(nil)
	}
	if !f.Kernel {
		f.Results = p.parameters()
	}
	f.Name = p.declaredName()
	f.Params = p.parameters()
	for f.Directives = p.directives(nil); p.accept(".pragma"); f.Directives = p.directives(f.Directives) {
		f.Pragmas = append(f.Pragmas, p.pragma().Values...)
	}

	switch {
	case p.token.text != "{":
		// Old compilers end a declaration without a semicolon.
		if !p.accept(";") && (linkage != Extern || p.token.kind != tokenKeyword) {
			p.failExpected("a body or ';'")
		}
	case p.declarationsOnly:
		p.skipBraces()
		f.Body = new(Block)
	default:
		p.loc = Loc{}
		f.Body = p.block()
	}
	return f
}

func (p *parser) declaredName() string {
	if p.token.text == "_" {
		p.failExpected("a name")
	}
	return p.name()
}

// parameters reads a list of parameters in parentheses, if there is one.
func (p *parser) parameters() (params []*Variable) {
	if p.token.text != "(" {
		return nil
	}
	p.enclosedList("(", ")", func() {
		v := p.variableType()
		if v.Space != Param && v.Space != Reg {
			p.failf("a parameter must be in .param or .reg, not .%s", v.Space)
		}
		if p.accept(".ptr") {
			v.Pointer = &Pointer{Space: p.space()}
			if p.accept(".align") {
				v.Pointer.Align = p.alignment()
			}
		}
		v.Name = p.name()
		p.dimensions(&v)
		params = append(params, &v)
	})
	return params
}

// directiveArgs gives the most arguments that each directive takes. One that
// takes any needs at least one.
var directiveArgs = map[string]int{
	"maxnreg": 1, "maxntid": 3, "reqntid": 3, "minnctapersm": 1, "maxnctapersm": 1, "noreturn": 0,
	"explicitcluster": 0, "reqnctapercluster": 3, "maxclusterrank": 1, "blocksareclusters": 0,
	"abi_preserve": 1, "abi_preserve_control": 1,
}

func (p *parser) directives(list []Directive) []Directive {
	for {
		d := Directive{Name: p.keyword()}
		most, known := directiveArgs[d.Name]
		if isNew := !known && p.declarationsOnly && p.atNewDirective(); !known && !isNew {
			return list
		}
		p.next()
		if most > 0 || !known && p.token.kind == tokenNumber {
			p.commaList(func() { d.Args = append(d.Args, p.smallNumber()) })
		}
		if known && len(d.Args) > most {
			p.failf(".%s takes at most %d numbers", d.Name, most)
		}
		list = append(list, d)
	}
}

// atNewDirective reports whether the next token is a keyword that can start no
// declaration, and so may be a directive from a later version of PTX.
func (p *parser) atNewDirective() bool {
	switch p.keyword() {
	case "", "pragma", "entry", "func", "file", "section", "alias", "align", "visible", "extern", "weak", "common":
		return false
	}
	return !isSpace(p.keyword())
}

func (p *parser) attributes(list []Attribute) []Attribute {
	p.expect("(")
	p.commaList(func() {
		a := Attribute{Name: p.keyword()}
		if a.Name != "managed" && a.Name != "unified" && (a.Name == "" || !p.declarationsOnly) {
			p.failExpected(".managed or .unified")
		}
		if p.next(); p.token.text == "(" {
			p.enclosedList("(", ")", func() { a.Args = append(a.Args, p.unsigned(math.MaxUint64)) })
		}
		list = append(list, a)
	})
	p.expect(")")
	return list
}

func isSpace(keyword string) bool {
	switch Space(keyword) {
	case Reg, Const, Global, Local, Param, Shared, Tex:
		return true
	}
	return false
}

// space reads a state space, if one is next.
func (p *parser) space() Space {
	if !isSpace(p.keyword()) {
		return ""
	}
	return Space(p.next()[1:])
}

func (p *parser) alignment() int {
	n := p.unsigned(MaxAlign)
	if bits.OnesCount64(n) != 1 {
		p.failf("the alignment %d is not a power of two", n)
	}
	return int(n)
}

// variableType reads a declaration from its state space to its type.
func (p *parser) variableType() Variable {
	v := Variable{Line: p.token.line}
	for {
		switch {
		case p.accept(".align"):
			v.Align = p.alignment()
			continue
		case p.accept(".attribute"):
			v.Attributes = p.attributes(v.Attributes)
			continue
		case v.Space == "":
			if v.Space = p.space(); v.Space == "" {
				p.failExpected("a declaration")
			}
			continue
		}
		break
	}
	if k := p.keyword(); k == "v2" || k == "v4" || k == "v8" {
		v.Lanes = int(k[1] - '0')
		p.next()
	}
	if v.Type = Type(p.keyword()); v.Type.Size() == 0 {
		p.failExpected("a type")
	}
	p.next()
	return v
}

// variables reads a declaration of one or more variables.
func (p *parser) variables(linkage Linkage) (list []*Variable) {
	shared := p.variableType()
	shared.Linkage = linkage
	p.commaList(func() {
		v := shared
		v.Name = p.declaredName()
		list = append(list, &v)
		if p.accept("<") {
			if v.Count = int(p.unsigned(MaxCount)); v.Count == 0 {
				list = list[:len(list)-1] // "%r<0>" declares nothing
			}
			p.expect(">")
			return
		}
		p.dimensions(&v)
		if p.accept("=") {
			p.initialize(&v)
		}
	})
	p.expect(";")
	return list
}

func (p *parser) dimensions(v *Variable) {
	for p.accept("[") {
		var n uint64
		if p.token.text != "]" {
			n = p.unsigned(MaxVariableSize)
		}
		if n == 0 && len(v.Dims) > 0 {
			p.failf("only the first dimension of %s may be left out", v.Name)
		}
		if v.Dims = append(v.Dims, int64(n)); len(v.Dims) > maxDims {
			p.failf("%s has more than %d dimensions", v.Name, maxDims)
		}
		p.expect("]")
	}
	p.checkSize(v)
}

func (p *parser) checkSize(v *Variable) {
	size := int64(v.ElementSize())
	for _, n := range v.Dims {
		if n > MaxVariableSize/size {
			p.failf("%s is too large: the limit is %d bytes", v.Name, int64(MaxVariableSize))
		}
		size *= max(n, 1)
	}
}

func (p *parser) initialize(v *Variable) {
	switch {
	case v.Space != Global && v.Space != Const:
		p.failf("%s cannot have an initial value in .%s", v.Name, v.Space)
	case p.declarationsOnly && p.token.text == "{":
		p.skipBraces()
	case v.Type.IsOpaque():
		p.enclosedList("{", "}", func() {
			f := Field{Name: p.name()}
			p.expect("=")
			if p.atName() {
				f.Value = Name(p.next())
			} else {
				f.Value = p.constant()
			}
			v.Fields = append(v.Fields, f)
		})
	default:
		v.Init = p.initializer()
		if list, ok := v.Init.(Vector); ok && len(v.Dims) > 0 && v.Dims[0] == 0 {
			v.Dims[0] = int64(len(list))
			p.checkSize(v)
		}
	}
}

func (p *parser) initializer() Operand {
	if p.token.text == "{" {
		p.enter()
		defer p.leave()
		list := Vector{}
		p.enclosedList("{", "}", func() { list = append(list, p.initializer()) })
		return list
	}
	if p.atName() {
		s := p.symbol()
		if s == (Symbol{Name: s.Name}) {
			return s.Name
		}
		return s
	}
	if p.token.kind != tokenNumber || p.afterNext().text != "(" {
		return p.constant()
	}

	mask := p.unsigned(math.MaxUint64)
	shift := bits.TrailingZeros64(mask)
	if shift%8 != 0 || mask>>shift != 0xFF {
		p.failf("the mask %#x does not select one byte", mask)
	}
	p.expect("(")
	var value Operand
	if p.atName() {
		s := p.symbol()
		s.Mask = mask
		value = s
	} else {
		value = Int(uint64(p.integer()) & mask >> shift)
	}
	p.expect(")")
	return value
}

// symbol reads "name" or "generic(name)", and any offset.
func (p *parser) symbol() Symbol {
	s := Symbol{Name: Name(p.name())}
	if s.Name == "generic" && p.accept("(") {
		s.Name, s.Generic = Name(p.name()), true
		p.expect(")")
	}
	s.Offset = p.offset()
	return s
}
