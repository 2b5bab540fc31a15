// Typecheck reports the type errors of the module in the working directory, tests included,
// as built without cgo for one platform.
//
//	typecheck OS ARCH TAGS
//
// Unlike go vet, it compiles nothing and skips the function bodies of dependencies. So a
// platform that the build cache knows nothing of takes seconds instead of a minute.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// listedPackage is what go list says of a package, or of its variant for a test, whose
// import path ends in " [name.test]".
type listedPackage struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	DepOnly         bool
}

// checker imports, by their listed paths, the packages that it has checked.
type checker struct {
	sizes    types.Sizes
	fileSet  *token.FileSet
	files    map[string]*ast.File
	packages map[string]*types.Package
}

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: typecheck OS ARCH TAGS")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(goos, goarch, tags string) error {
	list := exec.Command("go", "list", "-tags", tags, "-deps", "-test", "-json=ImportPath,Dir,GoFiles,ImportMap,DepOnly", "./...")
	list.Env, list.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch), os.Stderr
	out, err := list.Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	c := checker{types.SizesFor("gc", goarch), token.NewFileSet(), map[string]*ast.File{}, map[string]*types.Package{"unsafe": types.Unsafe}}
	for listed := json.NewDecoder(bytes.NewReader(out)); listed.More(); { // each comes after its imports
		var p listedPackage
		if err := listed.Decode(&p); err != nil {
			return err
		}
		if p.ImportPath == "unsafe" || strings.HasSuffix(p.ImportPath, ".test") { // a test's generated main
			continue
		}
		if err := c.check(p); err != nil {
			return err
		}
	}
	return nil
}

func (c checker) check(p listedPackage) error {
	var files []*ast.File
	for _, name := range p.GoFiles {
		name = filepath.Join(p.Dir, name)
		if c.files[name] == nil {
			file, err := parser.ParseFile(c.fileSet, name, nil, parser.SkipObjectResolution)
			if err != nil {
				return err
			}
			c.files[name] = file
		}
		files = append(files, c.files[name])
	}
	var errs []error
	config := types.Config{
		IgnoreFuncBodies: p.DepOnly,
		Sizes:            c.sizes,
		Error:            func(err error) { errs = append(errs, err) },
		Importer: importerFunc(func(path string) (*types.Package, error) {
			if variant, ok := p.ImportMap[path]; ok {
				path = variant
			}
			return c.packages[path], nil
		}),
	}
	path, _, _ := strings.Cut(p.ImportPath, " ")
	c.packages[p.ImportPath], _ = config.Check(path, c.fileSet, files, nil) // Error gets them all
	return errors.Join(errs...)
}
