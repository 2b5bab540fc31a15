package loader

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/ffi"
)

// A host is the machine that a search looks at. Tests make their own.
type host struct {
	root   string // put before every fixed directory
	system string // System32
	secure bool   // the process has privileges that whoever set its environment may lack
	getenv func(name string) string
	loaded func(file string) uintptr
	driver *Library
}

func thisHost() *host {
	return &host{system: systemDir(), secure: privileged(), getenv: os.Getenv, loaded: ffi.Loaded, driver: Driver}
}

// env reads a variable, unless the environment cannot be trusted.
func (h *host) env(name string) string {
	if h.secure || name == "" {
		return ""
	}
	return h.getenv(name)
}

// A candidate is a file that may be the library.
type candidate struct {
	path   string
	via    string
	cuda   int // the CUDA major that its name implies, or 0
	onPath bool
}

// look returns the releases' files that a place has. It reports each spot that has none to miss.
func (h *host) look(p place, releases []Release, miss func(Attempt)) []candidate {
	var found []candidate
	spot := func(name string, paths func(file string) []string) {
		before := len(found)
		for _, r := range releases {
			for _, path := range paths(r.file()) {
				// Lstat, so that a dangling link is reported as one.
				if _, err := os.Lstat(path); err == nil || os.IsPermission(err) {
					found = append(found, candidate{path, p.via, r.CUDA, p.onPath})
				}
			}
		}
		if len(found) == before {
			miss(Attempt{name, p.via, ErrNotFound})
		}
	}

	if p.ldCache {
		name := h.root + "/etc/ld.so.cache"
		cache, _ := os.ReadFile(name) // a machine need not have one
		spot(name, func(file string) []string { return h.rooted(lookupLDCache(cache, file)) })
	}
	below := p.below
	if len(below) == 0 {
		below = []string{"."}
	}
	for _, base := range h.bases(p) {
		if !filepath.IsAbs(base) {
			miss(Attempt{base, p.via, ErrRelative})
			continue
		}
		for _, pattern := range below {
			dirs := glob(base, pattern)
			spot(filepath.Join(base, pattern), func(file string) (paths []string) {
				for _, dir := range dirs {
					paths = append(paths, filepath.Join(dir, file))
				}
				return paths
			})
		}
	}
	return found
}

func (h *host) bases(p place) []string {
	switch {
	case p.system:
		return []string{h.system}
	case p.env != "":
		return filepath.SplitList(h.env(p.env))
	case p.program != "":
		return slices.DeleteFunc(filepath.SplitList(h.env("PATH")), func(dir string) bool {
			_, err := os.Stat(filepath.Join(dir, p.program))
			return err != nil
		})
	default:
		return h.rooted(p.dirs)
	}
}

func (h *host) rooted(paths []string) []string {
	out := make([]string, len(paths))
	for i, path := range paths {
		out[i] = h.root + path
	}
	return out
}

// glob expands a pattern below base, whose own characters are never special. Later versions come
// first: cuda-12.10 before cuda-12.9.
func glob(base, pattern string) []string {
	if !strings.Contains(pattern, "*") {
		return []string{filepath.Join(base, pattern)}
	}
	if rest, ok := strings.CutPrefix(pattern, "../"); ok {
		return glob(filepath.Join(base, ".."), rest)
	}
	matches, _ := fs.Glob(os.DirFS(base), pattern) // fails only for a malformed pattern
	slices.SortFunc(matches, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(b, a)) })
	for i, m := range matches {
		matches[i] = filepath.Join(base, m)
	}
	return matches
}
