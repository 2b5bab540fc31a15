package main

// This file compares paths, and finds the packages that a pattern such as ./... covers.

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// resolve returns a path that, unless it is absolute, starts from dir.
func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func sameFile(a, b string) bool {
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	return errX == nil && errY == nil && os.SameFile(x, y)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// isHidden reports whether the go command passes over a file or folder of that name.
func isHidden(name string) bool { return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") }

// packagesUnder returns the folders of dir/... that have cudagen's output or its
// //go:generate line. Unlike "go list" it keeps those whose files all need a build tag.
func packagesUnder(dir string) (dirs []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("cudagen: %w", err)
	}
	// An error in a line is reported when its package is checked.
	if line, err := findGenerateLine(dir); line != nil || err != nil || exists(filepath.Join(dir, goFileName)) {
		dirs = append(dirs, dir)
	}
	for _, entry := range entries {
		name, inner := entry.Name(), filepath.Join(dir, entry.Name())
		if !entry.IsDir() || isHidden(name) || name == "testdata" || name == "vendor" || exists(filepath.Join(inner, "go.mod")) {
			continue
		}
		more, err := packagesUnder(inner)
		if err != nil {
			return nil, err
		}
		dirs = append(dirs, more...)
	}
	return dirs, nil
}
