package cfixture

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Part downloads one of NVIDIA's conda packages, given as PACKAGE=VERSION, and returns the path of
// the one file in it that matches pattern. The test is skipped unless PURECUDA_REQUIRE_PARTS is set.
func Part(t testing.TB, pkg, pattern string) string {
	t.Helper()
	if os.Getenv("PURECUDA_REQUIRE_PARTS") == "" {
		t.Skip("set PURECUDA_REQUIRE_PARTS=1 to download NVIDIA's libraries and test with them")
	}
	output := func(name string, args ...string) string {
		cmd := exec.Command(name, args...)
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%v: %v", cmd, err)
		}
		return strings.TrimSpace(string(out))
	}
	root := filepath.Dir(output("go", "env", "GOMOD"))
	prefix := output(filepath.Join(root, "scripts", "fetch-cuda"), pkg)
	files, _ := filepath.Glob(filepath.Join(prefix, pattern))
	if len(files) != 1 {
		t.Fatalf("%s in %s matches %q", pattern, prefix, files)
	}
	return files[0]
}
