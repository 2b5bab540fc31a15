package staging

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/core"
)

func TestChunksCoverATransferInWholePages(t *testing.T) {
	for size := 1; size < 600<<20; size += size/3 + 1 {
		for _, mode := range []Mode{0, Serial, Parallel} {
			for _, up := range []bool{false, true} {
				NoteTransfer(minParallelSize)
				p, offset := planTransfer(size, up, mode, false), 0
				for offset < size {
					require.Zero(t, offset%pageSize, "of %d bytes", size)
					n := p.nextChunk(offset, size)
					require.True(t, n > 0 && n <= SlotSize, "a chunk of %d at %d of %d bytes", n, offset, size)
					offset += n
				}
				require.Equal(t, size, offset)
				require.Less(t, p.workers, core.Cores())
			}
		}
	}
}

func TestOnlyAnUploadThatFollowsAnotherWakesWorkersForLittle(t *testing.T) {
	if core.Cores() == 1 {
		t.Skip("one core has no workers")
	}
	synctest.Test(t, func(t *testing.T) { // stops the clock
		defer lastTransfer.Store(0)
		NoteTransfer(minParallelSize)
		assert.True(t, BeatsDriver(maxLoneSize))
		assert.False(t, BeatsDriver(minParallelSize-1))
		assert.Positive(t, planTransfer(maxLoneSize, true, 0, false).workers)

		time.Sleep(spinTime)
		NoteTransfer(minParallelSize - 1)
		assert.False(t, BeatsDriver(maxLoneSize))
		assert.Zero(t, planTransfer(maxLoneSize, true, 0, false).workers)
		assert.Positive(t, planTransfer(maxLoneSize+1, true, 0, false).workers)
		assert.Positive(t, planTransfer(minParallelSize, false, 0, false).workers, "a download")
	})
}
