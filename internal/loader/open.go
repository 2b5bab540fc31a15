package loader

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/version"
)

var (
	errNotRegular = errors.New("it is not a regular file")
	errTruncated  = errors.New("the file is cut short")
)

// open loads the library at an absolute path.
func open(path string) (uintptr, error) { return openWithSiblings(path, map[string]bool{}) }

// openWithSiblings also loads the dependencies that lie beside the library where the system's loader
// does not look, as Jetson's driver needs.
func openWithSiblings(path string, seen map[string]bool) (uintptr, error) {
	seen[filepath.Base(path)] = true
	if err := checkFile(path); err != nil {
		return 0, err
	}
	for {
		handle, err := ffi.Open(path)
		if err == nil {
			return handle, nil
		}
		// In every locale, glibc's message starts with the file that it could not load.
		if rest, ok := strings.CutPrefix(err.Error(), path+": "); ok {
			return 0, explainOpen(path, errors.New(rest))
		}
		needed, _, named := strings.Cut(err.Error(), ": ")
		if !named || seen[needed] || needed != filepath.Base(needed) {
			return 0, explainOpen(path, err)
		}
		sibling, siblingErr := openWithSiblings(filepath.Join(filepath.Dir(path), needed), seen)
		if errors.Is(siblingErr, fs.ErrNotExist) {
			return 0, fmt.Errorf("it needs %s, which is not beside it, and the system's loader found no usable one (%w)", needed, err)
		} else if siblingErr != nil {
			return 0, errors.New("it needs " + needed + ": " + siblingErr.Error())
		}
		defer ffi.Close(sibling) // once loaded, the library holds a reference of its own
	}
}

// checkFile refuses what would hang or crash the system's loader: a pipe, or an ELF file that an
// installer has not finished writing.
func checkFile(path string) (err error) {
	defer func() {
		if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
			err = pathErr.Err // the attempt has the path
		}
	}()
	stat, err := os.Stat(path)
	if err != nil {
		if target, linkErr := os.Readlink(path); linkErr == nil {
			return fmt.Errorf("it is a link to %s: %w", target, errors.Unwrap(err))
		}
		return err
	}
	if !stat.Mode().IsRegular() {
		return errNotRegular
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	var header [64]byte
	if _, err := io.ReadFull(f, header[:]); err != nil {
		return cmp.Or(checkFormat(path), errTruncated)
	}
	if string(header[:6]) == "\x7fELF\x02\x01" { // 64-bit, little-endian
		// Linkers put the section table after everything that is loaded.
		le := binary.LittleEndian
		offset, size, count := le.Uint64(header[40:]), le.Uint16(header[58:]), le.Uint16(header[60:])
		if offset+uint64(size)*uint64(count) > uint64(stat.Size()) {
			return errTruncated
		}
	}
	return nil
}

// preload loads a library's companions from its directory, and never closes them. They are
// optional: if one is missing, the call that needs it returns an error.
func preload(info *Info, patterns []string) {
	if !filepath.IsAbs(info.Path) {
		return
	}
	placeholders := strings.NewReplacer("{major}", strconv.Itoa(version.Major(info.Version)), "{minor}", strconv.Itoa(version.Minor(info.Version)))
	for _, pattern := range patterns {
		for _, path := range glob(filepath.Dir(info.Path), placeholders.Replace(pattern)) {
			_, _ = open(path)
		}
	}
}
