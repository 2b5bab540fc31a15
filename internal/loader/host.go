package loader

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/ffi"
)

// A host is the machine that a search looks at. Tests make their own.
type host struct {
	root    string // put before every fixed directory
	system  string // System32
	secure  bool   // the process has privileges that whoever set its environment may lack
	getenv  func(name string) string
	loaded  func(file string) uintptr
	library func(*catalog.Library) *Library
}

func thisHost() *host {
	return &host{system: systemDir(), secure: privileged(), getenv: os.Getenv, loaded: ffi.Loaded, library: For}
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

	runtime []string // the paths of its place's Runtime
}

// look returns those of the files that a place has. It calls miss for each location that has none.
func (h *host) look(p catalog.Place, files []catalog.File, miss func(Attempt)) []candidate {
	var found []candidate
	check := func(name string, runtime []string, paths func(file string) []string) {
		before := len(found)
		for _, r := range files {
			for _, path := range paths(r.Name()) {
				// Lstat, so that a dangling link is reported as one.
				if _, err := os.Lstat(path); err == nil || os.IsPermission(err) {
					found = append(found, candidate{path, p.Via, r.CUDA, p.OnPath, runtime})
				}
			}
		}
		if len(found) == before {
			miss(Attempt{name, p.Via, ErrNotFound})
		}
	}

	if p.LDCache {
		name := h.root + "/etc/ld.so.cache"
		cache, _ := os.ReadFile(name) // a machine need not have one
		check(name, nil, func(file string) []string { return h.rooted(lookupLDCache(cache, file)) })
	}
	below := p.Below
	if len(below) == 0 {
		below = []string{"."}
	}
	for _, base := range h.bases(p) {
		if !filepath.IsAbs(base) {
			miss(Attempt{base, p.Via, ErrRelative})
			continue
		}
		var runtime []string
		for _, file := range p.Runtime {
			runtime = append(runtime, filepath.Join(base, file))
		}
		for _, pattern := range below {
			dirs := glob(base, pattern)
			check(filepath.Join(base, pattern), runtime, func(file string) (paths []string) {
				for _, dir := range dirs {
					paths = append(paths, filepath.Join(dir, file))
				}
				return paths
			})
		}
	}
	return found
}

func (h *host) bases(p catalog.Place) []string {
	switch {
	case p.System:
		return []string{h.system}
	case p.Env != "":
		return filepath.SplitList(h.env(p.Env))
	case p.Program != "":
		return slices.DeleteFunc(filepath.SplitList(h.env("PATH")), func(dir string) bool {
			_, err := os.Stat(filepath.Join(dir, p.Program))
			return err != nil
		})
	default:
		return h.rooted(p.Dirs)
	}
}

func (h *host) rooted(paths []string) []string {
	out := make([]string, len(paths))
	for i, path := range paths {
		out[i] = h.root + path
	}
	return out
}

// glob expands a pattern below base, which is taken literally. Later versions come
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
