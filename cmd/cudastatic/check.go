package main

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"go/version"
	"io"
	"runtime/debug"
	"slices"
	"strings"
)

const module = "github.com/purecuda/purecuda"

// goReleases are those whose hooks into C the stub knows how to clear. See package startup.
var goReleases = []string{"go1.25", "go1.26"}

// glibcLoaders has the standard path of glibc's loader for each supported processor.
var glibcLoaders = map[elf.Machine]string{
	elf.EM_X86_64:  "/lib64/ld-linux-x86-64.so.2",
	elf.EM_AARCH64: "/lib/ld-linux-aarch64.so.1",
}

// glibcLibraries are the libraries that purego links.
var glibcLibraries = []string{"libc.so.6", "libdl.so.2", "libpthread.so.0"}

var errTruncated = errors.New("the file is truncated")

// parse reads the headers of an ELF program, and makes sure that all they describe is in the file.
func parse(image []byte) (*elf.File, error) {
	if !bytes.HasPrefix(image, []byte(elf.ELFMAG)) {
		return nil, errors.New("it is not a Linux program; build it with GOOS=linux")
	}
	f, err := elf.NewFile(bytes.NewReader(image))
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errTruncated
	} else if err != nil {
		return nil, fmt.Errorf("the file is damaged: %w", err)
	}
	size := uint64(len(image))
	pastEnd := func(offset, length uint64) bool { return length > 0 && (offset > size || length > size-offset) }
	for _, p := range f.Progs {
		if pastEnd(p.Off, p.Filesz) {
			return nil, errTruncated
		}
	}
	for _, s := range f.Sections {
		if s.Type != elf.SHT_NOBITS && pastEnd(s.Offset, s.FileSize) {
			return nil, errTruncated
		}
	}
	if f.Type != elf.ET_EXEC && f.Type != elf.ET_DYN || segment(f, elf.PT_LOAD) == nil {
		return nil, errors.New("it is an ELF file, but not a program")
	}
	return f, nil
}

// segment returns the first segment of a type, or nil.
func segment(f *elf.File, kind elf.ProgType) *elf.Prog {
	for _, p := range f.Progs {
		if p.Type == kind {
			return p
		}
	}
	return nil
}

// isStatic reports whether f is a program that needs no loader.
func isStatic(f *elf.File) bool {
	if segment(f, elf.PT_INTERP) != nil {
		return false
	}
	if f.Type == elf.ET_EXEC {
		return segment(f, elf.PT_DYNAMIC) == nil
	}
	// Only this flag tells a static position-independent program from a shared library.
	flags, _ := f.DynValue(elf.DT_FLAGS_1)
	return len(flags) == 1 && elf.DynFlag1(flags[0])&elf.DF_1_PIE != 0
}

// checkBuild refuses a dynamic program that the stub could not start without glibc.
func checkBuild(f *elf.File, info *buildinfo.BuildInfo) error {
	setting := func(key string) string {
		for _, s := range info.Settings {
			if s.Key == key {
				return s.Value
			}
		}
		return ""
	}
	release, _, _ := strings.Cut(info.GoVersion, " ") // experiments can follow
	switch {
	case setting("CGO_ENABLED") == "1":
		return errors.New("it was built with cgo, so it cannot run without libc; build it with CGO_ENABLED=0")
	case glibcLoaders[f.Machine] == "" || f.Class != elf.ELFCLASS64 || f.Data != elf.ELFDATA2LSB || setting("GOOS") != "linux":
		return fmt.Errorf("it is for %s/%s, and only linux/amd64 and linux/arm64 can be converted", setting("GOOS"), setting("GOARCH"))
	case f.Type != elf.ET_EXEC:
		return errors.New("it is position-independent (PIE), so it cannot run without a loader; build it with -buildmode=exe")
	case !slices.Contains(goReleases, version.Lang(release)):
		return fmt.Errorf("it was built with %s, and this cudastatic knows the runtime of %s only; use one of those, or update purecuda",
			info.GoVersion, strings.Join(goReleases, " and "))
	case segment(f, elf.PT_PHDR) == nil || segment(f, elf.PT_INTERP) == nil || segment(f, elf.PT_DYNAMIC) == nil:
		return errors.New("its program headers are not those that Go's linker writes")
	}
	libraries, err := f.ImportedLibraries()
	if err != nil {
		return fmt.Errorf("the file is damaged: %w", err)
	}
	for _, library := range libraries {
		if !slices.Contains(glibcLibraries, library) {
			return fmt.Errorf("it links %s, so it cannot run where that is missing", library)
		}
	}
	return nil
}

// explainNoStub says why a program that passed [checkBuild] has no stub.
func explainNoStub(info *buildinfo.BuildInfo) error {
	if info.Main.Path == module || slices.ContainsFunc(info.Deps, func(m *debug.Module) bool { return m.Path == module }) {
		return errors.New("it lacks purecuda's start-up stub: it was built with -tags nocuda or an older purecuda, or uses no package that loads CUDA")
	}
	return errors.New("it does not use purecuda")
}
