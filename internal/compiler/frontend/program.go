// Package frontend translates a kernel from go/ssa to package ir.
//
// It inlines every call, turns structs, arrays and slices into lists of scalars,
// and makes Go's run-time checks explicit. It follows only the side of a constant
// branch that is taken, and refuses whatever else a GPU cannot do.
package frontend

import (
	"go/ast"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/ssa"
	"golang.org/x/tools/go/ssa/ssautil"

	"github.com/purecuda/purecuda/internal/compiler/ir"
)

const (
	modulePath    = "github.com/purecuda/purecuda"
	kernelPath    = modulePath + "/kernel"
	allocPath     = modulePath + "/alloc"
	intrinsicPath = modulePath + "/internal/intrinsic"
)

// Program is a package of kernels and everything that it imports.
type Program struct {
	root     *packages.Package
	ssa      *ssa.Program
	packages []*packages.Package // each after those that it imports
	loaded   map[*types.Package]*packages.Package
	built    map[*types.Package]bool

	fusable map[token.Pos]bool // the operators of products that may be fused
	layouts map[types.Type][]scalar
	tables  map[*ssa.Global]*ir.Variable
	strings map[string]*ir.Variable
	asm     map[string]*ir.AsmInfo

	halfNumbers map[ast.Node]map[uint64]token.Pos // the results of findHalfNumbers
}

// NewProgram prepares a package, which has no errors, for translation.
func NewProgram(root *packages.Package) *Program {
	p := &Program{
		root:    root,
		loaded:  map[*types.Package]*packages.Package{},
		built:   map[*types.Package]bool{},
		fusable: map[token.Pos]bool{},
		layouts: map[types.Type][]scalar{},
		tables:  map[*ssa.Global]*ir.Variable{},
		strings: map[string]*ir.Variable{},
		asm:     map[string]*ir.AsmInfo{},

		halfNumbers: map[ast.Node]map[uint64]token.Pos{},
	}
	p.ssa, _ = ssautil.AllPackages([]*packages.Package{root}, ssa.InstantiateGenerics)
	packages.Visit([]*packages.Package{root}, nil, func(pkg *packages.Package) {
		p.packages = append(p.packages, pkg)
		p.loaded[pkg.Types] = pkg
	})
	return p
}

// packageOf returns the package that declares fn, or nil if none does.
func packageOf(fn *ssa.Function) *types.Package {
	for fn.Parent() != nil {
		fn = fn.Parent()
	}
	switch {
	case fn.Pkg != nil:
		return fn.Pkg.Pkg
	case fn.Object() != nil:
		return fn.Object().Pkg()
	}
	return nil
}

// build gives the functions of a package their bodies.
func (p *Program) build(pkg *types.Package) {
	if pkg == nil || p.built[pkg] || p.ssa.Package(pkg) == nil {
		return
	}
	p.built[pkg] = true
	p.ssa.Package(pkg).Build()
	if !p.isStandard(pkg) {
		for _, file := range p.loaded[pkg].Syntax {
			p.findFusable(file)
		}
	}
}

// findFusable notes each product that is written directly inside a sum. Go lets
// these be fused. It forbids that across a conversion, which go/ssa does not keep.
func (p *Program) findFusable(file *ast.File) {
	note := func(terms ...ast.Expr) {
		for _, term := range terms {
			if product, ok := ast.Unparen(term).(*ast.BinaryExpr); ok && product.Op == token.MUL {
				p.fusable[product.OpPos] = true
			}
		}
	}
	for n := range ast.Preorder(file) {
		switch n := n.(type) {
		case *ast.BinaryExpr:
			if n.Op == token.ADD || n.Op == token.SUB {
				note(n.X, n.Y)
			}
		case *ast.AssignStmt:
			if n.Tok == token.ADD_ASSIGN || n.Tok == token.SUB_ASSIGN {
				note(n.Rhs...)
			}
		}
	}
}

func (p *Program) isStandard(pkg *types.Package) bool {
	first, _, _ := strings.Cut(pkg.Path(), "/")
	return pkg != p.root.Types && p.loaded[pkg].Module == nil && !strings.Contains(first, ".")
}

// isLibrary reports whether a fault in pkg should be blamed on its caller.
func (p *Program) isLibrary(pkg *types.Package) bool {
	name := pkg.Path()
	return pkg != p.root.Types &&
		(p.isStandard(pkg) || name == kernelPath || name == allocPath || path.Dir(name) == modulePath+"/internal")
}

// position describes a place in pkg in words that do not depend on the machine.
func (p *Program) position(pkg *types.Package, at token.Pos) ir.Pos {
	place := p.ssa.Fset.Position(at)
	pos := ir.Pos{File: filepath.Base(place.Filename), Line: place.Line, Column: place.Column, Library: p.isLibrary(pkg)}
	if pkg != p.root.Types {
		pos.File = pkg.Path() + "/" + pos.File
	}
	return pos
}

// typeName writes a type as the kernel's package would.
func (p *Program) typeName(t types.Type) string {
	return types.TypeString(t, func(pkg *types.Package) string {
		if pkg == p.root.Types {
			return ""
		}
		return pkg.Name()
	})
}

// funcName returns a short name for fn, such as "math.Exp" or "Vec.Dot".
func (p *Program) funcName(fn *ssa.Function) string {
	if parent := fn.Parent(); parent != nil {
		if _, isLoop := fn.Syntax().(*ast.RangeStmt); isLoop {
			return "a loop of " + strings.TrimPrefix(p.funcName(parent), "a loop of ")
		}
		return "a function literal in " + p.funcName(parent)
	}
	name, _, _ := strings.Cut(fn.Name(), "[")
	if recv := fn.Signature.Recv(); recv != nil {
		return strings.TrimPrefix(p.typeName(recv.Type()), "*") + "." + name
	}
	if pkg := packageOf(fn); pkg != nil && pkg != p.root.Types {
		return pkg.Name() + "." + name
	}
	return name
}
