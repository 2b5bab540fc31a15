package main

import (
	"fmt"
	"strings"
)

// goAlign is the most that Go aligns anything to.
const goAlign = 8

func emitTypes(lib *Library, api *API) *file {
	f := newFile(lib, lib.Dir, "ztypes.go")
	for _, t := range api.Types {
		if t.C != lib.Status { // which emitResult declares
			f.typeDecl(t)
		}
	}
	if usedTypes(api)["ULong"] {
		f.doc("ULong is C's unsigned long: a uint32 on Windows, and a uint elsewhere.")
		f.line("type ULong = capi.ULong")
	}
	return f
}

func (f *file) typeDecl(t *Type) {
	name := t.GoName()
	switch t.Kind {
	case Alias:
		f.doc("%s.", describe(t))
		f.line("type %s = %s", name, f.spell(t.Elem))
	case Defined, Enum:
		f.doc("%s.", describe(t))
		f.line("type %s %s", name, f.spell(t.Elem))
	case Handle:
		f.doc("%s, a handle.", describe(t))
		f.line("type %s uintptr", name)
	case Callback:
		f.callback(t)
	case Struct, Union:
		f.composite(t)
	}
}

// describe begins a type's doc comment.
func describe(t *Type) string {
	switch {
	case t.Outer != nil:
		return fmt.Sprintf("%s is the type of [%s.%s]", t.GoName(), t.Outer.GoName(), t.Name)
	case t.Major != 0:
		return fmt.Sprintf("%s is %s in %s %d", t.GoName(), t.C, t.Owner.Product, t.Major)
	}
	return fmt.Sprintf("%s is %s", t.GoName(), t.C)
}

func (f *file) composite(t *Type) {
	name, doc := t.GoName(), describe(t)+"."
	if t.Kind == Union {
		doc += " It is a union: each method points into the same storage."
	}
	if t.Align > goAlign {
		doc += fmt.Sprintf(" C aligns it to %d bytes, so the functions that take one work on an aligned copy.", t.Align)
	}
	f.doc("%s", doc)
	if t.opaque() {
		f.line("type %s [%d]byte", name, t.Size)
		return
	}

	f.line("type %s struct {", name)
	f.line("_ structs.HostLayout")
	if t.Kind == Union {
		f.line("union %s", storage(t))
	} else {
		for _, field := range t.Fields {
			if field.Anonymous() {
				f.line("union %s", storage(field.Type))
			} else {
				f.line("%s %s", field.Name, f.spell(field.Type))
			}
		}
	}
	f.line("}")

	for m := range t.Members() {
		if m.Overlaid {
			f.doc("%s points to the union's member %s.", m.Name, m.C)
			f.line("func (x *%s) %s() *%s { return (*%[3]s)(unsafe.Pointer(&x.union)) }", name, m.Name, f.spell(m.Type))
		}
	}
	for m := range t.Members() {
		if inner := m.Type.Innermost(); inner.Outer == t {
			f.composite(inner)
		}
	}
}

// opaque reports whether t is nothing but bytes, like a UUID or an IPC handle.
// Go gets a plain array, which can be compared and sent elsewhere.
func (t *Type) opaque() bool {
	return t.Kind == Struct && len(t.Fields) == 1 && t.Fields[0].Type.Kind == Array && t.Align == 1
}

// storage returns an array type with a union's size and alignment.
func storage(union *Type) string {
	return fmt.Sprintf("[%d]uint%d", union.Size/union.Align, 8*union.Align)
}

// callback declares a function pointer and its constructor. C's arguments
// arrive as words, because Windows supports nothing else in a callback.
func (f *file) callback(t *Type) {
	name := t.GoName()
	f.doc("%s, a pointer to a C function.", describe(t))
	f.line("type %s uintptr", name)

	words := join(t.Params, func(p Param) string { return p.Name })
	call := "fn(" + join(t.Params, f.fromWord) + ")"
	result, body := "", call+"\nreturn 0"
	if t.Result.Kind != Void {
		result, body = f.spell(t.Result), "return uintptr("+call+")"
	}
	f.doc("New%s makes fn callable from C. A process can make about 2,000 callbacks, and never frees one.", name)
	f.line("func New%s(fn func(%s) %s) (%[1]s, error) {", name, f.params(t.Params), result)
	f.line("return capi.NewCallback[%s](fn == nil, func(%s uintptr) uintptr {\n%s\n})", name, words, body)
	f.line("}")
}

// fromWord converts a word that came from C to the parameter's type.
func (f *file) fromWord(p Param) string {
	switch to := f.spell(p.Type); {
	case to == "uintptr":
		return p.Name
	case to == "unsafe.Pointer":
		return fmt.Sprintf("ffi.Pointer(%s)", p.Name)
	case strings.HasPrefix(to, "*"):
		return fmt.Sprintf("(%s)(ffi.Pointer(%s))", to, p.Name)
	default:
		return fmt.Sprintf("%s(%s)", to, p.Name)
	}
}
