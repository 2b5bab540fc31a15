package ptx

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// ForDriver rewrites PTX that people and tools may write, but the driver
// refuses, without changing its meaning or its line numbers:
//
//   - Spaces outside ASCII become ordinary ones.
//   - Other characters outside ASCII become '?' in comments and strings. In
//     code they are an [*Error].
//   - Whatever comes before .version is dropped, because the driver does not
//     recognize PTX that starts with a preprocessor's line marker.
//
// isPTX is false if the text does not start with .version.
func ForDriver(text string) (clean string, isPTX bool, err error) {
	isASCII := indexNonASCII(text) < 0
	if !isASCII {
		text = strings.Map(plainSpace, text)
	}
	l := lexer{text: text, line: 1}
	first := l.next()
	if first.text != ".version" {
		return "", false, nil
	}
	clean = strings.Repeat("\n", first.line-1) + text[first.offset:]
	if isASCII {
		return clean, true, nil
	}
	for t := first; t.kind != tokenEOF; t = l.next() {
		if t.text[0] >= utf8.RuneSelf {
			r, _ := utf8.DecodeRuneInString(text[t.offset:])
			return "", true, errorf(t.line, "the character %#U is not ASCII, and is outside a comment", r)
		}
	}
	return strings.Map(questionMark, clean), true, nil
}

// indexNonASCII returns the offset of the first byte outside ASCII, or -1.
func indexNonASCII(text string) int {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return i
		}
	}
	return -1
}

func plainSpace(r rune) rune {
	const byteOrderMark = '\uFEFF' // in the middle of files that were joined
	if r >= utf8.RuneSelf && (unicode.IsSpace(r) || r == byteOrderMark) {
		return ' '
	}
	return r
}

func questionMark(r rune) rune {
	if r >= utf8.RuneSelf {
		return '?'
	}
	return r
}
