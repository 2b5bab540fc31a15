package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/types"
	"regexp"
	"strconv"
	"strings"

	"github.com/purecuda/purecuda/internal/compiler"
)

const directive = "//cuda:kernel"

// directiveLike matches the directive and its likely misspellings, which would
// otherwise leave a kernel out in silence. It spares prose, as in "CUDA: kernel launches are queued".
var directiveLike = regexp.MustCompile(`^(?i://cuda:)|^/[/*]+\s*(cuda:kern|(?i:cuda\s*:\s*kernel\s*($|\*/|//|block\b|\w+\s*=|\d)))`)

// findKernels returns the marked functions, in the order of their files and lines.
func findKernels(p *loadedPackage) ([]compiler.Kernel, error) {
	var kernels []compiler.Kernel
	var errs []error
	for _, file := range p.Syntax {
		documents := map[*ast.CommentGroup]*ast.FuncDecl{}
		for _, decl := range file.Decls {
			if fn, ok := decl.(*ast.FuncDecl); ok && fn.Doc != nil {
				documents[fn.Doc] = fn
			}
		}
		eachDirective(file, func(group *ast.CommentGroup, c *ast.Comment) {
			k, err := p.kernelOf(documents[group], c.Text)
			if err == nil && len(kernels) > 0 && kernels[len(kernels)-1].Func == k.Func {
				err = fmt.Errorf("%s is marked twice", k.Func.Name())
			}
			if err != nil {
				errs = append(errs, p.errorAt(c.Pos(), "%v", err))
			}
			kernels = append(kernels, k)
		})
	}
	for _, file := range p.testFiles {
		eachDirective(file, func(_ *ast.CommentGroup, c *ast.Comment) {
			errs = append(errs, p.errorAt(c.Pos(), "a kernel cannot be in a test file; move it to one of the package's own"))
		})
	}
	return kernels, errors.Join(errs...)
}

func eachDirective(file *ast.File, visit func(*ast.CommentGroup, *ast.Comment)) {
	for _, group := range file.Comments {
		for _, c := range group.List {
			if directiveLike.MatchString(c.Text) {
				visit(group, c)
			}
		}
	}
}

// kernelOf reads a directive in the doc comment of decl, which may be nil.
func (p *loadedPackage) kernelOf(decl *ast.FuncDecl, text string) (k compiler.Kernel, err error) {
	words := strings.Fields(text)
	switch {
	case words[0] != directive:
		return k, fmt.Errorf("unknown directive %q; write %s", text, directive)
	case decl == nil:
		return k, fmt.Errorf("%s must be directly above a function, with no blank line between", directive)
	case decl.Recv != nil:
		return k, errors.New("a method cannot be a kernel; mark a function that calls it")
	case decl.Type.TypeParams != nil:
		return k, errors.New("a kernel cannot have type parameters; for each type, mark a function that calls this one")
	case decl.Body == nil:
		return k, errors.New("a kernel needs a body")
	}
	var ok bool
	if k.Func, ok = p.Types.Scope().Lookup(decl.Name.Name).(*types.Func); !ok || k.Func.Pos() != decl.Name.Pos() {
		return k, fmt.Errorf("a kernel cannot be called %s, or share its name with another declaration", decl.Name.Name)
	}
	for _, option := range words[1:] {
		size, ok := strings.CutPrefix(option, "block=")
		if !ok || k.Block != [3]int{} {
			return k, fmt.Errorf("unexpected %q; the one option is the size of a block, such as block=256 or block=16x16", option)
		}
		if k.Block, err = parseBlock(size); err != nil {
			return k, err
		}
	}
	return k, nil
}

func parseBlock(text string) ([3]int, error) {
	const maxThreads, maxZ = 1024, 64
	block := [3]int{1, 1, 1}
	for i, side := range strings.Split(text, "x") {
		n, err := strconv.Atoi(side)
		if err != nil || i >= len(block) || n < 1 {
			return block, fmt.Errorf("the block %q is not one to three positive numbers, like 256 or 16x16", text)
		}
		block[i] = min(n, maxThreads+1)
	}
	if block[0]*block[1]*block[2] > maxThreads || block[2] > maxZ {
		return block, fmt.Errorf("the block %s has more than %d threads, or more than %d along Z", text, maxThreads, maxZ)
	}
	return block, nil
}
