package nvrtc

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/cudaerr"
)

// sources is a program and the headers that it reaches.
//
// NVRTC matches a header by its name as spelled, and knows nothing of
// directories. So each #include that a file system can satisfy is respelled as
// the file's path from the root.
type sources struct {
	main         string
	names, texts []string

	roots []fs.FS
}

func gather(roots []fs.FS, main string) (*sources, error) {
	if slices.Contains(roots, nil) {
		return nil, cudaerr.Invalid("the file system given to Headers is nil")
	}
	s := &sources{roots: roots}
	var err error
	s.main, err = s.respell(".", main)
	for i := 0; err == nil && i < len(s.names); i++ {
		var text string
		text, err = s.respell(path.Dir(s.names[i]), s.texts[i])
		s.texts[i] = text
	}
	return s, err
}

// A line that only looks like a directive, as in a comment, does no harm: it can
// at most bring in a header that the compiler never opens.
var directive = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*include[ \t]*(["<])([^">\n]+)[">]`)

// respell adds the headers that a file in dir includes, and returns its new text.
func (s *sources) respell(dir, text string) (string, error) {
	text = strings.TrimPrefix(text, "\ufeff")
	var out strings.Builder
	done := 0
	for _, m := range directive.FindAllStringSubmatchIndex(text, -1) {
		quoted, name := text[m[2]] == '"', text[m[4]:m[5]]
		candidates := []string{path.Clean(name)}
		if quoted && !path.IsAbs(name) {
			candidates = slices.Insert(candidates, 0, path.Join(dir, name))
		}
		for _, candidate := range candidates {
			found, err := s.add(candidate)
			if err != nil {
				return "", fmt.Errorf("read the header %s: %w", candidate, err)
			}
			if found {
				out.WriteString(text[done:m[4]] + candidate)
				done = m[5]
				break
			}
		}
	}
	return out.String() + text[done:], nil
}

// add reads a header if it is new, and reports whether it exists.
func (s *sources) add(name string) (bool, error) {
	if !fs.ValidPath(name) {
		return false, nil
	}
	if slices.Contains(s.names, name) {
		return true, nil
	}
	for _, root := range s.roots {
		text, err := fs.ReadFile(root, name)
		if err == nil {
			s.names, s.texts = append(s.names, name), append(s.texts, string(text))
			return true, nil
		}
		if info, statErr := fs.Stat(root, name); !errors.Is(err, fs.ErrNotExist) && (statErr != nil || !info.IsDir()) {
			return false, err
		}
	}
	return false, nil
}
