package ptx

import "strings"

type tokenKind uint8

const (
	tokenEOF     tokenKind = iota
	tokenName              // ld, %r1, $L__BB0_1, _
	tokenKeyword           // .reg, .u32, .2d, .shared::cta
	tokenNumber            // 4, 0x1FU, 0f3F800000, 1.5e3
	tokenString            // "a.cu", with its quotes
	tokenSymbol            // an operator, punctuation, or any other character
)

type token struct {
	kind   tokenKind
	text   string
	offset int
	line   int
}

// lexer splits text into tokens. It never fails: what is malformed becomes a
// token that the parser does not expect. Copying a lexer saves its position.
type lexer struct {
	text   string
	offset int
	line   int

	sawLineMarker bool
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// inName reports whether c may follow the first character of a name.
func inName(c byte) bool { return isLetter(c) || isDigit(c) || c == '_' || c == '$' }

// at returns the byte at offset i, or 0 outside the text.
func (l *lexer) at(i int) byte {
	if uint(i) < uint(len(l.text)) {
		return l.text[i]
	}
	return 0
}

func (l *lexer) span(i int, in func(byte) bool) int {
	for i < len(l.text) && in(l.text[i]) {
		i++
	}
	return i
}

func (l *lexer) moveTo(offset int) {
	l.line += strings.Count(l.text[l.offset:offset], "\n")
	l.offset = offset
}

func (l *lexer) next() token {
	l.skipSpace()
	start := l.offset
	t := token{offset: start, line: l.line}
	if start == len(l.text) {
		return t
	}
	end := start + 1
	switch c := l.text[start]; {
	case isLetter(c), c == '_', (c == '$' || c == '%') && inName(l.at(end)):
		t.kind, end = tokenName, l.span(end, inName)
	case isDigit(c), c == '.' && isDigit(l.at(end)) && !inName(l.at(start-1)):
		t.kind, end = tokenNumber, l.numberEnd(start)
	case c == '.' && inName(l.at(end)):
		t.kind, end = tokenKeyword, l.span(end, inName)
		for l.at(end) == ':' && l.at(end+1) == ':' && inName(l.at(end+2)) {
			end = l.span(end+2, inName)
		}
	case c == '"' && strings.IndexByte(l.text[end:], '"') >= 0:
		// PTX has no escapes: a Windows path may end in a backslash.
		t.kind, t.text = tokenString, l.text[start:end+strings.IndexByte(l.text[end:], '"')+1]
		l.moveTo(start + len(t.text))
		return t
	case c == '/' && l.at(end) == '*': // a comment with no end
		t.kind, t.text = tokenSymbol, "/*"
		l.moveTo(len(l.text))
		return t
	default:
		t.kind = tokenSymbol
		switch l.text[start:min(start+2, len(l.text))] {
		case "<<", ">>", "<=", ">=", "==", "!=", "&&", "||":
			end++
		}
	}
	t.text, l.offset = l.text[start:end], end
	return t
}

func (l *lexer) numberEnd(start int) int {
	end := l.span(start, isDigit)
	if l.at(end) == '.' {
		end = l.span(end+1, isDigit)
	}
	if l.at(end)|0x20 == 'e' && (l.at(end+1) == '+' || l.at(end+1) == '-') {
		end += 2
	}
	return l.span(end, inName)
}

// skipSpace skips white space, comments and the preprocessor's line markers.
func (l *lexer) skipSpace() {
	const controlZ = 0x1A // ends a file from DOS
	for l.offset < len(l.text) {
		switch l.text[l.offset] {
		case '\n':
			l.line++
			l.offset++
		case ' ', '\t', '\r', '\f', controlZ:
			l.offset++
		case '/':
			if !l.skipComment() {
				return
			}
		case '#':
			if !l.skipLineMarker() {
				return
			}
		default:
			return
		}
	}
}

func (l *lexer) skipComment() bool {
	switch l.at(l.offset + 1) {
	case '/':
		l.skipRestOfLine()
		return true
	case '*':
		if n := strings.Index(l.text[l.offset+2:], "*/"); n >= 0 {
			l.moveTo(l.offset + n + len("/**/"))
			return true
		}
	}
	return false
}

// skipLineMarker skips `#line 5 "a.ptx"` or `# 5 "a.ptx" 1`. The driver runs no
// preprocessor, so it accepts no other directive. Lines keep their true numbers.
func (l *lexer) skipLineMarker() bool {
	blank := func(c byte) bool { return c == ' ' || c == '\t' }
	i := l.span(l.offset+1, blank)
	if strings.HasPrefix(l.text[i:], "line") {
		i = l.span(i+len("line"), blank)
	}
	if !isDigit(l.at(i)) || l.at(l.span(l.span(i, isDigit), blank)) != '"' {
		return false
	}
	l.skipRestOfLine()
	l.sawLineMarker = true
	return true
}

func (l *lexer) skipRestOfLine() {
	if n := strings.IndexByte(l.text[l.offset:], '\n'); n >= 0 {
		l.offset += n
	} else {
		l.offset = len(l.text)
	}
}

// skipBraces moves past the brace that closes one that was just read, without
// making tokens. It reports whether there is such a brace.
func (l *lexer) skipBraces() bool {
	for depth := 1; depth > 0; {
		n := strings.IndexAny(l.text[l.offset:], `{}"/`)
		if n < 0 {
			l.moveTo(len(l.text))
			return false
		}
		l.moveTo(l.offset + n)
		if l.text[l.offset] == '/' && l.skipComment() {
			continue
		}
		switch l.next().text {
		case "{":
			depth++
		case "}":
			depth--
		}
	}
	return true
}
