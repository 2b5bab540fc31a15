package staging

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/measure"
)

func TestCopyUncachedIsCopy(t *testing.T) {
	src, background := measure.Random(1, 300), measure.Random(2, 512)
	for _, to := range []int{0, 1, 16, 64} {
		for from := range 17 {
			for n := range 260 {
				got, want := slices.Clone(background), slices.Clone(background)
				copyUncached(got[to:to+n], src[from:])
				copy(want[to:to+n], src[from:])
				require.True(t, bytes.Equal(want, got), "%d bytes from %d to %d", n, from, to)
			}
		}
	}
}
