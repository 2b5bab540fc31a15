//go:build race

package kernel_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/testutil"
	"github.com/purecuda/purecuda/kernel"
)

func TestRaceDetectorSeesAMissingSync(t *testing.T) {
	if testutil.IsChild(t) {
		require.NoError(t, run(driver.Cover(64, 64), func(t kernel.Thread) {
			values := kernel.Shared[[64]int](t)
			values[t.Index()] = 1
			values[t.Index()] += values[63-t.Index()]
		}))
		return
	}
	out, err := testutil.Command(t, t.Name()).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(out), "DATA RACE")
}
