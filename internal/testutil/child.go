package testutil

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// childVariable holds the name of the test that a child process was started for.
const childVariable = "PURECUDA_TEST_CHILD_OF"

// Executable returns the path of the test binary. It skips the test under an
// emulator, where the binary cannot start itself.
func Executable(t testing.TB) string {
	t.Helper()
	if os.Getenv("PURECUDA_TEST_EMULATED") != "" {
		t.Skip("an emulated binary cannot start itself")
	}
	return Must(os.Executable())(t)
}

// Command returns a command that runs one test of this binary, in which
// [IsChild] is true. The process is killed when t ends.
func Command(t testing.TB, test string, env ...string) *exec.Cmd {
	t.Helper()
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(test), "/", "$/^") + "$"
	cmd := exec.CommandContext(t.Context(), Executable(t), "-test.v", "-test.timeout=10m", "-test.run="+pattern)
	// By default the race detector sleeps for a second before a process exits.
	cmd.Env = append(os.Environ(), childVariable+"="+test, "GORACE=atexit_sleep_ms=0")
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

// IsChild reports whether [Command] started this process to run t.
func IsChild(t testing.TB) bool { return os.Getenv(childVariable) == t.Name() }

// Start starts a [Command] for t itself. Calling wait waits for the child, and
// fails or skips t if the child's run of it did.
func Start(t testing.TB, cmd *exec.Cmd) (wait func()) {
	t.Helper()
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	require.NoError(t, cmd.Start())
	return func() {
		t.Helper()
		err := cmd.Wait()
		t.Logf("the child process said:\n%s", &out)
		require.NoError(t, err)
		if strings.Contains(out.String(), "--- SKIP: "+t.Name()+" ") {
			t.SkipNow()
		}
		require.Contains(t, out.String(), "--- PASS: "+t.Name()+" ")
	}
}

// InOwnProcess reports whether t has a process to itself. If not, it runs t in a
// child process and passes on the verdict, and the caller returns. It is for
// tests that break the GPU's context or count what the whole process has.
func InOwnProcess(t testing.TB) bool {
	t.Helper()
	if IsChild(t) {
		return true
	}
	Start(t, Command(t, t.Name()))()
	return false
}
