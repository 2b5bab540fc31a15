package main

import (
	"go/token"
	"slices"
)

// emitFacts pairs each Go declaration with its C name, for the tests that hold
// them against a C compiler. It writes no size, offset or value of its own.
func emitFacts(lib *Library, api *API) *file {
	f := newFile(lib, "internal/capi/headertest", "z"+lib.Package()+"_test.go")
	f.line("\nvar %sFacts = facts{", lib.Package())

	f.line("types: []typeFact{")
	for _, t := range api.Types {
		f.typeFact(t)
	}
	f.line("},\nconsts: []constFact{")
	for _, c := range api.Consts {
		f.line("{%q, %q, int64(%s)},", c.Release, c.C, f.qualify(c.GoName()))
	}
	f.line("},\nfuncs: []funcFact{")
	for _, fn := range api.Funcs {
		f.line("{%q, %d, %d, %d, %s},", fn.C, fn.Since, fn.Release, fn.Major, f.qualify(fn.GoName()))
	}
	f.line("},\n}")
	return f
}

func (f *file) typeFact(t *Type) {
	members := slices.DeleteFunc(slices.Collect(t.Members()), func(m *Field) bool {
		return t.opaque() || !token.IsExported(m.Name)
	})
	pairs := join(members, func(m *Field) string { return m.C + " " + m.Name })
	f.line("{%q, %q, reflect.TypeFor[%s](), %q},", t.Release, t.C, f.spell(t), pairs)
	for _, m := range members {
		if m.Type.Outer == t {
			f.typeFact(m.Type)
		}
	}
}
