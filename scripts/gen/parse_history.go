package main

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var historyEntry = regexp.MustCompile(`\*\s*PFN_(\w+)_v(\d+)\)`)

// setSince sets the release that introduced each function. The history header has
// one typedef for each form that a function has taken, named after the release
// that brought it, and the symbol of the nth form ends in _vn.
func setSince(funcs []*Func, history string) error {
	text, err := os.ReadFile(history)
	if err != nil {
		return err
	}
	forms := map[string][]Version{}
	for _, m := range historyEntry.FindAllStringSubmatch(string(text), -1) {
		v, err := strconv.Atoi(m[2])
		if err != nil {
			return err
		}
		forms[m[1]] = append(forms[m[1]], Version(v))
	}

	for _, f := range funcs {
		base, form := splitForm(f.C)
		if versions := slices.Compact(slices.Sorted(slices.Values(forms[base]))); form <= len(versions) {
			f.Since = min(f.Since, versions[form-1])
		}
	}
	return nil
}

// splitForm returns cuMemAlloc and 2 for cuMemAlloc_v2. A symbol with no such suffix is form 1.
func splitForm(symbol string) (base string, form int) {
	suffix := versionSuffix.FindString(symbol)
	form, err := strconv.Atoi(strings.TrimPrefix(suffix, "_v"))
	if err != nil {
		return symbol, 1
	}
	return strings.TrimSuffix(symbol, suffix), form
}
