package gputest

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// InOwnProcess reports whether the calling test has a process to itself. If not,
// it runs the test again in one, passes on the verdict, and the caller returns.
// It is for tests that ruin the context or count what the whole process has.
func InOwnProcess(t *testing.T) bool {
	t.Helper()
	const name = "PURECUDA_TEST_ALONE"
	if os.Getenv(name) == t.Name() {
		return true
	}
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.timeout=10m", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$")
	cmd.Env = append(os.Environ(), name+"="+t.Name())
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	require.NoError(t, err)
	if bytes.Contains(out, []byte("--- SKIP: "+t.Name()+" ")) {
		t.SkipNow()
	}
	require.Contains(t, string(out), "--- PASS: "+t.Name()+" ")
	return false
}
