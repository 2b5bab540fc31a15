// Package textfile reads source text however an editor or a shell saved it.
package textfile

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns text without its byte-order mark, converted to UTF-8 if the
// mark says that it is UTF-16, and with every line ending in "\n". Other bytes
// are kept as they are.
func Decode(text string) string {
	decoded, _, _ := transform.String(unicode.BOMOverride(transform.Nop), text) // it replaces what is invalid, and never fails
	return strings.ReplaceAll(strings.ReplaceAll(decoded, "\r\n", "\n"), "\r", "\n")
}

// ZeroByteAdvice says what to do about text that still has zero bytes after [Decode].
const ZeroByteAdvice = "text in UTF-32, or in UTF-16 without a byte-order mark, must be saved as UTF-8"
