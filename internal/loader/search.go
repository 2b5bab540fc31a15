package loader

import (
	"cmp"
	"errors"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/startup"
	"github.com/purecuda/purecuda/internal/version"
)

// A search is one pass over a library's places.
type search struct {
	*Library
	files    []catalog.File // those with a name on this system
	attempts []Attempt
	tried    map[string]bool // by resolved path
}

func (l *Library) search(override string) (*Info, error) {
	s := search{Library: l, tried: map[string]bool{}}
	for _, r := range l.Files {
		if file := r.Name(); file != "" && file == filepath.Base(file) {
			s.files = append(s.files, r)
		}
	}
	if !ffi.Supported {
		return nil, s.fail(ErrUnsupported, "build for linux/amd64, linux/arm64 or windows/amd64, without the nocuda tag")
	}
	if err := startup.Err(); err != nil {
		return nil, s.fail(err, "NVIDIA's libraries need glibc: to use a GPU, run the program on a host or image that has it")
	}

	// These go first even under an override, so that the library gets the copies that were found here.
	driverMajor := 0
	for _, entry := range l.After {
		if info, err := l.host.library(entry).Load(); err == nil && entry == catalog.Driver {
			driverMajor = version.Major(info.Version)
		}
	}

	if override != "" {
		if info := s.try(candidate{path: override, via: l.Env}); info != nil {
			return info, nil
		}
		return nil, s.fail(ErrOverride, "set "+l.Env+" to the library's absolute path, or unset it")
	}
	if info := s.alreadyLoaded(); info != nil {
		return info, nil
	}
	if info := s.walk(driverMajor); info != nil {
		return info, nil
	}
	remedy := l.Remedy
	if l.Env != "" && !l.host.secure {
		remedy += "; " + l.Env + " can name the file"
	}
	return nil, s.fail(s.reason(), remedy)
}

// alreadyLoaded returns a copy that is already in the process, so that there are never two.
func (s *search) alreadyLoaded() *Info {
	if runtime.GOOS == "windows" && s.WithDriver {
		return nil // only the copy in System32 is trusted, and opening it finds it if it is loaded
	}
	for _, r := range s.files {
		if handle := s.host.loaded(r.Name()); handle != 0 {
			c := candidate{path: cmp.Or(ffi.Path(handle), r.Name()), via: "already loaded", cuda: r.CUDA}
			s.tried[resolve(c.path)] = true
			if info := s.accept(c, handle); info != nil {
				return info
			}
		}
	}
	return nil
}

// walk tries each place in order. A release that is too new for the driver is the last resort: its
// calls will fail, but with an error that gives both versions.
func (s *search) walk(driverMajor int) *Info {
	var tooNew []candidate
	for _, p := range s.Places() {
		for _, c := range s.host.look(p, s.files, s.record) {
			if driverMajor != 0 && c.cuda > driverMajor {
				tooNew = append(tooNew, c)
			} else if info := s.try(c); info != nil {
				return info
			}
		}
	}
	for _, c := range tooNew {
		if info := s.try(c); info != nil {
			return info
		}
	}
	return nil
}

// try opens a candidate, unless it is a file that was tried under another name.
func (s *search) try(c candidate) *Info {
	if !filepath.IsAbs(c.path) {
		s.record(Attempt{c.path, c.via, ErrRelative})
		return nil
	}
	file := resolve(c.path)
	if s.tried[file] {
		return nil
	}
	s.tried[file] = true
	for _, path := range c.runtime {
		if s.host.loaded(filepath.Base(path)) == 0 {
			_, _ = open(path) // if it is not there, the system's serves
		}
	}
	handle, err := open(c.path)
	if err != nil {
		s.record(Attempt{c.path, c.via, err})
		return nil
	}
	return s.accept(c, handle)
}

// accept checks an open candidate, and closes it if it is not the library.
func (s *search) accept(c candidate, handle uintptr) *Info {
	info := &Info{Path: resolve(c.path), Via: c.via, Version: version.Of(c.cuda, 0), Handle: handle}
	if s.Probe.Symbol != "" {
		if err := identify(info, s.Probe); err != nil {
			ffi.Close(handle)
			s.record(Attempt{c.path, c.via, err})
			return nil
		}
	}
	if !c.onPath {
		preload(info, s.Companions)
	}
	for _, a := range s.attempts {
		if a.Refused() {
			info.Skipped = append(info.Skipped, a)
		}
	}
	return info
}

func (s *search) record(a Attempt) {
	if !slices.ContainsFunc(s.attempts, func(b Attempt) bool { return b.Path == a.Path }) {
		s.attempts = append(s.attempts, a)
	}
}

// reason sums up the attempts. A broken library is reported in preference to a stub.
func (s *search) reason() error {
	reason := ErrNotFound
	for _, a := range s.attempts {
		if errors.Is(a.Err, ErrStub) {
			reason = ErrStub
		} else if a.Refused() {
			return ErrUnusable
		}
	}
	return reason
}

func (s *search) fail(reason error, remedy string) error {
	var files []string
	for _, r := range s.files {
		if !slices.Contains(files, r.Name()) {
			files = append(files, r.Name())
		}
	}
	name := cmp.Or(strings.Join(files, " or "), s.Name)
	return &LoadError{Library: name, Reason: reason, Remedy: remedy, Attempts: s.attempts}
}

// resolve follows symbolic links as far as it can.
func resolve(path string) string {
	if file, err := filepath.EvalSymlinks(path); err == nil {
		return file
	}
	return path
}
