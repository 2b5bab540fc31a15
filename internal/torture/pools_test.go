package torture

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// Many pools at once can make the driver use host memory that it has freed. The test runs
// in a process whose malloc overwrites such memory, so that this crashes at once.
func TestManyPoolsComeAndGo(t *testing.T) {
	if !testutil.IsChild(t) {
		testutil.Start(t, testutil.Command(t, t.Name(), "MALLOC_PERTURB_=165", "GLIBC_TUNABLES=glibc.malloc.tcache_count=0"))()
		return
	}
	b, length := newBench(gputest.Device(t), t.TempDir()), 10*time.Second
	if b.dev.Simulated() {
		length = 100 * time.Millisecond
	}
	ofPools := slices.DeleteFunc(slices.Clone(operations), func(o operation) bool { return !strings.Contains(o.name, "Pool") })
	end := time.Now().Add(length)
	var all sync.WaitGroup
	for seed := range uint64(24) {
		r := b.newRig(seed)
		all.Go(func() {
			for more := true; more; more = time.Now().Before(end) && !t.Failed() {
				o := ofPools[r.rand.IntN(len(ofPools))]
				assert.NoError(t, r.complete(o), o.name)
			}
		})
	}
	all.Wait()
}
