package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cudatest"
)

func TestEachWayGivesTheSquares(t *testing.T) {
	dev := cudatest.Device(t)
	for _, n := range []int{0, 1, 100_003} {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out, dev, n))
		assert.Equal(t, 3, strings.Count(out.String(), "are right"))
	}
}
