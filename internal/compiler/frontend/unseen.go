package frontend

// This file looks for what may set a package-level variable and is not in go/ssa:
// a directive to the linker, or a file of its package that was not loaded, such as
// a test or one for another system.

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
)

func (t *translator) refuseIfWrittenElsewhere(global *ssa.Global) {
	if t.isStandard(global.Pkg.Pkg) {
		return
	}
	pkg := t.loaded[global.Pkg.Pkg]
	for _, file := range pkg.Syntax {
		if directive := linkerDirective(file, global); directive != "" {
			t.refuse(passAsParameter, "a kernel cannot read %s, which %s sets", global.Name(), directive)
		}
	}
	entries, _ := os.ReadDir(pkg.Dir) // a package that exists only in an overlay has no other files
	for _, entry := range entries {
		path := filepath.Join(pkg.Dir, entry.Name())
		if filepath.Ext(path) != ".go" || slices.Contains(pkg.GoFiles, path) {
			continue
		}
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, path, nil, 0)
		if err != nil || file.Name.Name != pkg.Name {
			continue // it is not built with this package
		}
		if at := findAssignment(file, global.Name()); at.IsValid() {
			t.refuse(passAsParameter, "a kernel can use only package-level variables that are never written, and %s is written at %s:%d",
				global.Name(), entry.Name(), files.Position(at).Line)
		}
	}
}

// linkerDirective returns the name of a directive in file that sets a variable, or "".
func linkerDirective(file *ast.File, global *ssa.Global) string {
	declared := token.NoPos // the end of what precedes the variable's declaration
	for n := range ast.Preorder(file) {
		switch n.(type) {
		case *ast.ValueSpec, ast.Decl:
			if n.End() <= global.Pos() {
				declared = max(declared, n.End())
			}
		}
	}
	for _, group := range file.Comments {
		for _, c := range group.List {
			switch words := strings.Fields(c.Text); {
			case len(words) < 2:
			case words[0] == "//go:linkname" && words[1] == global.Name():
				return words[0]
			case words[0] == "//go:embed" && declared < c.Pos() && c.Pos() < global.Pos() && global.Pos() < file.FileEnd:
				return words[0]
			}
		}
	}
	return ""
}

// findAssignment returns a place where file assigns to a package-level variable
// that another file declares, or to a part of it.
func findAssignment(file *ast.File, name string) token.Pos {
	for n := range ast.Preorder(file) {
		var targets []ast.Expr
		switch n := n.(type) {
		case *ast.AssignStmt:
			targets = n.Lhs
		case *ast.IncDecStmt:
			targets = []ast.Expr{n.X}
		case *ast.CallExpr:
			if fn, ok := n.Fun.(*ast.Ident); ok && (fn.Name == "copy" || fn.Name == "clear") && len(n.Args) > 0 {
				targets = n.Args[:1]
			}
		}
		for _, target := range targets {
			if id := rootIdent(target); id != nil && id.Name == name && slices.Contains(file.Unresolved, id) {
				return id.Pos()
			}
		}
	}
	return token.NoPos
}

func rootIdent(expr ast.Expr) *ast.Ident {
	switch e := ast.Unparen(expr).(type) {
	case *ast.Ident:
		return e
	case *ast.IndexExpr:
		return rootIdent(e.X)
	case *ast.SliceExpr:
		return rootIdent(e.X)
	case *ast.SelectorExpr:
		return rootIdent(e.X)
	case *ast.StarExpr:
		return rootIdent(e.X)
	}
	return nil
}
