package main

import (
	"go/constant"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/purecuda/purecuda/internal/version"
)

// Version is a release of a library, in the form of package version.
type Version int

// Major is 13 for CUDA 13.2.
func (v Version) Major() int { return version.Major(int(v)) }

func (v Version) String() string { return version.String(int(v)) }

// An API is what a library declares: in one release, or in all of them merged.
type API struct {
	Release Version // the newest, if merged
	Types   []*Type // those with a name of their own
	Consts  []*Const
	Funcs   []*Func

	// Mentioned has the names in the headers' text that look like functions of the library.
	Mentioned []string
}

// A Decl names a type, a constant or a function in both languages.
type Decl struct {
	C       string   // as C code would write it
	Name    string   // in Go, without the suffix for Major
	Release Version  // whose headers it was read from
	Owner   *Library // whose package declares it

	// Major is set where one C name stands for different things in different
	// major versions, and says which of them this is.
	Major int
}

// GoName is the declared Go identifier.
func (d *Decl) GoName() string {
	if d.Major != 0 {
		return d.Name + strconv.Itoa(d.Major)
	}
	return d.Name
}

func (d *Decl) decl() *Decl { return d }

// Kind classifies types.
type Kind int

// The kinds of type. Those from Defined on are declared in Go.
const (
	Void     Kind = iota
	Scalar        // a type that Go or another package already has, which Name spells
	Pointer       // to Elem
	Array         // of Len Elems
	Defined       // a typedef of the scalar Elem
	Alias         // another name for Elem
	Handle        // a pointer to a struct that only the library reads
	Callback      // a pointer to a function with this Signature
	Enum          // stored as Elem; its values are among the API's Consts
	Struct
	Union
)

// A Type is a C type, with the layout that it has on 64-bit Linux.
type Type struct {
	Decl
	Kind        Kind
	Size, Align int64

	Elem   *Type
	Len    int64
	Fields []*Field
	Signature

	// Outer is set for a struct or union that has no name in C. It is the type
	// of one of Outer's fields, and Name is that field's.
	Outer *Type
}

// GoName is the declared Go identifier.
func (t *Type) GoName() string {
	if t.Outer != nil {
		return t.Outer.GoName() + t.Name
	}
	return t.Decl.GoName()
}

// Resolved follows aliases.
func (t *Type) Resolved() *Type {
	for t.Kind == Alias {
		t = t.Elem
	}
	return t
}

// Innermost returns the element type of an array of any rank, and any other type itself.
func (t *Type) Innermost() *Type {
	for t.Kind == Array {
		t = t.Elem
	}
	return t
}

// Composite reports whether t is a struct or a union.
func (t *Type) Composite() bool { return t.Resolved().Kind == Struct || t.Resolved().Kind == Union }

// HasFloats reports whether a value of type t is, or contains, a float.
func (t *Type) HasFloats() bool {
	switch t.Kind {
	case Array, Defined, Alias:
		return t.Elem.HasFloats()
	case Struct, Union:
		return slices.ContainsFunc(t.Fields, func(f *Field) bool { return f.Type.HasFloats() })
	}
	return t.Kind == Scalar && (strings.HasPrefix(t.Name, "float") || strings.HasPrefix(t.Name, "complex"))
}

// Members yields the fields that C code can name, which include those of an
// anonymous union. Reserved space is left out.
func (t *Type) Members() iter.Seq[*Field] {
	return func(yield func(*Field) bool) {
		for _, f := range t.Fields {
			if f.Anonymous() {
				for m := range f.Type.Members() {
					if !yield(&Field{C: m.C, Name: m.Name, Type: m.Type, Offset: f.Offset + m.Offset, Overlaid: true}) {
						return
					}
				}
			} else if !f.Reserved() && !yield(f) {
				return
			}
		}
	}
}

// A Field is a member of a struct or union.
type Field struct {
	C, Name  string
	Type     *Type
	Offset   int64
	Overlaid bool // shares its storage, so Go reaches it through a method
}

// Anonymous reports whether f is a union whose members belong to f's struct.
func (f *Field) Anonymous() bool { return f.C == "" }

// Reserved reports whether f is padding, or space for later releases.
func (f *Field) Reserved() bool { return f.Name == "_" }

// A Const is an enumerator or a macro.
type Const struct {
	Decl
	Type  *Type // nil for a plain number
	Value constant.Value

	Earlier *Const // its last form with another value, if it had one
}

// Int returns the value of a signed integer constant.
func (c *Const) Int() int64 {
	v, _ := constant.Int64Val(c.Value)
	return v
}

// A Signature is the parameters and result of a function.
type Signature struct {
	Params []Param
	Result *Type
}

// A Param is a function's parameter.
type Param struct {
	Name string
	Type *Type
}

// A Func is an exported function. Its C name is the symbol.
type Func struct {
	Decl
	Signature
	Since Version // the first release that has it; Release is the last
}
