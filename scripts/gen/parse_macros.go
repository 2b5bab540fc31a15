package main

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"modernc.org/cc/v4"
)

// macros adds the macros that stand for a constant or a type. The rest rename
// functions or hold attributes.
func (p *parser) macros(all map[string]*cc.Macro) {
	own := slices.DeleteFunc(slices.Collect(maps.Values(all)), func(m *cc.Macro) bool {
		name := m.Name.SrcStr()
		return m.IsFnLike || !p.owns(m.Position().Filename) || !strings.HasPrefix(strings.ToLower(name), "cu")
	})
	slices.SortFunc(own, func(a, b *cc.Macro) int {
		return cmp.Or(cmp.Compare(a.Position().Filename, b.Position().Filename), cmp.Compare(a.Position().Line, b.Position().Line))
	})

	for _, m := range own {
		name, words := m.Name.SrcStr(), replacement(m)
		if len(words) == 1 && p.typedefs[words[0]] != nil {
			p.typedef(name, p.typedefs[words[0]])
		} else if t, value, ok := p.evaluate(words); ok {
			p.api.Consts = append(p.api.Consts, &Const{Decl: p.decl(name), Type: t, Value: value})
		} else if slices.ContainsFunc(words, func(w string) bool { return isDigit(w[0]) }) {
			p.errorf("cannot evaluate macro %s: %s", name, strings.Join(words, " "))
		}
	}
}

// replacement returns a macro's tokens, without parentheses.
func replacement(m *cc.Macro) []string {
	var words []string
	for _, token := range m.ReplacementList() {
		if word := strings.Trim(token.SrcStr(), "() \t"); word != "" {
			words = append(words, word)
		}
	}
	return words
}

// evaluate understands a number or an earlier constant, after any casts and
// minus signs. The type is nil unless the library declares it.
func (p *parser) evaluate(words []string) (t *Type, value int64, ok bool) {
	if len(words) == 0 {
		return nil, 0, false
	}
	word, rest := words[0], words[1:]
	if len(rest) == 0 {
		if i := slices.IndexFunc(p.api.Consts, func(c *Const) bool { return c.C == word }); i >= 0 {
			return p.api.Consts[i].Type, p.api.Consts[i].Value, true
		}
		value, err := strconv.ParseInt(strings.TrimRight(word, "uUlL"), 0, 64)
		return nil, value, err == nil
	}

	t, value, ok = p.evaluate(rest)
	switch {
	case word == "-":
		return t, -value, ok
	case word == "int" || word == "void" || word == "*":
		return nil, value, ok
	case p.typedefs[word] != nil:
		return p.typedefs[word], value, ok
	}
	return nil, 0, false
}
