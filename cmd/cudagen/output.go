package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/internal/textfile"
)

const (
	goFileName = "zkernels.go"
	ptxPrefix  = "zkernels_"
)

// output is the generated files of a folder, by name.
type output map[string][]byte

// existingOutput reads what an earlier run wrote.
func existingOutput(dir string) (output, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("cudagen: %w", err)
	}
	files := output{}
	for _, entry := range entries {
		name := entry.Name()
		if name != goFileName && (!strings.HasPrefix(name, ptxPrefix) || filepath.Ext(name) != ".ptx") {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return nil, fmt.Errorf("cudagen: %w", err)
		}
		// Git may have checked the file out with Windows's line ends.
		files[name] = []byte(textfile.Decode(string(text)))
		if len(files[name]) > 0 && !bytes.Contains(files[name], []byte(header)) {
			return nil, fmt.Errorf("cudagen: %s was not written by cudagen, which needs that name; rename it", filepath.Join(dir, name))
		}
	}
	return files, nil
}

// changes returns the files in dir that are missing, different or no longer wanted.
func (o output) changes(dir string) ([]string, error) {
	old, err := existingOutput(dir)
	if err != nil {
		return nil, err
	}
	all := maps.Clone(old)
	maps.Copy(all, o)
	maps.DeleteFunc(all, func(name string, _ []byte) bool { return o[name] != nil && bytes.Equal(old[name], o[name]) })
	return slices.Sorted(maps.Keys(all)), nil
}

// check takes the command that would bring dir up to date.
func (o output) check(dir, remedy string) error {
	names, err := o.changes(dir)
	if err == nil && len(names) > 0 {
		return fmt.Errorf("cudagen: out of date in %s: %s; run %s", dir, strings.Join(names, ", "), remedy)
	}
	return err
}

// write touches only the files that change, and names those that it removes.
func (o output) write(dir string, log io.Writer) error {
	names, err := o.changes(dir)
	for _, name := range names {
		if text, wanted := o[name]; wanted {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), text, 0o666))
		} else if removeErr := os.Remove(filepath.Join(dir, name)); removeErr != nil {
			err = errors.Join(err, removeErr)
		} else {
			fmt.Fprintln(log, "cudagen: removed", filepath.Join(dir, name))
		}
	}
	return err
}
