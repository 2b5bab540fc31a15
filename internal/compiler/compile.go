package compiler

import (
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"

	"golang.org/x/tools/go/packages"

	"github.com/purecuda/purecuda/internal/compiler/backend"
	"github.com/purecuda/purecuda/internal/compiler/frontend"
	"github.com/purecuda/purecuda/internal/compiler/ir"
	"github.com/purecuda/purecuda/internal/compiler/opt"
	"github.com/purecuda/purecuda/internal/ptx"
)

// Compile compiles kernels of pkg, which was loaded with [Config] and has no
// errors. The same input gives the same result. The error joins an [*Error] for
// each kernel that cannot be compiled.
func Compile(pkg *packages.Package, kernels []Kernel) (*Result, error) {
	if pkg.IllTyped {
		return nil, fmt.Errorf("package %s, or one that it imports, has errors", pkg.PkgPath)
	}
	return compile(frontend.NewProgram(pkg), kernels, opt.Options{})
}

// A compilation holds what the kernels of a package share.
type compilation struct {
	program *frontend.Program
	options opt.Options
	modules map[int]*backend.Module // by capability, as are entries
	entries map[int][]Entry
	sites   map[Site]int
	result  Result
}

func compile(program *frontend.Program, kernels []Kernel, options opt.Options) (*Result, error) {
	c := &compilation{
		program: program, options: options,
		modules: map[int]*backend.Module{}, entries: map[int][]Entry{}, sites: map[Site]int{},
	}
	var errs []error
	for _, k := range kernels {
		errs = append(errs, c.add(k))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	for _, capability := range slices.Sorted(maps.Keys(c.modules)) {
		c.result.Modules = append(c.result.Modules, Module{capability, c.modules[capability].PTX(), c.entries[capability]})
	}
	return &c.result, nil
}

// add compiles both entries of a kernel.
func (c *compilation) add(k Kernel) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = ir.Errorf(c.program.Position(k.Func), "report this, with the kernel's source",
				"the compiler has a bug: %v\n%s", r, debug.Stack())
		}
	}()
	general, err := c.optimized(k, 0)
	if err != nil {
		return err
	}
	fast, err := c.optimized(k, FastLimit)
	if err != nil {
		return err
	}

	capability := max(backend.Capability(general.Func), backend.Capability(fast.Func))
	if c.modules[capability] == nil {
		c.modules[capability] = backend.NewModule(capability, c.site)
	}
	name := backend.Identifier(k.Func.Name())
	entry := Entry{Func: k.Func, Name: name, FastName: name + ptx.FastSuffix, Params: general.Params}
	for _, e := range []backend.Entry{
		{Name: entry.Name, Func: general.Func, Params: general.Params, Block: k.Block},
		{Name: entry.FastName, Func: fast.Func, Params: fast.Params, Block: k.Block},
	} {
		shared, err := c.modules[capability].Add(e)
		if err != nil {
			return err
		}
		entry.SharedBytes = max(entry.SharedBytes, shared)
	}
	c.entries[capability] = append(c.entries[capability], entry)
	return nil
}

func (c *compilation) optimized(k Kernel, limit int64) (*frontend.Kernel, error) {
	translated, err := c.program.Translate(k.Func, frontend.Launch{Block: k.Block, Limit: limit})
	if err != nil {
		return nil, err
	}
	return translated, opt.Optimize(translated.Func, translated, c.options)
}

// site returns the number of a place where a kernel can panic.
func (c *compilation) site(pos *ir.Pos, text string) int {
	site := Site{pos.User().File, pos.User().Line, text}
	if _, ok := c.sites[site]; !ok {
		c.sites[site] = len(c.result.Sites)
		c.result.Sites = append(c.result.Sites, site)
	}
	return c.sites[site]
}
