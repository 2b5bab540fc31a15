package diagnose

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/loader"
	"github.com/purecuda/purecuda/internal/version"
)

// Library is the result of searching for one of CUDA's libraries.
type Library struct {
	Name    string `json:"name"`
	Path    string `json:"path,omitempty"`
	Version string `json:"version,omitempty"` // of CUDA
	Release string `json:"release,omitempty"` // of the driver, if the file's name has it
	Via     string `json:"via,omitempty"`

	// OwnVersion is set instead of Version for a library that does not count in releases of CUDA.
	OwnVersion string `json:"own_version,omitempty"`

	Error  string `json:"error,omitempty"`
	Reason string `json:"reason,omitempty"`

	// Tried lists every place searched if the search failed, and otherwise only the files
	// that were refused.
	Tried List[Attempt] `json:"tried"`
}

// Attempt is a place that had no usable library.
type Attempt struct {
	Path   string `json:"path"`
	Via    string `json:"via"`
	Reason string `json:"reason"`
	Answer string `json:"answer"`
}

// The values of Reason, in a Library or an Attempt.
const (
	reasonNotFound    = "not_found"
	reasonStub        = "stub"
	reasonUnusable    = "unusable"
	reasonOverride    = "override"
	reasonUnsupported = "unsupported"
	reasonNoGlibc     = "no_glibc"
	reasonRelative    = "relative"
)

var releaseInName = regexp.MustCompile(`\.so\.(\d{3,}(?:\.\d+)+)$`)

// Describe records the result of [loader.Library.Load].
func Describe(entry *catalog.Library, info *loader.Info, err error) Library {
	l := Library{Name: entry.Title}
	var tried []loader.Attempt
	if err == nil {
		l.Path, l.Via, tried = info.Path, info.Via, info.Skipped
		if entry.StatesCUDARelease() {
			l.Version, l.Release = version.String(info.Version), firstMatch(releaseInName, info.Path)
		} else {
			l.OwnVersion = info.Release
		}
	} else {
		l.Error, l.Reason = err.Error(), reasonOf(err)
		if e := (*loader.LoadError)(nil); errors.As(err, &e) {
			l.Error, tried = e.Reason.Error(), e.Attempts
		}
	}
	for _, a := range tried {
		l.Tried = append(l.Tried, Attempt{a.Path, a.Via, reasonOf(a.Err), a.Err.Error()})
	}
	return l
}

func reasonOf(err error) string {
	switch {
	case errors.Is(err, loader.ErrStub):
		return reasonStub
	case errors.Is(err, loader.ErrOverride):
		return reasonOverride
	case errors.Is(err, loader.ErrUnsupported):
		return reasonUnsupported
	case errors.Is(err, loader.ErrNoGlibc):
		return reasonNoGlibc
	case errors.Is(err, loader.ErrNotFound):
		return reasonNotFound
	case errors.Is(err, loader.ErrRelative):
		return reasonRelative
	}
	return reasonUnusable
}

// Loaded reports whether the search succeeded.
func (l Library) Loaded() bool { return l.Path != "" }

// Absent reports whether no file was found, and no override named one.
func (l Library) Absent() bool { return l.Reason == reasonNotFound }

// NeedsGlibc reports whether nothing was searched, because the program started without glibc.
func (l Library) NeedsGlibc() bool { return l.Reason == reasonNoGlibc }

// describeAttempts describes each failed attempt in a line. The places without a file share the last.
func (l Library) describeAttempts() (lines []string) {
	for _, a := range l.Tried {
		if a.Reason != reasonNotFound {
			lines = append(lines, fmt.Sprintf("%q (via %s): %s", a.Path, a.Via, a.Answer))
		}
	}
	absent := ""
	for _, a := range l.Tried {
		if a.Reason == reasonNotFound {
			absent += ", " + a.Path
		}
	}
	if absent != "" {
		lines = append(lines, "not in "+absent[2:])
	}
	return lines
}

func firstMatch(re *regexp.Regexp, text string) string {
	if m := re.FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return ""
}
