package conformance

import (
	"os"
	"testing"

	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

// messageVariable carries a test's message to its child process.
const messageVariable = "PURECUDA_CONFORMANCE_MESSAGE"

// startChild runs the current test again in a new process, and gives it the
// message. Its files start at descriptor 3.
func startChild(t *testing.T, message string, files ...*os.File) (wait func()) {
	cmd := testutil.Command(t, t.Name(), messageVariable+"="+message)
	cmd.Args = append(cmd.Args, "-test.timeout="+(2*patience).String())
	cmd.ExtraFiles = files
	return testutil.Start(t, cmd)
}

// alone runs a test on each table in a process of its own, with no context made.
func alone(t *testing.T, test func(*testing.T, calls.Table)) {
	for _, name := range []string{"simulated", "real"} {
		t.Run(name, func(t *testing.T) {
			if table := table(t, name); table.Simulated() || testutil.IsChild(t) {
				test(t, table)
			} else {
				startChild(t, "")()
			}
		})
	}
}
