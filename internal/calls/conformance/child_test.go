package conformance

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/calls"
)

const childEnv = "PURECUDA_CONFORMANCE_CHILD"

func isChild() bool { return os.Getenv(childEnv) != "" }

// startChild runs the current test again in a new process, where isChild is true
// and childEnv holds the message. Its files start at descriptor 3.
func startChild(t *testing.T, message string, files ...*os.File) (wait func()) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	var out bytes.Buffer
	cmd := exec.CommandContext(ctx, need(os.Executable())(t), "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), childEnv+"="+message, "GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &out, &out, files
	require.NoError(t, cmd.Start())
	return func() {
		if assert.NoError(t, cmd.Wait()) {
			assert.Contains(t, out.String(), "--- PASS: "+t.Name())
		}
		t.Logf("the child said:\n%s", &out)
	}
}

// alone runs a test on each table in a process of its own, with no context made.
func alone(t *testing.T, test func(*testing.T, calls.Table)) {
	for _, name := range []string{"simulated", "real"} {
		t.Run(name, func(t *testing.T) {
			if table := table(t, name); isChild() || table.Simulated() {
				test(t, table)
			} else {
				startChild(t, "alone")()
			}
		})
	}
}
