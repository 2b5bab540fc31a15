package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/purecuda/purecuda/internal/compiler"
)

// The packages that the generated file can import, besides those of the user's types.
const (
	modulePath = "github.com/purecuda/purecuda/"
	allocPath  = modulePath + "alloc"
	cuPath     = modulePath + "driver/cu"
	driverPath = modulePath + "driver"
	kernelPath = modulePath + "kernel"
	launchPath = modulePath + "kernel/launch"
	tilePath   = modulePath + "async/tile"
)

// loadedPackage is the user's package, without the output of any earlier run.
type loadedPackage struct {
	*packages.Package
	dir     string
	usesCgo bool

	// These are only parsed. The excluded files use cgo, or are for other build tags.
	testFiles, excludedFiles []*ast.File
}

// load reads the package and all that it imports. The package itself may have
// type errors, because it lacks its launchers.
func load(o options) (*loadedPackage, error) {
	dir, err := filepath.Abs(o.dir)
	if err != nil {
		return nil, err
	}
	listing, err := list(dir, o.tags)
	if err != nil {
		return nil, fmt.Errorf("cudagen: %w", err)
	}

	config := compiler.Config(dir)
	if o.tags != "" {
		config.BuildFlags = append(config.BuildFlags, "-tags=cudagen,"+o.tags)
	}
	placeholder := "package " + listing.Name + "\n"
	for _, path := range []string{"embed", launchPath, tilePath} {
		placeholder += fmt.Sprintf("import _ %q\n", path)
	}
	config.Overlay = map[string][]byte{filepath.Join(dir, goFileName): []byte(placeholder)}
	roots, err := packages.Load(config, ".")
	if err != nil {
		return nil, fmt.Errorf("cudagen: %w", err)
	}
	if len(roots) != 1 {
		return nil, fmt.Errorf("cudagen: %s is not a package of a module; is there a go.mod?", dir)
	}

	var errs []error
	for p := range packages.Postorder(roots) {
		for _, e := range p.Errors {
			if p != roots[0] || e.Kind != packages.TypeError {
				errs = append(errs, errors.New(strings.TrimPrefix(e.Error(), "-: ")))
			}
		}
		if len(errs) > 0 {
			return nil, firstFew(errs) // the errors of the packages that import it add nothing
		}
	}
	p := &loadedPackage{Package: roots[0], dir: dir, usesCgo: len(listing.CgoFiles) > 0}
	p.testFiles = p.parse(slices.Concat(listing.TestGoFiles, listing.XTestGoFiles))
	p.excludedFiles = p.parse(slices.Concat(listing.IgnoredGoFiles, listing.CgoFiles))
	return p, nil
}

// parse leaves out the files that do not parse, which are for the go command to report.
func (p *loadedPackage) parse(names []string) (files []*ast.File) {
	for _, name := range names {
		if file, err := parser.ParseFile(p.Fset, filepath.Join(p.dir, name), nil, parser.ParseComments); err == nil {
			files = append(files, file)
		}
	}
	return files
}

// declaredIn returns where one of files declares a name in the package's scope, if one does.
func (p *loadedPackage) declaredIn(files []*ast.File, name string) token.Pos {
	for _, file := range files {
		if object := file.Scope.Lookup(name); object != nil && file.Name.Name == p.Name {
			return object.Pos()
		}
	}
	return token.NoPos
}

// declares reports whether a name is in the package's scope in any build, or in its tests.
func (p *loadedPackage) declares(name string) bool {
	return p.Types.Scope().Lookup(name) != nil || p.declaredIn(slices.Concat(p.testFiles, p.excludedFiles), name).IsValid()
}

// list finds the package's name and files, as if the generated file were not there.
func list(dir, tags string) (*build.Package, error) {
	context := build.Default
	context.GOOS, context.GOARCH, context.CgoEnabled = "linux", "amd64", true
	context.BuildTags = append(strings.Split(tags, ","), "cudagen")
	context.ReadDir = func(dir string) (infos []os.FileInfo, err error) {
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil && entry.Name() != goFileName {
				infos = append(infos, info)
			}
		}
		return infos, err
	}
	return context.ImportDir(dir, 0)
}

