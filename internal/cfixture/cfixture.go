// Package cfixture compiles C files into shared libraries, so that tests exercise the real calling
// convention and the real dynamic loader.
//
// PURECUDA_TEST_CC names the compiler, which makes a missing one a failure instead of a skip. Set
// it to a cross compiler when the tests run under an emulator.
//
// Under Wine a test cannot run a compiler. There PURECUDA_TEST_FIXTURES names a directory of
// libraries built beforehand, x.dll for x.c, and a fixture that needs flags is skipped.
package cfixture

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/purecuda/purecuda/internal/ffi"
)

// Build compiles source with the extra flags and returns the library's absolute path. Each call
// makes a new file, so no other test shares the library's state. The test is skipped if this build
// cannot call C or there is no compiler.
func Build(t testing.TB, source string, flags ...string) string {
	t.Helper()
	if !ffi.Supported {
		t.Skip("this build cannot call C")
	}
	name := strings.TrimSuffix(filepath.Base(source), ".c") + ".so"
	if runtime.GOOS == "windows" {
		name = strings.TrimSuffix(name, ".so") + ".dll"
	}
	out := filepath.Join(Dir(t), name)

	if dir := os.Getenv("PURECUDA_TEST_FIXTURES"); dir != "" {
		if len(flags) > 0 {
			t.Skip("no prebuilt fixture has these compiler flags")
		}
		Copy(t, filepath.Join(dir, name), out)
		return out
	}
	cc := strings.Fields(os.Getenv("PURECUDA_TEST_CC"))
	if len(cc) == 0 {
		cc = []string{"gcc"}
		if _, err := exec.LookPath(cc[0]); err != nil {
			t.Skip("no C compiler: install gcc or set PURECUDA_TEST_CC")
		}
	}
	args := slices.Concat(cc[1:], []string{"-shared", "-fPIC", "-O1", "-o", out, source}, flags)
	if text, err := exec.Command(cc[0], args...).CombinedOutput(); err != nil {
		t.Fatalf("compile %s: %v\n%s", source, err, text)
	}
	return out
}

// Dir returns a temporary directory for libraries, with no symbolic link in its path. Unlike
// t.TempDir, it does not fail the test when Windows refuses to delete a loaded library.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "cfixture") //nolint:usetesting // see above
	if err == nil {
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// Copy copies a library to a new path, making the directories on the way.
func Copy(t testing.TB, from, to string) {
	t.Helper()
	data, err := os.ReadFile(from)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(to), 0o755)
	}
	if err == nil {
		err = os.WriteFile(to, data, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
}
