// Gen writes the Go bindings of CUDA's C libraries from NVIDIA's headers.
// scripts/generate fetches the headers and runs it.
//
// It works in three steps, for each library in internal/catalog:
//
//   - the parse files read one release's headers into the model of model.go;
//   - merge.go combines the releases into one API, checking that a single Go
//     declaration is right for all of them and splitting it where it is not;
//   - the emit files print that API.
//
// Only names, values and layouts leave the headers. A construct that the
// generator does not understand is an error, unless the catalogue skips it.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/version"
)

func main() {
	headers := flag.String("headers", "", "`directory` that scripts/fetch-headers printed")
	root := flag.String("root", "", "root `directory` of the module to write into")
	flag.Parse()
	if *headers == "" || *root == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	status := 0
	for _, entry := range catalog.All {
		lib := newLibrary(entry)
		if err := generate(lib, *headers, *root); err != nil {
			fmt.Fprintf(os.Stderr, "gen: %s: %v\n", lib.Dir, err)
			status = 1
		}
	}
	os.Exit(status)
}

func generate(lib *Library, headers, root string) error {
	var releases []*API
	var errs []error
	for _, pin := range lib.Pins {
		api, err := parse(lib, Version(pin.Version), filepath.Join(headers, version.String(pin.CUDA)))
		if err != nil {
			errs = append(errs, fmt.Errorf("%s %s: %w", lib.Product, Version(pin.Version), err))
		}
		releases = append(releases, api)
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	api, err := merge(lib, releases)
	if err := errors.Join(err, lib.checkPatterns()); err != nil {
		return err
	}

	files := []*file{emitTypes(lib, api), emitConsts(lib, api), emitFuncs(lib, api), emitFacts(lib, api)}
	if lib.statusOwner() == lib {
		files = append(files, emitResult(lib, api))
	}
	if lib.ScopedDir != "" {
		scoped, err := emitScoped(lib, api, root)
		if err != nil {
			return err
		}
		files = append(files, scoped)
	}
	for _, f := range files {
		if err := f.write(root); err != nil {
			return err
		}
	}
	return nil
}
