package gputest

import (
	"cmp"
	"os"
	"os/exec"
	"testing"
)

// Python returns the command that runs a script, whose errors go to the test's
// output, and which is killed when the test ends.
//
// It skips the test if the module is not installed for python3. If
// PURECUDA_TEST_PYTHON names an interpreter, it uses that, and fails instead.
func Python(t testing.TB, module, script string, args ...string) *exec.Cmd {
	t.Helper()
	named := os.Getenv("PURECUDA_TEST_PYTHON")
	python := cmp.Or(named, "python3")
	const find = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"
	if err := exec.CommandContext(t.Context(), python, "-c", find, module).Run(); err != nil {
		if named != "" {
			t.Fatalf("%s does not have %s: %v", python, module, err)
		}
		t.Skipf("%s does not have %s: %v", python, module, err)
	}
	cmd := exec.CommandContext(t.Context(), python, append([]string{script}, args...)...)
	cmd.Stderr = t.Output()
	return cmd
}
