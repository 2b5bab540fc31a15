package main

import (
	"errors"
	"fmt"
	"go/types"
	"slices"

	"github.com/purecuda/purecuda/internal/compiler"
)

// generate returns what the package's folder should hold. It writes nothing.
func generate(o options) (output, error) {
	pkg, err := load(o)
	if err != nil {
		return nil, err
	}
	return generateFor(pkg, o)
}

func generateFor(pkg *loadedPackage, o options) (output, error) {
	marked, err := findKernels(pkg)
	if err != nil {
		return nil, err
	}
	old, err := existingOutput(o.dir)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(checkCUDAFilesKept(old, o), pkg.checkGoKernelsKept(old, o, marked)); err != nil {
		return nil, err
	}

	file := newGoFile(pkg)
	if file.constraint, err = pkg.sharedConstraint(marked); err != nil {
		return nil, err
	}
	var errs []error
	for _, k := range marked {
		if err := file.addGoKernel(k); err != nil {
			errs = append(errs, pkg.explain(k.Func, err))
		}
	}
	for _, source := range o.cudaFiles {
		errs = append(errs, file.addCUDAFile(pkg.dir, source, o.nvrtcFlags))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if len(file.launchers) == 0 {
		if len(old) > 0 {
			return output{}, nil // the last kernel has gone, and so do its files
		}
		return nil, fmt.Errorf("cudagen: no function in package %s is marked %s", pkg.Name, directive)
	}
	if err := file.checkNames(pkg); err != nil {
		return nil, err
	}

	// The package may already call the launchers, so it is checked with them.
	draft, err := file.source()
	if err != nil {
		return nil, err
	}
	if err := pkg.recheck(draft); err != nil {
		return nil, err
	}
	if len(marked) > 0 {
		for i, k := range marked {
			marked[i].Func = pkg.Types.Scope().Lookup(k.Func.Name()).(*types.Func)
		}
		result, err := compiler.Compile(pkg.Package, marked)
		if err != nil {
			return nil, err
		}
		if err := file.addCompiled(result); err != nil {
			return nil, err
		}
	}

	files := output{}
	for _, image := range file.images {
		files[image.file] = append([]byte(ptxHeader), image.ptx...)
	}
	files[goFileName], err = file.source()
	return files, err
}

// addCompiled tells the launchers of the kernels in Go where their PTX is.
func (f *goFile) addCompiled(result *compiler.Result) error {
	f.sites = result.Sites
	for _, m := range result.Modules {
		for _, e := range m.Entries {
			l := f.launchers[slices.IndexFunc(f.launchers, func(l *launcher) bool { return l.inGo && l.name == e.Func.Name() })]
			l.image, l.entry, l.fastEntry = len(f.images), e.Name, e.FastName
			if !slices.EqualFunc(l.args, e.Params, func(a argument, p compiler.Param) bool { return a.kind == p.Kind }) {
				return fmt.Errorf("cudagen: internal error: the launcher and the PTX of %s have different parameters", l.name)
			}
		}
		f.images = append(f.images, image{fmt.Sprintf("%ssm%d.ptx", ptxPrefix, m.Capability), m.Capability, m.PTX})
	}
	return nil
}
