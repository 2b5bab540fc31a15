// Gen writes the Go bindings of CUDA's C libraries from NVIDIA's headers.
// scripts/generate fetches the headers and runs it.
//
// It works in three steps, for each library that libraries.go describes:
//
//   - the parse files read one release's headers into the model of model.go;
//   - merge.go folds the releases into one API, checking that a single Go
//     declaration is right for all of them and splitting it where it is not;
//   - the emit files print that API.
//
// Only names, values and layouts leave the headers. A construct that the
// generator does not understand is an error, never a guess.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	headers := flag.String("headers", "", "`directory` that scripts/fetch-headers printed")
	root := flag.String("root", "", "root `directory` of the module to write into")
	flag.Parse()
	if *headers == "" || *root == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	for _, lib := range libraries {
		if err := generate(lib, *headers, *root); err != nil {
			fmt.Fprintf(os.Stderr, "gen: %s: %v\n", lib.Dir, err)
			os.Exit(1)
		}
	}
}

func generate(lib *Library, headers, root string) error {
	var releases []*API
	for _, v := range lib.Releases {
		api, err := parse(lib, v, filepath.Join(headers, v.String()))
		if err != nil {
			return fmt.Errorf("CUDA %s: %w", v, err)
		}
		releases = append(releases, api)
	}
	api, err := merge(lib, releases)
	if err != nil {
		return err
	}

	files := []*file{emitTypes(lib, api), emitConsts(lib, api), emitResults(lib, api), emitFuncs(lib, api), emitFacts(lib, api)}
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
