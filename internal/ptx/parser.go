package ptx

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Limits on what the reader accepts. All are far beyond what a GPU can use.
const (
	MaxTextSize     = 1 << 30 // bytes of PTX
	MaxNesting      = 1000    // depth of blocks, initializers and expressions
	MaxVariableSize = 1 << 40 // bytes in one variable
	MaxAlign        = 1 << 30
	MaxCount        = 1 << 24 // names in one "%r<n>"
	maxDims         = 64
)

// Error is a mistake in PTX text.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

func errorf(line int, format string, args ...any) *Error {
	return &Error{Line: line, Message: fmt.Sprintf(format, args...)}
}

func failf(line int, format string, args ...any) { panic(errorf(line, format, args...)) }

// Parse reads a whole module. It checks the grammar but does not resolve names
// or know the instructions. Like the driver, it refuses characters outside
// ASCII even in comments. Its errors are of type [*Error]. The tree's strings
// are parts of text.
func Parse(text string) (*Module, error) {
	if len(text) > MaxTextSize {
		return nil, errorf(1, "the text has %d bytes, and the limit is %d", len(text), MaxTextSize)
	}
	if i := indexNonASCII(text); i >= 0 {
		return nil, errorf(1+strings.Count(text[:i], "\n"), "unexpected non-ASCII character")
	}
	p, m := newParser(text), new(Module)
	if err := try(func() {
		p.header(m)
		for p.token.kind != tokenEOF {
			m.Decls = p.declaration(m.Decls)
		}
	}); err != nil {
		return nil, err
	}
	return m, nil
}

// ParseHeader reads as much as it can of a module's version, target and address
// size. isPTX reports whether the driver takes the text for PTX: it starts with
// .version, after any comments but not after a preprocessor's line marker.
func ParseHeader(text string) (m *Module, isPTX bool) {
	p, m := newParser(text), new(Module)
	isPTX = p.token.text == ".version" && !p.lexer.sawLineMarker
	_ = try(func() { p.header(m) }) // what came before a mistake is still of use
	return m, isPTX
}

// ParseDeclarations reads a module's header, functions and variables, and skips
// bodies and initializers, which makes it many times cheaper than [Parse]. A
// function that is defined has an empty Body.
//
// It is for text that the driver will judge, which may be newer than this
// package. So it never fails, and leaves out any declaration that it cannot read.
func ParseDeclarations(text string) *Module {
	p, m := newParser(text), new(Module)
	p.declarationsOnly = true
	_ = try(func() { p.header(m) }) // the declarations may still be readable
	for p.token.kind != tokenEOF {
		start := p.token.offset
		if try(func() { m.Decls = p.declaration(m.Decls) }) != nil {
			p.skipDeclaration(start)
		}
	}
	return m
}

// parser reads by recursive descent. A mistake panics with an *Error, which try recovers.
type parser struct {
	lexer            lexer
	token            token // the next one
	depth            int
	declarationsOnly bool
	loc              Loc
	modifiers        map[string][]string // by their text, so that instructions share them
}

func newParser(text string) *parser {
	p := &parser{lexer: lexer{text: text, line: 1}, modifiers: map[string][]string{}}
	p.next()
	return p
}

// try returns the *Error that fn panics with, if any.
func try(fn func()) (err *Error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *Error:
			err = r
		default:
			panic(r)
		}
	}()
	fn()
	return nil
}

// skipDeclaration skips the rest of an unreadable declaration that began at start.
func (p *parser) skipDeclaration(start int) {
	for p.token.kind != tokenEOF {
		switch p.token.text {
		case ".visible", ".extern", ".weak", ".common", ".entry", ".func":
			if p.token.offset > start {
				return
			}
		case ";":
			p.next()
			return
		case "{":
			p.lexer.skipBraces()
			p.next()
			return
		}
		p.next()
	}
}

func (p *parser) failf(format string, args ...any) { failf(p.token.line, format, args...) }

