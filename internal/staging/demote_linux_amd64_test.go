//go:build !noasm && !race

package staging

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCanDemoteAgreesWithLinux(t *testing.T) {
	info, err := os.ReadFile("/proc/cpuinfo")
	require.NoError(t, err)
	require.Equal(t, slices.Contains(strings.Fields(string(info)), "cldemote"), canDemote)
}
