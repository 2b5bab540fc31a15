package main

import (
	"fmt"
	"go/constant"
	"slices"
)

func emitConsts(lib *Library, api *API) *file {
	f := newFile(lib, lib.Dir, "zconsts.go")
	used := usedTypes(api)
	for _, t := range api.Types {
		values := constsOf(api, t.GoName())
		if len(values) == 0 {
			continue
		}
		// An enum that no signature uses holds flags, which functions take as plain integers.
		if used[t.GoName()] {
			f.doc("Values of [%s].", t.GoName())
			f.consts(values, t.GoName())
		} else {
			f.doc("Values of [%s]. They are untyped, because functions take them as plain integers.", t.GoName())
			f.consts(values, "")
		}
	}
	if plain := constsOf(api, ""); len(plain) > 0 {
		f.doc("Macros.")
		f.consts(plain, "")
	}
	return f
}

func (f *file) consts(values []*Const, typeName string) {
	f.line("const (")
	for _, c := range values {
		comment := c.C
		if c.Earlier != nil {
			comment += fmt.Sprintf("; %s in %s %s", literal(c.Earlier), f.lib.Product, c.Earlier.Release)
		}
		f.line("%s %s = %s // %s", c.GoName(), typeName, literal(c), comment)
	}
	f.line(")")
}

// literal writes a constant, in hexadecimal if it is large and so probably a mask.
func literal(c *Const) string {
	switch c.Value.Kind() {
	case constant.Int:
		if n, ok := constant.Uint64Val(c.Value); ok && n >= 1<<16 && c.Name != "HeaderVersion" {
			return fmt.Sprintf("%#x", n)
		}
	case constant.Float:
		x, _ := constant.Float64Val(c.Value)
		return fmt.Sprintf("%#g", x)
	}
	return c.Value.ExactString()
}

// constsOf returns the constants of a named type, or with "" those of none.
func constsOf(api *API, typeName string) []*Const {
	return slices.DeleteFunc(slices.Clone(api.Consts), func(c *Const) bool {
		if c.Type == nil {
			return typeName != ""
		}
		return c.Type.GoName() != typeName
	})
}

// usedTypes returns the names of the types that a function or a struct uses.
func usedTypes(api *API) map[string]bool {
	names := map[string]bool{}
	var visit func(t *Type)
	visitSignature := func(s Signature) {
		visit(s.Result)
		for _, p := range s.Params {
			visit(p.Type)
		}
	}
	visit = func(t *Type) {
		if t == nil || t.Kind >= Defined && names[t.GoName()] {
			return
		}
		names[t.GoName()] = true
		visit(t.Elem)
		visitSignature(t.Signature)
		for m := range t.Members() {
			visit(m.Type)
		}
	}
	for _, fn := range api.Funcs {
		visitSignature(fn.Signature)
	}
	return names
}
