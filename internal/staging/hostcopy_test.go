package staging

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/measure"
)

func TestCopyNonTemporalMatchesCopy(t *testing.T) {
	src, background := measure.Random(1, 400), measure.Random(2, 512)
	for _, to := range []int{0, 1, 16, 63, 64} {
		for from := range 17 {
			for n := range 330 {
				got, want := slices.Clone(background), slices.Clone(background)
				copyNonTemporal(got[to:to+n], src[from:])
				copy(want[to:to+n], src[from:])
				require.True(t, bytes.Equal(want, got), "%d bytes from %d to %d", n, from, to)

				got = slices.Clone(background)
				copyNonTemporal(got[to:], src[from:from+n])
				require.True(t, bytes.Equal(want, got), "a source of %d bytes from %d to %d", n, from, to)
			}
		}
	}
}

// Each piece is moved by itself, so a few at each end and in the middle stand for all.
func TestEveryKindOfStoreWritesOnlyItsPiece(t *testing.T) {
	const piece, size = 1000, 100_000
	host, want := make([]byte, size+1)[1:], measure.Random(1, piece) // unaligned
	for _, stores := range []Stores{
		{}, {demote: true}, {nonTemporal: true}, {nonTemporal: true, demote: true},
		{nonTemporal: true, cachedFrom: size / 4, cachedTo: size * 3 / 4},
	} {
		for _, offset := range []int{1, size / 2, size - piece - 1} {
			around, got := host[offset-1:][:piece+2], make([]byte, piece)
			clear(around)
			require.NoError(t, To(host)(want, offset, stores))
			stores.finish(want)
			require.Equal(t, slices.Concat([]byte{0}, want, []byte{0}), around, "down, at %d with %+v", offset, stores)
			require.NoError(t, From(host)(got, offset, stores))
			stores.finish(got)
			require.Equal(t, want, got, "up, at %d with %+v", offset, stores)
		}
	}
}