func (p *parser) failExpected(what string) {
	switch {
	case p.token.kind == tokenEOF:
		p.failf("unexpected end of text: expected %s", what)
	case p.token.text == "/*":
		p.failf("a comment has no end")
	}
	p.failf("syntax error near '%.60s': expected %s", p.token.text, what)
}

// next consumes a token and returns its text.
func (p *parser) next() string {
	text := p.token.text
	p.token = p.lexer.next()
	return text
}

// afterNext returns the token that follows the next one.
func (p *parser) afterNext() token {
	l := p.lexer
	return l.next()
}

func (p *parser) accept(text string) bool {
	if p.token.text != text {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.failExpected("'" + text + "'")
	}
}

// commaList calls item for each of one or more items separated by commas.
func (p *parser) commaList(item func()) {
	for item(); p.accept(","); {
		item()
	}
}

// enclosedList reads a list that may be empty, and its brackets.
func (p *parser) enclosedList(open, closing string, item func()) {
	p.expect(open)
	if p.token.text != closing {
		p.commaList(item)
	}
	p.expect(closing)
}

func (p *parser) enter() {
	if p.depth++; p.depth > MaxNesting {
		p.failf("nested more than %d deep", MaxNesting)
	}
}

func (p *parser) leave() { p.depth-- }

// keyword returns the next token without its dot if it is a keyword, or "".
func (p *parser) keyword() string {
	if p.token.kind != tokenKeyword {
		return ""
	}
	return p.token.text[1:]
}

// atName reports whether the next token is a name other than the constant WARP_SZ.
func (p *parser) atName() bool { return isName(p.token) }

func isName(t token) bool { return t.kind == tokenName && t.text != "WARP_SZ" }

// name reads a name, which may be the sink "_".
func (p *parser) name() string {
	if !p.atName() {
		p.failExpected("a name")
	}
	return p.next()
}

func (p *parser) quoted() string {
	if p.token.kind != tokenString {
		p.failExpected("a string")
	}
	text := p.next()
	return text[1 : len(text)-1]
}

// unsigned reads an integer literal that is at most limit.
func (p *parser) unsigned(limit uint64) uint64 {
	if p.token.kind != tokenNumber {
		p.failExpected("a number")
	}
	n := p.integerLiteral()
	if n > limit {
		p.failf("%d is too large: the limit is %d", n, limit)
	}
	p.next()
	return n
}

func (p *parser) smallNumber() int { return int(p.unsigned(math.MaxInt32)) }

// skipBraces skips text in braces, and returns what is between them.
func (p *parser) skipBraces() string {
	if p.token.text != "{" {
		p.failExpected("'{'")
	}
	start := p.lexer.offset
	closed := p.lexer.skipBraces()
	end := p.lexer.offset - 1
	if p.next(); !closed {
		p.failExpected("'}'")
	}
	return p.lexer.text[start:end]
}

func (p *parser) header(m *Module) {
	p.expect(".version")
	before, after, _ := strings.Cut(p.token.text, ".")
	major, majorErr := strconv.ParseUint(before, 10, 8)
	minor, minorErr := strconv.ParseUint(after, 10, 8)
	if majorErr != nil || minorErr != nil {
		p.failExpected("a version such as 8.0")
	}
	p.next()
	m.Version = Version(10*major + minor)

	p.expect(".target")
	for more := true; more; more = p.accept(".target") { // a later one raises the target
		if !isArchitecture(p.token.text) {
			p.failExpected("an architecture such as sm_80")
		}
		p.commaList(func() {
			if name := p.name(); isArchitecture(name) {
				m.Target = name
			} else {
				m.TargetOptions = append(m.TargetOptions, name)
			}
		})
	}

	if p.accept(".address_size") {
		if p.token.text != "32" && p.token.text != "64" {
			p.failExpected("32 or 64")
		}
		m.AddressSize = p.smallNumber()
	}
}

func isArchitecture(name string) bool {
	return strings.HasPrefix(name, "sm_") || strings.HasPrefix(name, "compute_")
}
