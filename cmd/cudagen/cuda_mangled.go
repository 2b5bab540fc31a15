package main

// This file reads the small part of the Itanium C++ ABI's mangled names that
// cudagen needs.

import (
	"fmt"
	"strconv"
	"strings"
)

// cType is a type of CUDA C.
type cType struct {
	kind       cKind
	name       string // of a built-in type or a struct; the mangled text of any other
	length     int64  // of an array
	element    *cType // of an array or a pointer
	expression string // C++ that denotes the type
}

type cKind int

const (
	cOther cKind = iota
	cBuiltin
	cStruct
	cArray
	cPointer
)

func (t *cType) String() string {
	switch t.kind {
	case cArray:
		return fmt.Sprintf("%v[%d]", t.element, t.length)
	case cPointer:
		return t.element.String() + "*"
	}
	return t.name
}

var builtinNames = map[string]string{
	"v": "void", "b": "bool", "c": "char", "a": "signed char", "h": "unsigned char", "s": "short", "t": "unsigned short",
	"i": "int", "j": "unsigned", "x": "long long", "y": "unsigned long long", "f": "float", "d": "double",
}

// parseType reads a whole mangled type.
func parseType(mangled, expression string) *cType {
	const maxNesting = 16
	t := &cType{expression: expression}
	for at, depth := t, 0; ; at, depth = at.element, depth+1 {
		digits, afterLength, _ := strings.Cut(strings.TrimPrefix(mangled, "A"), "_")
		length, err := strconv.ParseInt(digits, 10, 64)
		switch {
		case depth < maxNesting && strings.HasPrefix(mangled, "P"):
			at.kind, mangled = cPointer, mangled[1:]
		case depth < maxNesting && strings.HasPrefix(mangled, "A") && err == nil:
			at.kind, at.length, mangled = cArray, length, afterLength
		default:
			at.name = mangled
			if name, ok := builtinNames[mangled]; ok {
				at.kind, at.name = cBuiltin, name
			} else if name, rest := cutName(mangled); name != "" && rest == "" {
				at.kind, at.name = cStruct, name
			}
			return t
		}
		at.element = &cType{expression: "cudagen::element<" + at.expression + " >::type"}
	}
}

// cutName reads a name, such as 4blur or N7filters4blurE, and returns it as C++
// writes it. The name is empty if it has template arguments or cannot be read.
func cutName(mangled string) (name, rest string) {
	rest, nested := strings.CutPrefix(mangled, "N")
	var parts []string
	for {
		rest = strings.TrimPrefix(rest, "L") // marks what is static
		after := strings.TrimLeft(rest, "0123456789")
		length, err := strconv.Atoi(rest[:len(rest)-len(after)])
		if err != nil || length < 1 || length > len(after) {
			return "", mangled
		}
		// An unnamed namespace has a made-up name, and its members need none.
		if part := after[:length]; !strings.HasPrefix(part, "_GLOBAL__N") && !strings.HasPrefix(part, "_INTERNAL") {
			parts = append(parts, part)
		}
		rest = after[length:]
		switch {
		case strings.HasPrefix(rest, "I"):
			return "", mangled
		case !nested:
			return strings.Join(parts, "::"), rest
		case strings.HasPrefix(rest, "E"):
			return strings.Join(parts, "::"), rest[1:]
		}
	}
}

// functionName returns the C++ name of an entry in PTX, unless it is a template's.
func functionName(entry string) (string, bool) {
	mangled, ok := strings.CutPrefix(entry, "_Z")
	if !ok {
		return entry, true // extern "C"
	}
	name, _ := cutName(mangled)
	return name, name != ""
}
