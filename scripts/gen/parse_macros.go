package main

import (
	"cmp"
	"fmt"
	"go/constant"
	"maps"
	"slices"
	"strings"

	"modernc.org/cc/v4"
)

// macros adds the library's macros. One that names a type or a function is another name for it, and
// an empty one has nothing to translate. Any other must be a constant, or be skipped.
func (p *parser) macros(all map[string]*cc.Macro) {
	own := slices.DeleteFunc(slices.Collect(maps.Values(all)), func(m *cc.Macro) bool {
		return p.lib.owner(m.Position().Filename) != p.lib || len(replacement(m)) == 0 || p.lib.skips(m.Name.SrcStr())
	})
	slices.SortFunc(own, func(a, b *cc.Macro) int {
		return cmp.Or(cmp.Compare(a.Position().Filename, b.Position().Filename), cmp.Compare(a.Position().Line, b.Position().Line))
	})
	funcs := map[string]*Func{}
	for _, f := range p.api.Funcs {
		funcs[f.C] = f
	}

	var constants []*Const
	for _, m := range own {
		name, words := m.Name.SrcStr(), replacement(m)
		switch last := words[len(words)-1]; {
		case m.IsFnLike:
			p.errorf("macro %s takes arguments: list it among the catalogue's skips", name)
		case len(words) == 1 && p.typedefs[last] != nil:
			p.typedef(name, p.typedefs[last])
		case funcs[last] != nil:
			if p.lib.MacroNames {
				funcs[last].Name = p.lib.goName(name)
			}
		default:
			c := &Const{Decl: p.decl(name), Type: p.macroType(words)}
			if words[0] == p.lib.VersionMacro {
				c.Name += "Version"
			}
			p.api.Consts = append(p.api.Consts, c)
			constants = append(constants, c)
		}
	}
	p.evaluate(constants)
}

// replacement returns a macro's tokens, without parentheses.
func replacement(m *cc.Macro) []string {
	var words []string
	for _, token := range m.ReplacementList() {
		if word := strings.Trim(token.SrcStr(), "() \t\n"); word != "" {
			words = append(words, word)
		}
	}
	return words
}

// macroType returns the library's type that a macro casts to, or that of the constant which it
// renames. It is nil for anything else.
func (p *parser) macroType(words []string) *Type {
	if len(words) > 1 {
		return p.typedefs[words[0]]
	}
	if i := slices.IndexFunc(p.api.Consts, func(c *Const) bool { return c.C == words[0] }); i >= 0 {
		return p.api.Consts[i].Type
	}
	return nil
}

// evaluate sets the values of macros. It compiles the header again, followed by a variable for
// each, so that casts, shifts and sizeof mean what they do in C.
func (p *parser) evaluate(macros []*Const) {
	if len(macros) == 0 {
		return
	}
	var source strings.Builder
	byVariable := map[string]*Const{}
	for _, c := range macros {
		// The line directive makes an error name the macro.
		fmt.Fprintf(&source, "#line 1 \"cannot evaluate macro %s\"\n__typeof__(%[1]s) valueOf%[1]s = %[1]s;\n", c.C)
		byVariable["valueOf"+c.C] = c
	}
	ast, err := translate(p.lib, p.dir, source.String())
	if err != nil {
		p.errs = append(p.errs, err)
		return
	}
	for unit := ast.TranslationUnit; unit != nil; unit = unit.TranslationUnit {
		d := unit.ExternalDeclaration.Declaration
		if d == nil || d.InitDeclaratorList == nil {
			continue
		}
		variable := d.InitDeclaratorList.InitDeclarator
		if c := byVariable[variable.Declarator.Name()]; c != nil && variable.Initializer.AssignmentExpression != nil {
			c.Value = constantOf(variable.Initializer.AssignmentExpression.Value())
		}
	}
	for _, c := range macros {
		if c.Value == nil {
			p.errorf("cannot evaluate macro %s", c.C)
		}
	}
}

// constantOf converts the C front end's value. It returns nil for one that is not a constant.
func constantOf(v cc.Value) constant.Value {
	switch v := v.(type) {
	case cc.Int64Value:
		return constant.MakeInt64(int64(v))
	case cc.UInt64Value:
		return constant.MakeUint64(uint64(v))
	case cc.Float64Value:
		return constant.MakeFloat64(float64(v))
	case cc.StringValue:
		return constant.MakeString(strings.TrimSuffix(string(v), "\x00"))
	}
	return nil
}
