package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"

	"modernc.org/cc/v4"
)

// A parser turns one release's declarations into an API.
type parser struct {
	lib *Library
	api *API

	typedefs map[string]*Type
	tags     map[string]*Type // structs, unions and enums; for an opaque struct, its handle
	named    map[*Type]bool   // types that have had their first typedef
	errs     []error
}

// parse reads the headers in dir, which are those of release v.
func parse(lib *Library, v Version, dir string) (*API, error) {
	ast, err := translate(dir, lib.Header)
	if err != nil {
		return nil, err
	}
	p := &parser{
		lib:      lib,
		api:      &API{Release: v},
		typedefs: map[string]*Type{},
		tags:     map[string]*Type{},
		named:    map[*Type]bool{},
	}
	for unit := ast.TranslationUnit; unit != nil; unit = unit.TranslationUnit {
		d := unit.ExternalDeclaration.Declaration
		if d != nil && d.Case == cc.DeclarationDecl && p.owns(d.Token.Position().Filename) {
			p.declaration(d)
		}
	}
	p.macros(ast.Macros)
	for _, t := range p.api.Types {
		p.nameFieldTypes(t)
	}
	if lib.History != "" {
		p.errs = append(p.errs, date(p.api.Funcs, filepath.Join(dir, lib.History)))
	}
	return p.api, errors.Join(p.errs...)
}

func translate(dir, header string) (*cc.AST, error) {
	config, err := cc.NewConfig(runtime.GOOS, runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	config.Header = true
	config.IncludePaths = append([]string{dir}, config.IncludePaths...)
	config.SysIncludePaths = append([]string{dir}, config.SysIncludePaths...)
	return cc.Translate(config, []cc.Source{
		{Name: "<predefined>", Value: config.Predefined},
		{Name: "<builtin>", Value: cc.Builtin},
		{Name: filepath.Join(dir, header)},
	})
}

// owns reports whether a header's declarations belong to the library.
func (p *parser) owns(file string) bool {
	file = filepath.Base(file)
	return file == p.lib.Header || slices.Contains(p.lib.Sources, file)
}

func (p *parser) errorf(format string, args ...any) {
	p.errs = append(p.errs, fmt.Errorf(format, args...))
}

func (p *parser) decl(c string) Decl {
	return Decl{C: c, Name: p.lib.goName(c), Release: p.api.Release}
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
		case declarator.IsTypename() && exactScalars[name] != "":
		case declarator.IsTypename() && declarator.Pointer == nil && declarator.DirectDeclarator.Case == cc.DirectDeclaratorIdent:
			p.typedef(name, p.convert(specified))
		case declarator.IsTypename():
			p.typedef(name, p.convert(t))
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
	case t.Kind < Defined:
		p.errorf("typedef %s is a plain pointer or an array", name)
	case !p.named[t] || versionSuffix.ReplaceAllString(t.C, "") == name || t.Name == p.lib.goName(name):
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
		if inner := f.Type; inner.Composite() && inner.C == "" {
			inner.Outer = t
			inner.Decl = Decl{C: fmt.Sprintf("__typeof__(((%s *)0)->%s)", t.C, f.C), Name: f.Name, Release: t.Release}
			p.nameFieldTypes(inner)
		}
	}
}
