package main

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/startup/record"
	"github.com/purecuda/purecuda/internal/testutil"
)

// cudastatic runs the command, and returns its exit status and what it printed.
func cudastatic(args ...string) (int, string) {
	var stderr strings.Builder
	return run(args, &stderr), stderr.String()
}

func mustConvert(t *testing.T, args ...string) {
	t.Helper()
	status, message := cudastatic(args...)
	require.Zero(t, status, message)
	require.Empty(t, message)
}

// assertContent compares without printing megabytes if the file is wrong.
func assertContent(t *testing.T, want []byte, path string) {
	t.Helper()
	same := bytes.Equal(want, testutil.Must(os.ReadFile(path))(t))
	assert.True(t, same, "%s has the wrong content", path)
}

func parseELF(t testing.TB, image []byte) *elf.File {
	t.Helper()
	return testutil.Must(elf.NewFile(bytes.NewReader(image)))(t)
}

// editRecord changes the stub's record in an image.
func editRecord(t testing.TB, image []byte, edit func(*record.Record)) []byte {
	t.Helper()
	rec, offset, found := findRecord(parseELF(t, image), image)
	require.True(t, found)
	edit(&rec)
	put(image, offset, rec)
	return image
}

// replace changes every copy of a text in an image to another of the same length.
func replace(t *testing.T, image []byte, old, text string) []byte {
	t.Helper()
	require.Len(t, text, len(old))
	found := bytes.Contains(image, []byte(old))
	require.True(t, found, "the program does not contain %q", old)
	return bytes.ReplaceAll(image, []byte(old), []byte(text))
}

func TestResultIsStatic(t *testing.T) {
	for name, image := range map[string][]byte{"stripped": dynamicProbe(t), "with symbols": build(t, "probe", "-ldflags=-w")} {
		t.Run(name, func(t *testing.T) {
			path := install(t, filepath.Join(t.TempDir(), "app"), image)
			before := testutil.Must(buildinfo.ReadFile(path))(t)
			mustConvert(t, path)

			result := testutil.Must(os.ReadFile(path))(t)
			f := parseELF(t, result)
			assert.Nil(t, segment(f, elf.PT_INTERP))
			assert.Nil(t, segment(f, elf.PT_DYNAMIC))
			assert.Empty(t, testutil.Must(f.ImportedLibraries())(t))
			assert.Equal(t, len(image), len(result)) //nolint:testifylint // Len would print the image
			assert.Equal(t, before, testutil.Must(buildinfo.ReadFile(path))(t))
		})
	}
}

func TestResultIsReproducibleAndFinal(t *testing.T) {
	dir := t.TempDir()
	first, second := install(t, filepath.Join(dir, "first"), dynamicProbe(t)), filepath.Join(dir, "second")
	mustConvert(t, "-o", second, first)
	assertContent(t, dynamicProbe(t), first)
	mustConvert(t, first)
	want := testutil.Must(os.ReadFile(second))(t)
	assertContent(t, want, first)

	before := testutil.Must(os.Stat(first))(t)
	mustConvert(t, first)
	mustConvert(t, "-o", first, first)
	assertContent(t, want, first)
	assert.True(t, os.SameFile(before, testutil.Must(os.Stat(first))(t)), "the file was written again")
	assert.Len(t, testutil.Must(os.ReadDir(dir))(t), 2, "a temporary file was left")
}

func TestStaticProgramIsUnchanged(t *testing.T) {
	image, dir := build(t, "plain"), t.TempDir()
	path, output := install(t, filepath.Join(dir, "app"), image), filepath.Join(dir, "copy")
	mustConvert(t, path)
	mustConvert(t, "-o", output, path)
	assertContent(t, image, path)
	assertContent(t, image, output)
}

