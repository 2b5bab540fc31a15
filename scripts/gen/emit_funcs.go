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
		if !f.returnsStatus(fn) {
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
		return fmt.Sprintf("%s %s introduced it.", lib.Product, fn.Since)
	case fn.Release == api.Release:
		return fmt.Sprintf("%s %s and later have it.", lib.Product, fn.Since)
	}
	return fmt.Sprintf("%s %s to %s have it.", lib.Product, fn.Since, fn.Release)
}

// function writes a Go function, and the variable that caches its address.
func (f *file) function(fn *Func, name string, scoped bool) {
	status := f.status()
	params := f.params(fn.Params)
	if scoped {
		params = "current cu.Context, " + params
	}
	results, fail := status, status+"(failure)"
	if !f.returnsStatus(fn) && fn.Result.Kind != Void {
		results, fail = fmt.Sprintf("(zero %s, _ %s)", f.goResult(fn), status), "zero, "+fail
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
	case fn.Result.Composite():
		f.line("return bound%s.Get(entry)(%s), 0", fn.GoName(), join(fn.Params, func(p Param) string { return p.Name }))
	case !f.returnsStatus(fn) || len(fn.Params) > 16 || takes(fn, (*Type).Composite) || takes(fn, (*Type).HasFloats):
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
	if fn.Result.Composite() {
		f.line("\nvar bound%s capi.Bound[func(%s) %s]", fn.GoName(), f.params(fn.Params), f.spell(fn.Result))
	}
}

// scope returns the arguments that say how a scoped call prepares its thread.
func (f *file) scope(fn *Func) string {
	if slices.ContainsFunc(f.lib.Unrelaxed, func(prefix string) bool { return strings.HasPrefix(fn.C, prefix) }) {
		return "&scope, uintptr(current)"
	}
	return "&relaxed, uintptr(current)"
}

// directCall passes up to 16 integers and pointers, which is the fastest way to call.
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
	f.line("return %s(ffi."+call+", %s))", f.status(), arity, strings.Join(args, ", "))
}

// framedCall passes anything, through a frame that knows the platform's calling convention.
func (f *file) framedCall(fn *Func, scoped bool) {
	f.line("var frame ffi.Frame")
	for _, p := range fn.Params {
		switch {
		case p.Type.Composite():
			f.line("ffi.Struct(&frame, %s)", p.Name)
		case p.Type.HasFloats():
			f.line("frame.Float%d(%s)", 8*p.Type.Size, f.converted(p, fmt.Sprint("float", 8*p.Type.Size)))
		case p.Type.Kind == Pointer:
			f.line("frame.Pointer(%s)", f.pointer(p))
		default:
			f.line("frame.Word(%s)", f.word(p))
		}
	}
	const word = "frame.CallWord(entry)"
	switch result := fn.Result; {
	case scoped:
		f.line("return %s(frame.CallIn(%s, entry))", f.status(), f.scope(fn))
	case f.returnsStatus(fn):
		f.line("return %s(frame.Call(entry))", f.status())
	case result.Kind == Void:
		f.line("frame.Call(entry)\nreturn 0")
	case returnsString(fn):
		f.line("return ffi.GoString(%s), 0", f.fromWord(Param{word, result}))
	case result.HasFloats():
		f.line("return %s(frame.CallFloat%d(entry)), 0", f.spell(result), 8*result.Size)
	default:
		f.line("return %s, 0", f.fromWord(Param{word, result}))
	}
}

// word converts an integer or a pointer to uintptr.
func (f *file) word(p Param) string {
	if p.Type.Kind == Pointer {
		return "uintptr(" + f.pointer(p) + ")"
	}
	return f.converted(p, "uintptr")
}

// converted gives a parameter a Go type, unless it has it already.
func (f *file) converted(p Param, to string) string {
	if f.spell(p.Type) == to {
		return p.Name
	}
	return to + "(" + p.Name + ")"
}

// pointer converts a pointer to unsafe.Pointer.
func (f *file) pointer(p Param) string {
	if p.Type.Elem.Kind == Void {
		return p.Name
	}
	return "unsafe.Pointer(" + p.Name + ")"
}

func (f *file) returnsStatus(fn *Func) bool { return fn.Result.C == f.lib.Status }

func (f *file) goResult(fn *Func) string {
	if returnsString(fn) {
		return "string"
	}
	return f.spell(fn.Result)
}

func returnsString(fn *Func) bool { return fn.Result.Kind == Pointer && fn.Result.Elem.Name == "byte" }

func takes(fn *Func, is func(*Type) bool) bool {
	return slices.ContainsFunc(fn.Params, func(p Param) bool { return is(p.Type) })
}
