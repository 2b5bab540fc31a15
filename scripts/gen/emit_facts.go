package main

import (
	"go/constant"
	"go/token"
	"slices"
)

// emitFacts pairs each Go declaration with its C name, for the tests that check
// them with a C compiler. It writes no size, offset or value of its own.
func emitFacts(lib *Library, api *API) *file {
	f := newFile(lib, "internal/capi/headertest", "z"+lib.Package()+"_test.go")
	f.line("\nvar %sFacts = facts{", lib.Package())

	f.line("types: []typeFact{")
	for _, t := range api.Types {
		f.typeFact(t)
	}
	f.line("},\nconsts: []constFact{")
	for _, c := range api.Consts {
		f.line("{%q, %q, %s(%s)},", lib.toolkit(c.Release), c.C, basicType(c.Value), f.name(c))
	}
	f.line("},\nfuncs: []funcFact{")
	for _, fn := range api.Funcs {
		f.line("{%q, %d, %d, %d, %s},", fn.C, fn.Since, fn.Release, fn.Major, f.name(fn))
	}
	f.line("},\n}")
	return f
}

// basicType names a Go type that can hold v.
func basicType(v constant.Value) string {
	switch v.Kind() {
	case constant.String:
		return "string"
	case constant.Float:
		return "float64"
	}
	if _, ok := constant.Int64Val(v); ok {
		return "int64"
	}
	return "uint64"
}

func (f *file) typeFact(t *Type) {
	members := slices.DeleteFunc(slices.Collect(t.Members()), func(m *Field) bool {
		return t.opaque() || !token.IsExported(m.Name)
	})
	pairs := join(members, func(m *Field) string { return m.C + " " + m.Name })
	f.line("{%q, %q, reflect.TypeFor[%s](), %q},", f.lib.toolkit(t.Release), t.C, f.spell(t), pairs)
	for _, m := range members {
		if inner := m.Type.Innermost(); inner.Outer == t {
			f.typeFact(inner)
		}
	}
}
