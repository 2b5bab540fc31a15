package main

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/purecuda/purecuda/internal/catalog"
)

// A Library is an entry of the catalogue, while its package is being generated.
type Library struct {
	*catalog.Binding
	Title, Product string

	shared *Library // for Binding.Shares

	matched map[string]bool // the catalogue's patterns that have matched something
}

func newLibrary(entry *catalog.Library) *Library {
	lib := &Library{Binding: entry.Binding, Title: entry.Title, Product: entry.Product, matched: map[string]bool{}}
	if lib.Shares != nil {
		lib.shared = newLibrary(lib.Shares)
	}
	return lib
}

// Package is the name of the library's Go package.
func (l *Library) Package() string { return path.Base(l.Dir) }

// owner returns the library that a header's declarations belong to: l, the one that it shares
// types with, or nil.
func (l *Library) owner(file string) *Library {
	if file = filepath.Base(file); file == l.Header || slices.Contains(l.Sources, file) {
		return l
	}
	if l.shared != nil {
		return l.shared.owner(file)
	}
	return nil
}

// statusOwner returns the library whose package declares the Result that l's functions return.
func (l *Library) statusOwner() *Library {
	if l.shared != nil && l.shared.Status == l.Status {
		return l.shared
	}
	return l
}

// toolkit returns the release of CUDA whose directory holds the headers of the library's release v.
func (l *Library) toolkit(v Version) Version {
	return Version(l.Pins[slices.IndexFunc(l.Pins, func(p catalog.Pin) bool { return Version(p.Version) == v })].CUDA)
}

// matches reports whether one of the patterns matches name.
func (l *Library) matches(patterns []string, name string) bool {
	found := false
	for _, pattern := range patterns {
		if ok, _ := path.Match(pattern, name); ok { // a malformed pattern is reported as unused
			l.matched[pattern], found = true, true
		}
	}
	return found
}

// skips reports whether the catalogue leaves out a declaration that a C compiler sees.
func (l *Library) skips(name string) bool { return l.skipped(name, false) }

func (l *Library) skipped(name string, hidden bool) bool {
	return slices.ContainsFunc(l.Skips, func(s catalog.Skip) bool { return s.Hidden == hidden && l.matches(s.Patterns, name) })
}

// checkPatterns reports the patterns that matched nothing, which are mistakes or out of date.
func (l *Library) checkPatterns() error {
	patterns := slices.Concat(l.HostPointers, l.DevicePointers, l.DeviceResults, l.UsedFields)
	for _, s := range l.Skips {
		patterns = append(patterns, s.Patterns...)
	}
	var errs []error
	for _, pattern := range patterns {
		if !l.matched[pattern] {
			errs = append(errs, fmt.Errorf("the catalogue's pattern %s matches nothing", pattern))
		}
	}
	return errors.Join(errs...)
}
