package main

// This file refuses a run that would drop kernels whose source is still there.

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/purecuda/purecuda/internal/compiler"
)

// sourceComment returns the line with which PTX names its .cu file, from the package's
// folder. A file elsewhere that is named by an absolute path gets none, since the output
// must be the same on every machine.
func sourceComment(dir, path string) string {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return ""
	}
	relative, err := filepath.Rel(dir, absolute)
	if err != nil || filepath.IsAbs(path) && !filepath.IsLocal(relative) {
		return ""
	}
	return fmt.Sprintf("// Source: %+q\n", filepath.ToSlash(relative)) // PTX is ASCII
}

var recordedSource = regexp.MustCompile(`(?m)^// Source: (".*")$`)

// checkCUDAFilesKept refuses options that leave out a .cu file of the old output.
func checkCUDAFilesKept(old output, o options) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(old)) {
		m := recordedSource.FindSubmatch(old[name])
		if m == nil {
			continue
		}
		source, err := strconv.Unquote(string(m[1]))
		path := filepath.Join(o.dir, source)
		if err == nil && exists(path) && !slices.ContainsFunc(o.cudaFiles, func(f cudaFile) bool { return sameFile(f.path, path) }) {
			errs = append(errs, fmt.Errorf("cudagen: %q is not among the arguments, so its launchers would be lost; "+
				"name all of the package's .cu files on one //go:generate line, or delete %s to drop this one", source, name))
		}
	}
	return errors.Join(errs...)
}

// checkGoKernelsKept refuses build tags that leave out a kernel of the old output, or
// all that there is to generate.
func (p *loadedPackage) checkGoKernelsKept(old output, o options, marked []compiler.Kernel) error {
	nothing := len(old) == 0 && len(marked) == 0 && len(o.cudaFiles) == 0
	var errs []error
	for _, file := range p.excludedFiles {
		for _, decl := range file.Decls {
			fn, ok := decl.(*ast.FuncDecl)
			if !ok || fn.Doc == nil || !slices.ContainsFunc(fn.Doc.List, func(c *ast.Comment) bool { return directiveLike.MatchString(c.Text) }) ||
				slices.ContainsFunc(marked, func(k compiler.Kernel) bool { return k.Func.Name() == fn.Name.Name }) {
				continue
			}
			const problem = "kernel %s is in a file that needs other build tags, or cgo; give -tags on the //go:generate line"
			if nothing {
				errs = append(errs, p.errorAt(fn.Name.Pos(), problem, fn.Name))
			} else if bytes.Contains(old[goFileName], fmt.Appendf(nil, "{Name: %q,", fn.Name)) {
				errs = append(errs, p.errorAt(fn.Name.Pos(), problem+", or delete %s to drop its launcher", fn.Name, goFileName))
			}
		}
	}
	return firstFew(errs)
}
