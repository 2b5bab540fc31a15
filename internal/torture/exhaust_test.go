package torture

import (
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

func TestRunningOutOfDeviceMemoryIsRecoverable(t *testing.T) {
	// Other processes would run out too, and so would the other packages' tests that go test runs beside this.
	small := cudatest.Memory(96 << 20)
	dev, _ := gputest.Simulated(t, small)
	if os.Getenv("PURECUDA_TEST_FILL_GPU") != "" {
		dev = gputest.Device(t, small)
	}
	r := newBench(dev, t.TempDir()).newRig(1)
	r.s = gputest.Stream(t, dev)
	defer func() { assert.NoError(t, r.tearDown()) }()
	kept, x := r.filled("buffer")
	require.NoError(t, r.works(r.s))
	free, total, err := dev.MemoryInfo()
	require.NoError(t, err)
	step := int(min(total/16, 1<<30))

	// Several goroutines take all there is, in ever smaller pieces.
	var mu sync.Mutex
	var taken []alloc.Buffer[byte]
	var all sync.WaitGroup
	streams := []*driver.Stream{r.s, r.witness, gputest.Stream(t, dev), gputest.Stream(t, dev)}
	for _, s := range streams {
		all.Go(func() {
			for size := step; size >= 1<<20; {
				b, err := alloc.Make[byte](s, size, alloc.Uninitialized())
				if err != nil {
					assert.ErrorIs(t, err, driver.ErrOutOfMemory)
					size /= 4
					continue
				}
				mu.Lock()
				taken = append(taken, b)
				mu.Unlock()
			}
		})
	}
	all.Wait()

	_, err = alloc.Make[byte](r.s, step)
	var shortage *alloc.OutOfMemoryError
	require.ErrorAs(t, err, &shortage)
	t.Logf("with %d buffers: %v", len(taken), err)
	assert.Less(t, shortage.Free, int64(step))
	_, err = alloc.New[byte](dev, alloc.DeviceMemory, step)
	assert.ErrorIs(t, err, driver.ErrOutOfMemory)
	assert.NoError(t, dev.Health())
	require.NoError(t, r.double(r.s, kept), "what needs no more memory goes on working")
	assert.NoError(t, r.contains(kept, doubled(x)))

	// The memory goes to the cache, and whatever needs it has to get it from there.
	var errs []error
	for _, b := range taken {
		errs = append(errs, b.Close())
	}
	require.NoError(t, errors.Join(errs...))
	dedicated, err := alloc.New[byte](dev, alloc.DeviceMemory, step)
	require.NoError(t, err)
	assert.NoError(t, dedicated.Close())
	assert.NoError(t, r.works(gputest.Stream(t, dev)))

	cache := must(alloc.DefaultCache(dev))
	require.NoError(t, cache.Trim())
	stats := cache.Stats()
	assert.Equal(t, int64(kept.Size()), stats.Live)
	assert.Less(t, stats.Cached, int64(4<<20))
	now, _, err := dev.MemoryInfo()
	require.NoError(t, err)
	t.Logf("of %d MiB, %d were free before, the cache had up to %d, and %d are free now", total>>20, free>>20, stats.Peak>>20, now>>20)
}