func TestRefusals(t *testing.T) {
	probe := func(t *testing.T) []byte { return dynamicProbe(t) }
	text := func(s string) func(*testing.T) []byte { return func(*testing.T) []byte { return []byte(s) } }
	replaced := func(old, text string) func(*testing.T) []byte {
		return func(t *testing.T) []byte { return replace(t, probe(t), old, text) }
	}
	withHeader := func(edit func(*elf.Header64)) func(*testing.T) []byte {
		return func(t *testing.T) []byte {
			image := probe(t)
			var header elf.Header64
			testutil.Must(binary.Decode(image, binary.LittleEndian, &header))(t)
			edit(&header)
			put(image, 0, header)
			return image
		}
	}
	for name, c := range map[string]struct {
		image  func(*testing.T) []byte
		reason string
	}{
		"empty":           {text(""), "not a Linux program"},
		"for Windows":     {text("MZ\x90\x00"), "GOOS=linux"},
		"a script":        {text("#!/bin/sh\n"), "not a Linux program"},
		"an object file":  {withHeader(func(h *elf.Header64) { h.Type = uint16(elf.ET_REL) }), "not a program"},
		"PIE":             {withHeader(func(h *elf.Header64) { h.Type = uint16(elf.ET_DYN) }), "-buildmode=exe"},
		"for RISC-V":      {withHeader(func(h *elf.Header64) { h.Machine = uint16(elf.EM_RISCV) }), "only linux/amd64 and linux/arm64"},
		"a bad header":    {withHeader(func(h *elf.Header64) { h.Version = 9 }), "damaged"},
		"not Go":          {replaced("\xff Go buildinf:", "\xff No buildinf:"), "not a Go program"},
		"a later Go":      {replaced("go1.2", "go1.9"), "knows the runtime of go1.25 and go1.26 only"},
		"an earlier Go":   {replaced("go1.2", "go1.1"), "it was built with go1.1"},
		"another library": {replaced("libdl.so.2", "libGL.so.1"), "it links libGL.so.1"},
		"no stub":         {replaced(record.Magic, strings.ToUpper(record.Magic)), "older purecuda"},
		"a later stub": {func(t *testing.T) []byte {
			return editRecord(t, probe(t), func(r *record.Record) { r.Version++ })
		}, "stub has version 2"},
		"only a copy of a record": {func(t *testing.T) []byte {
			return editRecord(t, probe(t), func(r *record.Record) { r.Self += 8 })
		}, "lacks purecuda's start-up stub"},
		"without purecuda": {func(t *testing.T) []byte {
			return replace(t, build(t, "plain", "-tags=dynamic"), "purecuda/purecuda", "somebody/anything")
		}, "does not use purecuda"},
		"cgo": {func(t *testing.T) []byte {
			if runtime.GOOS != "linux" || runtime.GOARCH != *arch {
				t.Skip("cgo would need a cross compiler")
			}
			needTool(t, "gcc")
			return build(t, "plain", "-tags=dynamic", "CGO_ENABLED=1")
		}, "CGO_ENABLED=0"},
	} {
		t.Run(name, func(t *testing.T) {
			image, dir := c.image(t), t.TempDir()
			path := install(t, filepath.Join(dir, "app"), image)
			for _, args := range [][]string{{path}, {"-o", filepath.Join(dir, "output"), path}} {
				status, message := cudastatic(args...)
				assert.Equal(t, 1, status)
				assert.Contains(t, message, "cannot convert "+path)
				assert.Contains(t, message, c.reason)
			}
			assertContent(t, image, path)
			assert.Len(t, testutil.Must(os.ReadDir(dir))(t), 1)
		})
	}
}

func TestTruncatedProgramIsRefused(t *testing.T) {
	for _, image := range [][]byte{dynamicProbe(t), converted(t, dynamicProbe(t))} {
		sizes := []int{len(image) - 1, len(image) - 4096}
		for size := len(elf.ELFMAG); size < len(image); size += 1 + size/4 {
			sizes = append(sizes, size)
		}
		for _, size := range sizes {
			assert.ErrorIs(t, testutil.ErrOf(convert(image[:size:size])), errTruncated, "at %d bytes", size)
		}
	}
}

// Go's linker names musl's loader when it runs on Alpine. It names whatever -I says, too.
func TestLoaderPath(t *testing.T) {
	standard := glibcLoaders[parseELF(t, dynamicProbe(t)).Machine]
	for linked, want := range map[string]string{standard: standard, "/lib/ld-musl-x.so.1": standard, "/opt/ld.so": "/opt/ld.so"} {
		image := dynamicProbe(t)
		interp := segment(parseELF(t, image), elf.PT_INTERP)
		copy(image[interp.Off:][:interp.Filesz], linked+"\x00")
		editRecord(t, converted(t, image), func(r *record.Record) {
			assert.Equal(t, want, strings.TrimRight(string(r.Loader[:]), "\x00"))
		})
	}
}

// The stub reads the record as a Go struct, and cudastatic as packed bytes.
func TestRecordHasNoPadding(t *testing.T) {
	assert.EqualValues(t, unsafe.Sizeof(record.Record{}), binary.Size(record.Record{}))
}

func TestUsage(t *testing.T) {
	dir := t.TempDir()
	app := install(t, filepath.Join(dir, "app"), dynamicProbe(t))
	for _, c := range []struct {
		args   []string
		status int
		text   string
	}{
		{[]string{"-h"}, 0, "Usage:"},
		{nil, 2, "name one program"},
		{[]string{app, "-o", "output"}, 2, "after any flags"},
		{[]string{"-x", app}, 2, "Usage:"},
		{[]string{filepath.Join(dir, "absent")}, 1, "absent"},
		{[]string{dir}, 1, "not a regular file"},
		{[]string{"-o", dir, app}, 1, "not a regular file"},
		{[]string{"-o", filepath.Join(dir, "absent", "output"), app}, 1, "cannot write"},
	} {
		status, message := cudastatic(c.args...)
		assert.Equal(t, c.status, status, c.args)
		assert.Contains(t, message, c.text)
	}
	assertContent(t, dynamicProbe(t), app)
}

// FuzzConvert overwrites part of a real program's headers. Whatever they say, there must be no panic,
// and a refusal must change nothing.
func FuzzConvert(f *testing.F) {
	original := dynamicProbe(f)
	const headers = 4096 // Go's linker puts the program and section headers first
	for offset := 0; offset < 1024; offset += 24 {
		f.Add(uint16(offset), []byte("\xff\xff\xff\xff\xff\xff\xff\x7f"))
	}
	image := slices.Clone(original)
	f.Fuzz(func(t *testing.T, offset uint16, patch []byte) {
		copy(image, original)
		copy(image[offset%headers:headers], patch)
		before := slices.Clone(image[:headers])
		if changed, _ := convert(image); !changed {
			same := bytes.Equal(before, image[:headers]) && bytes.Equal(original[headers:], image[headers:])
			require.True(t, same)
		}
	})
}
