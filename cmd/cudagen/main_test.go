package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testutil"
)

// newModule returns the folder of a user's module, with the files of one in testdata.
func newModule(t *testing.T, from string) string {
	needGo(t)
	dir, root := filepath.Join(t.TempDir(), "a user's module"), testutil.Must(filepath.Abs("../.."))(t)
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", from))))
	ours := strings.TrimSuffix(modulePath, "/")
	goMod := strings.Replace(read(t, root, "go.mod"), "module "+ours, "module example.com/user", 1)
	write(t, dir, "go.mod", fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", goMod, ours, root))
	write(t, dir, "go.sum", read(t, root, "go.sum"))
	return dir
}

func read(t *testing.T, dir, name string) string {
	return string(testutil.Must(os.ReadFile(filepath.Join(dir, name)))(t))
}

func write(t *testing.T, dir, name, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
}

func cudagen(args ...string) (status int, stderr string) {
	var b bytes.Buffer
	return run(args, &b), b.String()
}

// succeeds runs cudagen, and returns what it printed.
func succeeds(t *testing.T, args ...string) string {
	t.Helper()
	status, stderr := cudagen(args...)
	require.Zero(t, status, stderr)
	return stderr
}

func fails(t *testing.T, want string, args ...string) {
	t.Helper()
	status, stderr := cudagen(args...)
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr, want)
}

func goRun(t *testing.T, dir string) string {
	cmd := exec.CommandContext(t.Context(), "go", "run", "-ldflags=-s -w", ".")
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestAUsersModule(t *testing.T) {
	dir := newModule(t, "user")
	// The old output does not compile, and embeds a file that is no longer wanted.
	write(t, dir, goFileName, header+"\npackage renamed\nimport \"gone\"\n<<<<<<< a merge conflict\n")
	write(t, dir, "zkernels_sm80.ptx", header+"old")

	status, stderr := cudagen(dir)
	require.Zero(t, status, stderr)
	assert.NoFileExists(t, filepath.Join(dir, "zkernels_sm80.ptx"))
	assert.Equal(t, "cudagen: removed "+filepath.Join(dir, "zkernels_sm80.ptx")+"\n", stderr)
	assert.Equal(t, "[3 5 7] [3 5 7]\nshapes.go:9: index out of range [3] with length 3\n", goRun(t, dir))

	// The output does not depend on the folder, or on how git ends lines.
	moved := filepath.Join(t.TempDir(), "moved")
	require.NoError(t, os.Rename(dir, moved))
	for _, name := range []string{"main.go", goFileName, "zkernels_sm70.ptx"} {
		write(t, moved, name, strings.ReplaceAll(read(t, moved, name), "\n", "\r\n"))
	}
	write(t, moved, "main.go", "\ufeff"+read(t, moved, "main.go"))
	status, stderr = cudagen("-check", moved)
	assert.Zero(t, status, stderr)
}

func TestCheckAndWrite(t *testing.T) {
	dir := t.TempDir()
	files := output{goFileName: []byte(header), "zkernels_sm70.ptx": []byte(header + "new")}
	assert.ErrorContains(t, files.check(dir, "go generate"), "zkernels.go, zkernels_sm70.ptx; run go generate")
	assert.Empty(t, testutil.Must(os.ReadDir(dir))(t), "checking writes nothing")
	require.NoError(t, files.write(dir, io.Discard))
	assert.NoError(t, files.check(dir, "go generate"))

	write(t, dir, "zkernels_sm70.ptx", header+"old")
	write(t, dir, "zkernels_sm90.ptx", header+"left over")
	write(t, dir, "own.ptx", "the user's")
	assert.ErrorContains(t, files.check(dir, "go generate"), ": zkernels_sm70.ptx, zkernels_sm90.ptx;")
	require.NoError(t, output{}.write(dir, io.Discard))
	assert.Len(t, testutil.Must(os.ReadDir(dir))(t), 1)

	for _, name := range []string{"zkernels_mine.ptx", goFileName} {
		write(t, dir, name, "the user's")
		assert.ErrorContains(t, files.write(dir, io.Discard), name+" was not written by cudagen")
		assert.Equal(t, "the user's", read(t, dir, name))
	}
}

func TestCommandLine(t *testing.T) {
	for want, args := range map[string][]string{
		"neither a folder nor":  {"main.go"},
		"second folder":         {".", "testdata"},
		"a -nvrtc of its own":   {"-nvrtc", "-DM=1 -DN=2"},
		"takes -check and":      {"./..."},
		"and nothing else":      {"-check", "-tags=gpu", "./..."},
		"the whole flag":        {"-nvrtc", `-I"my inc"`},
		"must come before":      {".", "-check"},
		"usage: cudagen [flags": {"-chekc"},
	} {
		status, stderr := cudagen(args...)
		assert.Equal(t, 2, status)
		assert.Contains(t, stderr, want)
	}
	status, stderr := cudagen(t.TempDir())
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr, "no buildable Go source files")

	o := testutil.Must(parseArgs([]string{"-nvrtc", "-Imy inc", "-nvrtc", "", "-nvrtc", "-G", `C:\a.cu`, "b.cu:90"}, ".", nil))(t)
	assert.Equal(t, options{dir: ".", nvrtcFlags: []string{"-Imy inc", "-G"}, cudaFiles: []cudaFile{{`C:\a.cu`, 75}, {"b.cu", 90}}}, o)
}
