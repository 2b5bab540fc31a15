package main

import (
	"go/ast"
	"go/build/constraint"
	"path/filepath"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/compiler"
)

// sharedConstraint returns the build constraint of the kernels' files, or "" if they have
// none. The output refers to every kernel, so it can be built only where they all are.
func (p *loadedPackage) sharedConstraint(kernels []compiler.Kernel) (shared string, err error) {
	for i, k := range kernels {
		pos := k.Func.Pos()
		file := p.Syntax[slices.IndexFunc(p.Syntax, func(f *ast.File) bool { return f.FileStart <= pos && pos < f.FileEnd })]
		if own := p.constraintOf(file); i == 0 {
			shared = own
		} else if own != shared {
			return "", p.errorAt(pos, "kernel %s has the build constraint %q, and kernel %s has %q; give their files the same one, or move one to another package",
				k.Func.Name(), own, kernels[0].Func.Name(), shared)
		}
	}
	return shared, nil
}

// constraintOf combines what a file's name and its //go:build line ask for.
func (p *loadedPackage) constraintOf(file *ast.File) string {
	var all constraint.Expr
	require := func(e constraint.Expr) {
		if all != nil {
			e = &constraint.AndExpr{X: e, Y: all}
		}
		all = e
	}
	for _, group := range file.Comments {
		for _, c := range group.List {
			if e, err := constraint.Parse(c.Text); err == nil && constraint.IsGoBuild(c.Text) && c.Pos() < file.Package {
				require(e)
			}
		}
	}
	// The package was read as for linux/amd64, so a file's name can give no other platform.
	name, _, _ := strings.Cut(filepath.Base(p.Fset.File(file.FileStart).Name()), ".")
	for _, tag := range []string{"amd64", "linux"} {
		var found bool
		if name, found = strings.CutSuffix(name, "_"+tag); found {
			require(&constraint.TagExpr{Tag: tag})
		}
	}
	if all == nil {
		return ""
	}
	return all.String()
}
