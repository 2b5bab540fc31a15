package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/nvrtctest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// goGenerate starts a line that runs cudagen.
const goGenerate = "//go:generate go tool cudagen"

func TestFindGenerateLine(t *testing.T) {
	t.Setenv("TAPS", "5")
	dir := t.TempDir()
	write(t, dir, "inner/k.go", "package inner")
	write(t, dir, "_old.go", goGenerate+" old.cu\n")
	for source, want := range map[string]*options{
		goGenerate + "\r\n" + goGenerate + " .":                         {dir: "."},
		goGenerate + ` -nvrtc "-Imy \"inc\""  "my filters.cu:90"`:       {dir: ".", nvrtcFlags: []string{`-Imy "inc"`}, cudaFiles: []cudaFile{{"my filters.cu", 90}}},
		"//go:generate\tcudagen -nvrtc -DN${DOLLAR}=$TAPS":              {dir: ".", nvrtcFlags: []string{"-DN$=5"}},
		"//go:generate go run " + modulePath + "cmd/cudagen@v1 -tags a": {dir: ".", tags: "a"},

		goGenerate + " inner":      nil,
		goGenerate + " -check":     nil,
		" " + goGenerate:           nil,
		"//go:generate ls cudagen": nil,
		"//go:generate ":           nil,
	} {
		write(t, dir, "k.go", source+"\n")
		if line := testutil.Must(findGenerateLine(dir))(t); want == nil {
			assert.Nil(t, line, source)
		} else if assert.NotNil(t, line, source) {
			assert.Equal(t, *want, line.options, source)
		}
	}

	write(t, dir, "k.go", "\n"+goGenerate+" -tgas gpu\n")
	fails(t, "k.go:2: flag provided but not defined: -tgas", dir)

	write(t, dir, "a.go", goGenerate+" a.cu\n")
	write(t, dir, "k.go", goGenerate+" b.cu\n")
	fails(t, "k.go:1: cudagen also runs at "+filepath.Join(dir, "a.go:1"), dir, "a.cu")
}

func TestPackagesUnder(t *testing.T) {
	t.Chdir(t.TempDir())
	fails(t, "no package in or under . uses cudagen", "-check", "./...")
	for _, dir := range []string{".", "a/b", "testdata", "vendor/v", "_old", ".git", "module"} {
		write(t, dir, "k.go", goGenerate+"\n")
	}
	write(t, "module", "go.mod", "module other")
	write(t, "plain", "k.go", "package plain")
	write(t, "scripted", goFileName, header)
	assert.Equal(t, []string{".", filepath.Join("a", "b"), "scripted"}, testutil.Must(packagesUnder("."))(t))
}

func TestTaggedKernelsAreKept(t *testing.T) {
	t.Chdir(newModule(t, "user"))
	const start = "//go:build gpu\n\npackage tagged\nimport \"" + kernelPath + "\"\n//cuda:kernel\n"
	write(t, "tagged", "k.go", start+"func f(t kernel.Thread, x *int) { *x = 1 }")
	write(t, "tagged", "doc.go", "package tagged\n")
	fails(t, "k.go:6:6: kernel f is in a file that needs other build tags", "tagged")
	succeeds(t, "-tags", "gpu", "tagged")
	fails(t, "or delete zkernels.go to drop its launcher", "tagged")

	write(t, "tagged", "doc.go", "package tagged\n"+goGenerate+" -tags gpu\n")
	assert.Empty(t, succeeds(t, "-check", "tagged/..."))
	write(t, "tagged", "k.go", start+"func f(t kernel.Thread, x *int) { *x = 2 }")
	fails(t, "# tagged\ncudagen: out of date in tagged: zkernels_sm70.ptx; run go generate -tags gpu\n", "-check", "tagged/...")
}

func TestCUDAFilesAreKept(t *testing.T) {
	nvrtctest.Need(t)
	t.Chdir(newModule(t, "user"))
	write(t, "p", "my inc/taps.h", "#define TAPS 5")
	write(t, "p", "src/my filtré.cu", "#include \"taps.h\"\n__global__ void blur(int *x) { *x = TAPS; }")
	write(t, "p", "b.cu", "__global__ void other() {}")
	write(t, "p", "doc.go", "package p\n"+goGenerate+` -nvrtc "-Imy inc" "src/my filtré.cu" b.cu`+"\n")
	succeeds(t, "p")
	assert.Contains(t, read(t, "p", "zkernels_my_filtr__cu.ptx"), ptxHeader+`// Source: "src/my filtr\u00e9.cu"`+"\n")
	succeeds(t, "-check", "p")

	write(t, "p", "doc.go", "package p\n"+goGenerate+" b.cu\n")
	fails(t, `"src/my filtré.cu" is not among the arguments`, "p")
	assert.Contains(t, read(t, "p", goFileName), "launchBlur")
	require.NoError(t, os.Remove("p/zkernels_my_filtr__cu.ptx"))
	succeeds(t, "p")
	assert.NotContains(t, read(t, "p", goFileName), "launchBlur")

	write(t, "p", "doc.go", "package p\n")
	fails(t, "or delete zkernels_b_cu.ptx to drop this one", "p")
	require.NoError(t, os.Remove("p/b.cu"))
	removed := "cudagen: removed p" + string(filepath.Separator)
	assert.Equal(t, removed+"zkernels.go\n"+removed+"zkernels_b_cu.ptx\n", succeeds(t, "p"))
}
