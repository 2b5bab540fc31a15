package nvrtc

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/purecuda/purecuda/internal/cudaerr"
	"github.com/purecuda/purecuda/internal/textfile"
)

// sources is a program and the headers that it reaches in the file systems given to [Headers].
//
// NVRTC matches a header in memory by its name exactly as an #include spells it,
// knows nothing of directories, and prefers it to any file on disk. So each
// header gets a name that nothing else can have, and each #include that a C
// compiler would resolve to it is rewritten to that name.
type sources struct {
	main         string
	names, texts []string // the headers, for NVRTC

	roots   []fs.FS
	files   []header        // every header that has been read
	isRead  map[header]bool // the same
	aliases map[string]bool // the names that lead to a header without being rewritten
}

// header is a file in one of the roots.
type header struct {
	root int // an index in roots, or noRoot for the program itself
	path string
}

const noRoot = -1

func (h header) uniqueName() string { return fmt.Sprintf("/nvrtc.Headers/%d/%s", h.root, h.path) }

// gather reads the headers that the program, which is called file, includes.
func gather(roots []fs.FS, file, text string) (s *sources, err error) {
	if slices.Contains(roots, nil) {
		return nil, cudaerr.Invalid("the file system given to Headers is nil")
	}
	s = &sources{roots: roots, isRead: map[header]bool{}, aliases: map[string]bool{}}
	if text, err = decode("the source", text); err != nil {
		return nil, err
	}
	s.main, err = s.rewrite(header{noRoot, filepath.ToSlash(file)}, text)
	return s, err
}

// decode returns source text as NVRTC needs it.
func decode(what, text string) (string, error) {
	text = textfile.Decode(text)
	if i := strings.IndexByte(text, 0); i >= 0 {
		return "", cudaerr.Invalid("%s has a zero byte at offset %d; %s", what, i, textfile.ZeroByteAdvice)
	}
	// Joining files leaves byte-order marks inside, and DOS ends a file with Ctrl-Z.
	return strings.TrimSuffix(strings.ReplaceAll(text, "\n\uFEFF", "\n"), "\x1A"), nil
}

// inclusion matches #include, #include_next and __has_include. It also matches
// comments and strings, with no group set, so that what they hold is passed over.
var inclusion = func() *regexp.Regexp {
	const comment = `/\*(?:[^*]|\*+[^*/])*\*+/`
	const space = `(?:[ \t]|\\\n|` + comment + `)*`
	return regexp.MustCompile(`(?:#` + space + `(include(?:_next)?)|__has_include` + space + `\()` + space + `("[^"\n]+"|<[^>\n]+>)` +
		`|` + comment + `|/\*(?s:.*)|//.*|\bR"\((?s:.*?)(?:\)"|$)|'\\?"'|"(?:[^"\\\n]|\\(?s:.))*"`)
}()

// rewrite reads the headers that a file includes, and returns the file's text with their unique names.
func (s *sources) rewrite(from header, text string) (string, error) {
	if len(s.roots) == 0 {
		return text, nil
	}
	var out strings.Builder
	done := 0
	for _, m := range inclusion.FindAllStringSubmatchIndex(text, -1) {
		keywordStart, keywordEnd, start, end := m[2], m[3], m[4], m[5]
		if start < 0 {
			continue
		}
		name, quoted := text[start+1:end-1], text[start] == '"'
		next := keywordStart >= 0 && text[keywordStart:keywordEnd] == "include_next"
		candidates := s.candidates(from, name, quoted)
		if next {
			candidates = s.atRoots(name)[from.root+1:]
			s.aliases[name] = true // an alias would lead back to the header that asks
		}
		h, found, err := s.readFirst(candidates)
		if err != nil {
			return "", err
		}
		if !found {
			continue
		}
		if next {
			out.WriteString(text[done:keywordStart] + "include")
			done = keywordEnd
		}
		out.WriteString(text[done:start] + `"` + h.uniqueName() + `"`)
		done = end
		if !quoted {
			s.alias(name, h) // for headers on disk that include it too
		}
	}
	return out.String() + text[done:], nil
}

// candidates returns the places where a header may be, in order.
func (s *sources) candidates(from header, name string, quoted bool) []header {
	name = strings.ReplaceAll(name, `\`, "/")
	if !quoted || path.IsAbs(name) {
		return s.atRoots(name)
	}
	beside := s.atRoots(path.Join(path.Dir(from.path), name))
	if from.root == noRoot {
		return slices.Concat(beside, s.atRoots(name))
	}
	// Last, the folder of the same name in the other file systems.
	return slices.Concat(beside[from.root:][:1], s.atRoots(name), beside)
}

func (s *sources) atRoots(name string) []header {
	list := make([]header, len(s.roots))
	for i := range list {
		list[i] = header{i, path.Clean(name)}
	}
	return list
}

// readFirst returns the first of the candidates that exists. If it is new, it
// reads it and what it includes.
func (s *sources) readFirst(candidates []header) (h header, found bool, err error) {
	for _, h := range candidates {
		if s.isRead[h] {
			return h, true, nil
		}
		if !fs.ValidPath(h.path) {
			continue
		}
		root := s.roots[h.root]
		data, err := fs.ReadFile(root, h.path)
		if err == nil {
			return h, true, s.add(h, string(data))
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			continue
		}
		if info, statErr := fs.Stat(root, h.path); statErr != nil || !info.IsDir() {
			return h, false, fmt.Errorf("read the header %s: %w", h.path, err)
		}
	}
	return header{}, false, nil
}

func (s *sources) add(h header, text string) (err error) {
	s.files, s.isRead[h] = append(s.files, h), true
	if text, err = decode("the header "+h.path, text); err != nil {
		return err
	}
	if text, err = s.rewrite(h, text); err != nil {
		return err
	}
	// The #line gives messages and line tables the file's own name.
	s.names, s.texts = append(s.names, h.uniqueName()), append(s.texts, fmt.Sprintf("#line 1 %q\n%s", h.path, text))
	return nil
}

// alias makes name lead to h from every file. It reports whether that is new.
func (s *sources) alias(name string, h header) bool {
	if s.aliases[name] {
		return false
	}
	s.aliases[name] = true
	s.names, s.texts = append(s.names, name), append(s.texts, `#include "`+h.uniqueName()+"\"\n")
	return true
}

var missingHeaderMessage = regexp.MustCompile(`(?m)^(?:(.*)\(\d+\): catastrophic|Command-line) error: (?:cannot|could not) open source file "(.*)"`)

// missingHeader returns the header that stopped a compilation, or "", and the file that asked for it.
func missingHeader(log string) (name, from string) {
	if m := missingHeaderMessage.FindStringSubmatch(log); m != nil {
		return m[2], m[1]
	}
	return "", ""
}

// supply adds a header that the compiler missed because rewrite could not see
// it: its name came from a macro, a flag or a file on disk. It reports whether
// it has added anything.
func (s *sources) supply(name, from string) (bool, error) {
	asker := header{noRoot, filepath.ToSlash(from)}
	if i := slices.IndexFunc(s.files, func(h header) bool { return h.path == from }); i >= 0 {
		asker = s.files[i]
	}
	h, found, err := s.readFirst(s.candidates(asker, name, true))
	return found && err == nil && s.alias(name, h), err
}
