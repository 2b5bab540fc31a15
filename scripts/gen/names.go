package main

import (
	"go/token"
	"regexp"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/catalog"
)

// goName exports a C name: it drops the library's prefix and capitalises each
// word. CU_EVENT_DEFAULT becomes EventDefault, and cuMemAlloc_v2 MemAllocV2.
func (l *Library) goName(c string) string {
	if c == l.Status {
		return "Result"
	}
	if name, ok := renamed(l.Renames, c); ok {
		return name
	}
	for _, prefix := range l.Prefixes {
		if rest, ok := strings.CutPrefix(c, prefix); ok {
			c = rest
			break
		}
	}
	for _, suffix := range []string{"_t", "_st"} {
		c = strings.TrimSuffix(c, suffix)
	}
	return camel(c)
}

func renamed(renames []catalog.Rename, c string) (string, bool) {
	i := slices.IndexFunc(renames, func(r catalog.Rename) bool { return r.From == c })
	if i < 0 {
		return "", false
	}
	return renames[i].To, true
}

// compounds are words that the headers run together.
var compounds = map[string]string{
	"16bf":            "16BF",
	"computemode":     "ComputeMode",
	"devicemap":       "DeviceMap",
	"iomemory":        "IoMemory",
	"writecombined":   "WriteCombined",
	"deviceptr":       "DevicePtr",
	"devprop":         "DevProp",
	"memhostalloc":    "MemHostAlloc",
	"memhostregister": "MemHostRegister",
	"memorytype":      "MemoryType",
	"mempool":         "MemPool",
	"resourcetype":    "ResourceType",
	"sharedconfig":    "SharedConfig",
	"sharedmem":       "SharedMem",
	"surfref":         "SurfRef",
	"texref":          "TexRef",
}

var versionSuffix = regexp.MustCompile(`_v\d+$`)

func camel(c string) string {
	allCaps := isUpper(versionSuffix.ReplaceAllString(c, ""))
	var name string
	for word := range strings.FieldsFuncSeq(c, func(r rune) bool { return r == '_' }) {
		if name != "" && isDigit(name[len(name)-1]) && isDigit(word[0]) {
			name += "_" // or two numbers would read as one
		}
		if compound, ok := compounds[strings.ToLower(word)]; ok {
			word = compound
		} else if allCaps {
			word = lowerWord(word)
		}
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	return name
}

// lowerWord lowers a word's letters, except one after a digit: TEXTURE2D becomes texture2D.
func lowerWord(word string) string {
	letters := []byte(strings.ToLower(word))
	for i := 1; i < len(word); i++ {
		if isDigit(word[i-1]) {
			letters[i] = word[i]
		}
	}
	return string(letters)
}

var reservedField = regexp.MustCompile(`^(reserved\d*|pad|padding|_oversize)$`)

// fieldName exports a field. Reserved space is blank. A field that is private
// to the library stays unexported but keeps a name, because Go need not copy a
// blank field.
func fieldName(c string) string {
	switch {
	case reservedField.MatchString(c):
		return "_"
	case strings.HasPrefix(c, "_"):
		return lowerFirst(camel(c))
	}
	return camel(c)
}

// takenNames are the identifiers that the body of a generated function uses, so
// that no parameter may have them.
var takenNames = []string{"call", "capi", "cu", "cublas", "current", "done", "entry", "failure", "ffi", "frame", "loader", "relaxed", "scope", "unsafe", "zero"}

func paramName(c string) string {
	name := lowerFirst(camel(c))
	if token.IsKeyword(name) || slices.Contains(takenNames, name) {
		return name + "Arg"
	}
	return name
}

func lowerFirst(s string) string { return strings.ToLower(s[:1]) + s[1:] }
func isUpper(s string) bool      { return s == strings.ToUpper(s) }
func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
