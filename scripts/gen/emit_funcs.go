package main

import (
	"fmt"
	"go/ast"
	goparser "go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
)

func emitFuncs(lib *Library, api *API) *file {
	f := newFile(lib, lib.Dir, "zfuncs.go")
	for _, fn := range api.Funcs {
		f.doc("%s calls %s. %s", fn.GoName(), fn.C, availability(lib, api, fn))
		f.function(fn, fn.GoName(), false)
	}
	return f
}

// emitScoped writes, under its C name, each function that the library's
// ScopedDir mentions. It takes a context to make current for that call alone.
func emitScoped(lib *Library, api *API, root string) (*file, error) {
	used, err := identifiers(filepath.Join(root, lib.ScopedDir))
	if err != nil {
		return nil, err
	}
	f := newFile(lib, lib.ScopedDir, "zfuncs.go")
	for _, fn := range api.Funcs {
		if !used[fn.C] {
			continue
		}
		if f.needsReflection(fn) {
			return nil, fmt.Errorf("%s cannot be called with a context", fn.C)
		}
		f.line("")
		f.function(fn, fn.C, true)
	}
	return f, nil
}

// identifiers returns those that a package's hand-written files contain.
func identifiers(dir string) (map[string]bool, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "[^z]*.go"))
	if err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, path := range paths {
		source, err := goparser.ParseFile(token.NewFileSet(), path, nil, goparser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		for node := range ast.Preorder(source) {
			if id, ok := node.(*ast.Ident); ok {
				names[id.Name] = true
			}
		}
	}
	return names, nil
}

// availability says which releases have a function.
func availability(lib *Library, api *API, fn *Func) string {
	switch {
	case lib.History != "":
		return fmt.Sprintf("CUDA %s introduced it.", fn.Since)
	case fn.Release == api.Release:
		return fmt.Sprintf("CUDA %s and later have it.", fn.Since)
	}
	return fmt.Sprintf("CUDA %s to %s have it.", fn.Since, fn.Release)
}

// function writes a Go function, and the variable that caches its address.
func (f *file) function(fn *Func, name string, scoped bool) {
	status := f.qualify("Result")
	params := f.params(fn.Params)
	if scoped {
		params = "current cu.Context, " + params
	}
	results, fail := status, status+"(failure)"
	if !f.returnsStatus(fn) {
		results, fail = fmt.Sprintf("(zero %s, _ %s)", f.resultType(fn), status), "zero, "+fail
	}

	f.line("func %s(%s) %s {", name, params, results)
	f.line("entry, failure := sym%s.Addr(loader.%s)", fn.GoName(), f.lib.Loader)
	f.line("if entry == 0 {\nreturn %s\n}", fail)
	for _, p := range fn.Params {
		if p.Type.Kind == Pointer && p.Type.Elem.Align > goAlign {
			f.line("%s, done := capi.Aligned(%[1]s, %d)\ndefer done()", p.Name, p.Type.Elem.Align)
		}
	}
	switch {
	case returnsString(fn):
		f.line("return ffi.GoString((*byte)(ffi.Pointer(ffi.Call(entry, %s)))), Success", join(fn.Params, f.word))
	case f.needsReflection(fn):
		f.reflectedCall(fn)
	case takes(fn, (*Type).Composite):
		f.framedCall(fn, scoped)
	default:
		f.directCall(fn, scoped)
	}
	f.line("}")

	fields := fmt.Sprintf("Name: %q, Since: %d", fn.C, fn.Since)
	if f.lib.ReusesSymbols {
		fields += fmt.Sprintf(", LastMajor: %d", fn.Release.Major())
	}
	f.line("\nvar sym%s = capi.Func{%s}", fn.GoName(), fields)
}

// scope returns the arguments that say how a scoped call prepares its thread.
func (f *file) scope(fn *Func) string {
	if slices.ContainsFunc(f.lib.Unrelaxed, func(prefix string) bool { return strings.HasPrefix(fn.C, prefix) }) {
		return "&scope, uintptr(current)"
	}
	return "&relaxed, uintptr(current)"
}

// directCall passes integers and pointers, without allocating.
func (f *file) directCall(fn *Func, scoped bool) {
	arity := 6
	if len(fn.Params) > arity {
		arity = 16
	}
	args := slices.Repeat([]string{"0"}, arity)
	for i, p := range fn.Params {
		args[i] = f.word(p)
	}
	call := "Call%d(entry"
	if scoped {
		call = "CallIn%d(" + f.scope(fn) + ", entry"
	}
	f.line("return %s(ffi."+call+", %s))", f.qualify("Result"), arity, strings.Join(args, ", "))
}

// framedCall passes structs by value, which each platform does in its own way.
func (f *file) framedCall(fn *Func, scoped bool) {
	f.line("var frame capi.Frame")
	for _, p := range fn.Params {
		switch {
		case p.Type.Composite():
			f.line("capi.Struct(&frame, %s)", p.Name)
		case p.Type.Kind == Pointer:
			f.line("frame.Pointer(%s)", f.pointer(p))
		default:
			f.line("frame.Word(%s)", f.word(p))
		}
	}
	call := "Call(entry)"
	if scoped {
		call = "CallIn(" + f.scope(fn) + ", entry)"
	}
	f.line("return %s(frame.%s)", f.qualify("Result"), call)
}

// reflectedCall passes floats or returns a struct. It is slow, and rare.
func (f *file) reflectedCall(fn *Func) {
	f.line("var call func(%s) %s", f.params(fn.Params), f.spell(fn.Result))
	f.line("ffi.Bind(&call, entry)")
	call := "call(" + join(fn.Params, func(p Param) string { return p.Name }) + ")"
	if !f.returnsStatus(fn) {
		call += ", Success"
	}
	f.line("return %s", call)
}

// word converts an integer or a pointer to uintptr.
func (f *file) word(p Param) string {
	switch {
	case p.Type.Kind == Pointer:
		return "uintptr(" + f.pointer(p) + ")"
	case f.spell(p.Type) == "uintptr":
		return p.Name
	}
	return "uintptr(" + p.Name + ")"
}

// pointer converts a pointer to unsafe.Pointer.
func (f *file) pointer(p Param) string {
	if p.Type.Elem.Kind == Void {
		return p.Name
	}
	return "unsafe.Pointer(" + p.Name + ")"
}

func (f *file) returnsStatus(fn *Func) bool { return fn.Result.C == f.lib.Status }

func (f *file) needsReflection(fn *Func) bool {
	return !f.returnsStatus(fn) || takes(fn, (*Type).HasFloats)
}

func (f *file) resultType(fn *Func) string {
	if returnsString(fn) {
		return "string"
	}
	return f.spell(fn.Result)
}

func returnsString(fn *Func) bool { return fn.Result.Kind == Pointer && fn.Result.Elem.Name == "byte" }

func takes(fn *Func, is func(*Type) bool) bool {
	return slices.ContainsFunc(fn.Params, func(p Param) bool { return is(p.Type) })
}
