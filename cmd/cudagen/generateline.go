package main

// This file reads the //go:generate line that runs cudagen for a package.

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// generateLine is a //go:generate line that writes the output of its own folder.
type generateLine struct {
	place   string // such as kernels.go:3
	options options
}

// findGenerateLine returns the line of the package in dir, or nil if it has none. It reads
// every Go file, because the line may be behind the build tags that it names.
func findGenerateLine(dir string) (found *generateLine, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("cudagen: %w", err)
	}
	for _, entry := range entries {
		if entry.IsDir() || filepath.Ext(entry.Name()) != ".go" || isHidden(entry.Name()) {
			continue
		}
		name := filepath.Join(dir, entry.Name())
		text, err := os.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("cudagen: %w", err)
		}
		for i, source := range strings.Split(string(text), "\n") {
			args, ok := cudagenArguments(source)
			if !ok {
				continue
			}
			line := &generateLine{place: fmt.Sprintf("%s:%d", name, i+1)}
			if line.options, err = parseArgs(args, dir, io.Discard); err != nil {
				return nil, fmt.Errorf("%s: %w", line.place, err)
			}
			if line.options.check || !sameFile(dir, resolve(dir, line.options.dir)) {
				continue
			}
			line.options.dir = "."
			if found != nil && !reflect.DeepEqual(found.options, line.options) {
				return nil, fmt.Errorf("%s: cudagen also runs at %s, and each run would replace the other's %s; keep one line, with all the flags and .cu files",
					line.place, found.place, goFileName)
			}
			found = line
		}
	}
	return found, nil
}

var generateWord = regexp.MustCompile(`"(\\.|[^"\\])*"|\S+`)

// cudagenArguments splits a line of source as go generate does, and reports whether it
// runs cudagen: by itself, or through "go tool" or "go run".
func cudagenArguments(line string) (args []string, ok bool) {
	if !strings.HasPrefix(line, "//go:generate ") && !strings.HasPrefix(line, "//go:generate\t") {
		return nil, false
	}
	words := generateWord.FindAllString(line, -1)[1:]
	for i, word := range words {
		if unquoted, err := strconv.Unquote(word); err == nil && word[0] == '"' {
			word = unquoted
		}
		words[i] = os.Expand(word, func(name string) string {
			if name == "DOLLAR" {
				return "$"
			}
			return os.Getenv(name)
		})
	}
	i := slices.IndexFunc(words, func(word string) bool {
		command, _, _ := strings.Cut(path.Base(word), "@")
		return command == "cudagen"
	})
	if i < 0 || words[0] == "-command" || i > 0 && !slices.Contains(words[:i], "tool") && !slices.Contains(words[:i], "run") {
		return nil, false
	}
	return words[i+1:], true
}

// generate returns what the line would write in dir. Like go generate it works in that
// folder, since the flags for NVRTC may hold relative paths.
func (l *generateLine) generate(dir string) (files output, err error) {
	start, err := os.Getwd()
	if err == nil {
		err = os.Chdir(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cudagen: %w", err)
	}
	files, err = generate(l.options)
	return files, errors.Join(err, os.Chdir(start))
}

// command returns the command that runs the line.
func (l *generateLine) command() string {
	if l.options.tags != "" {
		return "go generate -tags " + l.options.tags
	}
	return "go generate"
}
