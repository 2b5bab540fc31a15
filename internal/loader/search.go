package loader

import (
	"cmp"
	"errors"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/startup"
	"github.com/purecuda/purecuda/internal/version"
)

// A search is one pass over a library's places.
type search struct {
	*Library
	releases []Release // those with a file name on this system
	attempts []Attempt
	tried    map[string]bool // by resolved path
}

func (l *Library) search(override string) (*Info, error) {
	s := search{Library: l, tried: map[string]bool{}}
	for _, r := range l.spec.Releases {
		if file := r.file(); file != "" && file == filepath.Base(file) {
			s.releases = append(s.releases, r)
		}
	}
	if !ffi.Supported {
		return nil, s.fail(ErrUnsupported, "build for linux/amd64, linux/arm64 or windows/amd64, without the nocuda tag")
	}
	if err := startup.Err(); err != nil {
		return nil, s.fail(err, "NVIDIA's libraries need glibc: to use a GPU, run the program on a host or image that has it")
	}

	// The driver goes first even under an override: a toolkit library asks for it by bare name, and
	// then gets the copy that was found here.
	driverMajor := 0
	if l.spec.Name != driverName {
		if info, err := l.host.driver.Load(); err == nil {
			driverMajor = version.Major(info.Version)
		}
	}

	if override != "" {
		if info := s.try(candidate{path: override, via: l.spec.Env}); info != nil {
			return info, nil
		}
		return nil, s.fail(ErrOverride, "set "+l.spec.Env+" to the library's absolute path, or unset it")
	}
	if info := s.adopt(); info != nil {
		return info, nil
	}
	if info := s.walk(driverMajor); info != nil {
		return info, nil
	}
	remedy := l.kind.remedy
	if l.spec.Env != "" && !l.host.secure {
		remedy += "; " + l.spec.Env + " can name the file"
	}
	return nil, s.fail(s.reason(), remedy)
}

// adopt takes a copy that is already in the process, so that there are never two.
func (s *search) adopt() *Info {
	if runtime.GOOS == "windows" && s.spec.Name == driverName {
		return nil // only System32's will do, and opening that finds it if it is loaded
	}
	for _, r := range s.releases {
		if handle := s.host.loaded(r.file()); handle != 0 {
			c := candidate{path: cmp.Or(ffi.Path(handle), r.file()), via: "already loaded", cuda: r.CUDA}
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
	for _, p := range s.kind.places {
		for _, c := range s.host.look(p, s.releases, s.note) {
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
		s.note(Attempt{c.path, c.via, ErrRelative})
		return nil
	}
	file := resolve(c.path)
	if s.tried[file] {
		return nil
	}
	s.tried[file] = true
	handle, err := open(c.path)
	if err != nil {
		s.note(Attempt{c.path, c.via, err})
		return nil
	}
	return s.accept(c, handle)
}

// accept checks an open candidate, and closes it if it will not do.
func (s *search) accept(c candidate, handle uintptr) *Info {
	info := &Info{Path: resolve(c.path), Via: c.via, Version: version.Of(c.cuda, 0), Handle: handle}
	if s.kind.probe != "" {
		var err error
		if info.Version, err = s.kind.identify(handle); err != nil {
			ffi.Close(handle)
			s.note(Attempt{c.path, c.via, err})
			return nil
		}
	}
	if !c.onPath {
		preload(info, s.kind.companions)
	}
	for _, a := range s.attempts {
		if a.Refused() {
			info.Skipped = append(info.Skipped, a)
		}
	}
	return info
}

func (s *search) note(a Attempt) {
	if !slices.ContainsFunc(s.attempts, func(b Attempt) bool { return b.Path == a.Path }) {
		s.attempts = append(s.attempts, a)
	}
}

// reason sums up the attempts. A broken library is more to the point than a stub beside it.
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
	for _, r := range s.releases {
		if !slices.Contains(files, r.file()) {
			files = append(files, r.file())
		}
	}
	name := cmp.Or(strings.Join(files, " or "), s.spec.Name)
	return &LoadError{Library: name, Reason: reason, Remedy: remedy, Attempts: s.attempts}
}

// resolve follows symbolic links as far as it can.
func resolve(path string) string {
	if file, err := filepath.EvalSymlinks(path); err == nil {
		return file
	}
	return path
}
