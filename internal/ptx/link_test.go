package ptx

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func link(t *testing.T, texts ...string) (*Module, error) {
	var modules []*Module
	for _, text := range texts {
		modules = append(modules, mustParse(t, header+text))
	}
	return Link(modules...)
}

func TestLink(t *testing.T) {
	const private = `.file 1 "a.cu" .global .u32 x; .global .u64 p = generic(x)+4; .func add() { .loc 1 5 0 add.u32 _, x, x; call add; }`
	m, err := link(t,
		private+".weak .global .u32 w = 1; .weak .func f() { trap; } .extern .shared .b8 dynamic[];",
		private+".visible .global .u32 w = 2; .weak .func f() { ret; }")
	require.NoError(t, err)
	c := mustCheck(t, m.String())
	assert.Equal(t, Int(2), c.Variable("w").Init)
	assert.Equal(t, "trap", c.Function("f").Body.Statements[0].(*Instruction).Opcode)
	assert.Equal(t, Symbol{Name: "x$linked1", Offset: 4, Generic: true}, c.Variable("p$linked1").Init)
	first := c.Function("add$linked1").Body.Statements[0].(*Instruction)
	assert.Equal(t, "add.u32 _, x$linked1, x$linked1;", first.String())
	assert.Equal(t, Position{2, 5, 0}, first.Loc.Position)
}

func TestLinkRefuses(t *testing.T) {
	for want, texts := range map[string][]string{
		"multiple definitions of 'x'": {".visible .global .u32 x;", ".visible .global .u32 x;"},
		"undefined reference to 'x'":  {".extern .global .u32 x;", ".global .u32 x;"},
		"sizes of 'x'":                {".extern .global .u32 x;", ".visible .global .u64 x;"},
		"prototypes of 'f'":           {".extern .func f();", ".visible .func f(.param .u32 a) {}"},
	} {
		_, err := link(t, texts...)
		assert.ErrorContains(t, err, want)
	}
}

// Renaming everything in a module must leave it valid.
func TestRenamingReachesEveryName(t *testing.T) {
	m, r := mustParse(t, readFile(t, "testdata/grammar.ptx")), renaming{}
	for l := (lexer{text: m.String()}); l.offset < len(l.text); {
		if token := l.next(); token.kind == tokenName && token.text != "_" && token.text[0] != '%' {
			r[token.text] = token.text + "$new"
		}
	}
	r.module(m)
	assert.NotNil(t, mustCheck(t, m.String()).Function("twin$new").Body)
}
