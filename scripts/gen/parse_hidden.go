package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/catalog"
)

var (
	commentOrDirective = regexp.MustCompile(`/\*(?s:.*?)\*/|//.*|(?m:^)[ \t]*#(?:.*\\\n)*.*`)
	calledName         = regexp.MustCompile(`\b([a-z]\w+)\s*\(\s*[^*\s]`)
)

// functionNames returns what look like the library's functions in the text of its headers, whatever
// conditions they stand under. That finds those which the preprocessor hides from a C compiler.
func functionNames(lib *Library, dir string) ([]string, error) {
	var names []string
	for _, header := range append([]string{lib.Header}, lib.Sources...) {
		text, err := os.ReadFile(filepath.Join(dir, header))
		if err != nil {
			return nil, err
		}
		for _, m := range calledName.FindAllStringSubmatch(commentOrDirective.ReplaceAllString(string(text), " "), -1) {
			if slices.ContainsFunc(lib.Prefixes, func(prefix string) bool { return strings.HasPrefix(m[1], prefix) }) {
				names = append(names, m[1])
			}
		}
	}
	return names, nil
}

// checkHidden reports the functions that no release shows to a C compiler, unless the catalogue
// says why they are left out.
func checkHidden(lib *Library, releases []*API) error {
	known, hasLaterForm := map[string]bool{}, map[string]bool{}
	for _, r := range releases {
		for _, f := range r.Funcs {
			known[f.C] = true
			base, form := splitForm(f.C)
			for older := 1; older < form; older++ {
				hasLaterForm[strings.TrimSuffix(fmt.Sprintf("%s_v%d", base, older), "_v1")] = true
			}
		}
	}
	var errs []error
	for _, r := range releases {
		for _, name := range r.Mentioned {
			if !known[name] && !lib.skips(name) && !lib.skipped(name, true) && (!hasLaterForm[name] || !lib.skipped(catalog.OlderForms, true)) {
				errs = append(errs, fmt.Errorf("%s is hidden from C by the preprocessor: list it among the catalogue's skips", name))
			}
			known[name] = true
		}
	}
	return errors.Join(errs...)
}
