package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"modernc.org/cc/v4"
)

// A parser turns one release's declarations into an API.
type parser struct {
	lib *Library
	dir string // of the headers
	api *API

	owner *Library // of the declaration being read: lib, or the library that it shares types with

	typedefs map[string]*Type
	tags     map[string]*Type // structs, unions and enums; for an opaque struct, its handle
	named    map[*Type]bool   // types that have had their first typedef
	errs     []error
}

// parse reads the headers in dir, which are those of release v.
func parse(lib *Library, v Version, dir string) (*API, error) {
	ast, err := translate(lib, dir, "")
	if err != nil {
		return nil, err
	}
	p := &parser{
		lib:      lib,
		dir:      dir,
		api:      &API{Release: v},
		typedefs: map[string]*Type{},
		tags:     map[string]*Type{},
		named:    map[*Type]bool{},
	}
	for unit := ast.TranslationUnit; unit != nil; unit = unit.TranslationUnit {
		p.external(unit.ExternalDeclaration)
	}
	p.owner = lib
	p.api.Types = slices.DeleteFunc(p.api.Types, func(t *Type) bool { return t.Owner != lib })
	p.api.Consts = slices.DeleteFunc(p.api.Consts, func(c *Const) bool { return c.Owner != lib })
	p.macros(ast.Macros)
	for _, t := range p.api.Types {
		p.nameFieldTypes(t)
	}
	if lib.History != "" {
		p.errs = append(p.errs, setSince(p.api.Funcs, filepath.Join(dir, lib.History)))
	}
	p.api.Mentioned, err = functionNames(lib, dir)
	return p.api, errors.Join(append(p.errs, err)...)
}

// hostConfig asks the C compiler for its predefined macros and include paths, once.
var hostConfig = sync.OnceValues(func() (*cc.Config, error) { return cc.NewConfig(runtime.GOOS, runtime.GOARCH) })

// translate compiles the library's header in dir, followed by more source.
func translate(lib *Library, dir, more string) (*cc.AST, error) {
	host, err := hostConfig()
	if err != nil {
		return nil, err
	}
	config := *host
	config.Header = true
	config.IncludePaths = append([]string{dir}, config.IncludePaths...)
	config.SysIncludePaths = append([]string{dir}, config.SysIncludePaths...)
	predefined := config.Predefined
	for _, name := range lib.Defines {
		predefined += "\n#define " + name + "\n"
	}
	return cc.Translate(&config, []cc.Source{
		{Name: "<predefined>", Value: predefined},
		{Name: "<builtin>", Value: cc.Builtin},
		{Name: filepath.Join(dir, lib.Header)},
		{Name: "<more>", Value: more + "\n"},
	})
}

func (p *parser) errorf(format string, args ...any) {
	p.errs = append(p.errs, fmt.Errorf(format, args...))
}

func (p *parser) decl(c string) Decl {
	return Decl{C: c, Name: p.owner.goName(c), Release: p.api.Release, Owner: p.owner}
}

// external reads a declaration or a definition at the top level of a header.
func (p *parser) external(e *cc.ExternalDeclaration) {
	switch d, f := e.Declaration, e.FunctionDefinition; {
	case d != nil && d.Case == cc.DeclarationDecl:
		if p.owner = p.lib.owner(d.Token.Position().Filename); p.owner != nil {
			p.declaration(d)
		}
	case f != nil && p.lib.owner(f.Declarator.Position().Filename) == p.lib && !p.lib.skips(f.Declarator.Name()):
		p.errorf("%s is an inline function: list it among the catalogue's skips", f.Declarator.Name())
	}
}

func (p *parser) declaration(d *cc.Declaration) {
	specified := d.DeclarationSpecifiers.Type()
	if d.InitDeclaratorList == nil && !specified.IsIncomplete() {
		p.convert(specified) // a bare struct, union or enum
	}
	for list := d.InitDeclaratorList; list != nil; list = list.InitDeclaratorList {
		declarator := list.InitDeclarator.Declarator
		name := declarator.Name()
		switch t := declarator.Type(); {
		case p.owner.skips(name):
		case declarator.IsTypename() && exactScalars[name] != "":
		case declarator.IsTypename() && declarator.Pointer == nil && declarator.DirectDeclarator.Case == cc.DirectDeclaratorIdent:
			p.typedef(name, p.convert(specified))
		case declarator.IsTypename():
			p.typedef(name, p.convert(t))
		case p.owner != p.lib: // only its types are needed
		case t.Kind() == cc.Function:
			p.api.Funcs = append(p.api.Funcs, &Func{
				Decl:      p.decl(name),
				Signature: p.signature(name, t.(*cc.FunctionType)),
				Since:     p.api.Release,
			})
		default:
			p.errorf("%s is a variable", name)
		}
	}
}

// typedef gives t another name. The headers often reach a type's everyday name
// in steps, from a tag to CUthing_v1 to CUthing, and Go gets only the last.
func (p *parser) typedef(name string, t *Type) {
	switch {
	case t.Kind == Scalar:
		t = p.declare(&Type{Decl: p.decl(name), Kind: Defined, Elem: t, Size: t.Size, Align: t.Align})
	case t.Kind == Pointer && t.Elem.Composite():
		t = p.declare(&Type{Decl: p.decl(name), Kind: Handle, Size: t.Size, Align: t.Align})
	case t.Kind < Defined:
		p.errorf("typedef %s is a plain pointer or an array", name)
	case !p.named[t] || versionSuffix.ReplaceAllString(t.C, "") == name || t.Name == p.owner.goName(name):
		p.declare(t).Decl = p.decl(name)
	default:
		t = p.declare(&Type{Decl: p.decl(name), Kind: Alias, Elem: t, Size: t.Size, Align: t.Align})
	}
	p.named[t] = true
	p.typedefs[name] = t
}

// declare lists t among the API's types, once.
func (p *parser) declare(t *Type) *Type {
	if !slices.Contains(p.api.Types, t) {
		p.api.Types = append(p.api.Types, t)
	}
	return t
}

// nameFieldTypes names the anonymous types inside t after their fields.
func (p *parser) nameFieldTypes(t *Type) {
	for f := range t.Members() {
		if inner := f.Type.Innermost(); inner.Composite() && inner.C == "" {
			member := f.C
			for array := f.Type; array != inner; array = array.Elem {
				member += "[0]"
			}
			inner.Outer = t
			inner.Decl = Decl{C: fmt.Sprintf("__typeof__(((%s *)0)->%s)", t.C, member), Name: f.Name, Release: t.Release, Owner: t.Owner}
			p.nameFieldTypes(inner)
		}
	}
}