// recheck type-checks the package again, with the given text as its generated file.
// The packages that it imports are not read again.
func (p *loadedPackage) recheck(generated []byte) error {
	name := filepath.Join(p.dir, goFileName)
	file, err := parser.ParseFile(p.Fset, name, generated, parser.ParseComments)
	if err != nil {
		return err
	}
	p.Syntax = slices.DeleteFunc(p.Syntax, func(f *ast.File) bool { return filepath.Base(p.Fset.File(f.FileStart).Name()) == goFileName })
	p.Syntax = append(p.Syntax, file)

	known := importer{}
	for dependency := range packages.Postorder([]*packages.Package{p.Package}) {
		known[dependency.PkgPath] = dependency.Types
	}
	var errs []error
	p.Errors, p.TypeErrors = nil, nil
	config := types.Config{Importer: known, Sizes: p.TypesSizes, Error: func(err error) {
		var e types.Error
		if errors.As(err, &e) {
			p.TypeErrors, err = append(p.TypeErrors, e), p.errorAt(e.Pos, "%s", e.Msg)
		}
		errs = append(errs, err)
	}}
	if p.Module != nil && p.Module.GoVersion != "" {
		config.GoVersion = "go" + p.Module.GoVersion
	}
	p.TypesInfo = &types.Info{
		Types:        map[ast.Expr]types.TypeAndValue{},
		Defs:         map[*ast.Ident]types.Object{},
		Uses:         map[*ast.Ident]types.Object{},
		Implicits:    map[ast.Node]types.Object{},
		Instances:    map[*ast.Ident]types.Instance{},
		Scopes:       map[ast.Node]*types.Scope{},
		Selections:   map[*ast.SelectorExpr]*types.Selection{},
		FileVersions: map[*ast.File]string{},
	}
	p.Types, _ = config.Check(p.PkgPath, p.Fset, p.Syntax, p.TypesInfo) // Error gets them all
	p.IllTyped = len(errs) > 0
	if len(errs) > 0 && p.usesCgo {
		return errors.Join(firstFew(errs), errors.New(`cudagen: files that import "C" are left out; move the kernels to a package of their own`))
	}
	return firstFew(errs)
}

type importer map[string]*types.Package

func (i importer) Import(path string) (*types.Package, error) {
	if p := i[path]; p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("package %s was not loaded", path)
}

// firstFew joins errors, and like Go's compiler stops after ten.
func firstFew(errs []error) error {
	const most = 10
	if len(errs) > most {
		errs = append(errs[:most:most], errors.New("too many errors"))
	}
	return errors.Join(errs...)
}

// errorAt returns an error that starts with a place in the package.
func (p *loadedPackage) errorAt(pos token.Pos, format string, args ...any) error {
	at := p.Fset.Position(pos)
	return fmt.Errorf("%s:%d:%d: %s", filepath.Base(at.Filename), at.Line, at.Column, fmt.Sprintf(format, args...))
}

var missingLauncher = regexp.MustCompile(`(?i)^undefined: (launch|run|loadKernels|device)`)

// explain places an error about a kernel's signature. If a type there did not even
// compile, the package's own errors say more.
func (p *loadedPackage) explain(fn *types.Func, err error) error {
	if errors.Is(err, errInvalidType) && len(p.TypeErrors) > 0 {
		var errs []error
		for _, e := range p.TypeErrors {
			if !missingLauncher.MatchString(e.Msg) {
				errs = append(errs, p.errorAt(e.Pos, "%s", e.Msg))
			}
		}
		if len(errs) > 0 {
			return firstFew(errs)
		}
	}
	return p.errorAt(fn.Pos(), "kernel %s: %v", fn.Name(), err)
}
