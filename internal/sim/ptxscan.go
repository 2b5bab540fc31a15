package sim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ptxScanner walks the tokens of PTX text. After the first error it yields only "".
type ptxScanner struct {
	text  string // what is left after token
	token string // the next token, once peek has found it
	line  int
	err   error
}

func tokenize(text string) *ptxScanner { return &ptxScanner{text: text, line: 1} }

// peek passes over space, comments, strings, and the directives that end with their line.
func (p *ptxScanner) peek() string {
	if p.err != nil {
		return ""
	}
	for p.token == "" && p.text != "" {
		switch c := p.text[0]; {
		case c <= ' ':
			p.skip(1)
		case c == '"':
			p.skipPast(1, `"`)
		case c == '/' && strings.HasPrefix(p.text, "//"):
			p.skipPast(2, "\n")
		case c == '/' && strings.HasPrefix(p.text, "/*"):
			p.skipPast(2, "*/")
		default:
			n := 1
			for inWord(c) && n < len(p.text) && inWord(p.text[n]) {
				n++
			}
			if word := p.text[:n]; word == ".loc" || word == ".file" {
				p.skipPast(n, "\n")
			} else {
				p.token, p.text = word, p.text[n:]
			}
		}
	}
	return p.token
}

func inWord(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '%' || c == '_' || c == '$'
}

func (p *ptxScanner) skip(n int) {
	p.line += strings.Count(p.text[:n], "\n")
	p.text = p.text[n:]
}

// skipPast skips n bytes, and then to just after end.
func (p *ptxScanner) skipPast(n int, end string) {
	_, rest, _ := strings.Cut(p.text[n:], end)
	p.skip(len(p.text) - len(rest))
}

func (p *ptxScanner) next() string {
	t := p.peek()
	if t == "" {
		p.fail("unexpected end of input")
	}
	p.token = ""
	return t
}

func (p *ptxScanner) accept(t string) bool { return p.peek() == t && p.next() == t }

func (p *ptxScanner) expect(t string) {
	if !p.accept(t) {
		p.fail("syntax error near '%s': expected '%s'", p.peek(), t)
	}
}

// until skips to just before the first of the given tokens.
func (p *ptxScanner) until(ends ...string) {
	for p.err == nil && !slices.Contains(ends, p.peek()) {
		p.next()
	}
}

func (p *ptxScanner) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf("line %d; error   : %s", p.line, fmt.Sprintf(format, args...))
	}
}

func (p *ptxScanner) number() int {
	t := p.next()
	n, err := strconv.ParseUint(strings.TrimSuffix(t, "U"), 0, 31)
	if err != nil {
		p.fail("syntax error near '%s': expected a number", t)
	}
	return int(n)
}

func (p *ptxScanner) dims() [3]uint32 {
	d := [3]uint32{uint32(p.number()), 1, 1}
	for i := 1; i < len(d) && p.accept(","); i++ {
		d[i] = uint32(p.number())
	}
	return d
}
