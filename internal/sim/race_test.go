//go:build race

package sim

import (
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/testutil"
)

// In each race the accesses are far apart in time, with driver calls between them.
var races = map[string]func(r *rig, p cu.DevicePtr, pinned []byte){
	"host writes a source": func(r *rig, p cu.DevicePtr, pinned []byte) {
		r.ok(r.MemcpyHtoDAsync(r.c, p, pinned, r.s))
		pinned[0] = 1
		r.alloc(1)
	},
	"host reads a destination": func(r *rig, p cu.DevicePtr, pinned []byte) {
		r.ok(r.MemcpyDtoHAsync(r.c, pinned, p, r.s))
		time.Sleep(10 * maxLag)
		r.alloc(1)
		r.t.Log(pinned[0])
	},
	"two streams": func(r *rig, p cu.DevicePtr, pinned []byte) {
		r.ok(r.MemsetAsync(r.c, p, 1, 1, len(pinned), r.stream()))
		time.Sleep(10 * maxLag)
		r.ok(r.MemcpyDtoHAsync(r.c, pinned, p, r.s))
	},
}

func TestTheRaceDetectorSeesUnorderedWork(t *testing.T) {
	const childEnv = "PURECUDA_SIM_RACE"
	if race := races[os.Getenv(childEnv)]; race != nil {
		r := newRig(t, Config{})
		race(r, r.alloc(64), testutil.Must(r.MemHostAlloc(r.c, 64, 0))(t))
		return
	}
	if testing.CoverMode() != "" {
		t.Skip("coverage counters are atomic, and so order everything")
	}
	for name := range races {
		out, _ := testutil.Command(t, t.Name(), childEnv+"="+name).CombinedOutput()
		assert.True(t, strings.Contains(string(out), "DATA RACE"), "%s:\n%s", name, out)
	}
}

func TestAFlagThatAStreamSetsOrdersItsWork(t *testing.T) {
	r := newRig(t, Config{})
	pinned := testutil.Must(r.MemHostAlloc(r.c, 68, 0))(t)
	done := (*uint32)(unsafe.Pointer(&pinned[64]))
	r.ok(r.MemsetAsync(r.c, cu.DevicePtr(addressOf(pinned)), 7, 1, 64, r.s))
	r.ok(r.MemsetAsync(r.c, cu.DevicePtr(addressOf(pinned)+64), 1, 4, 1, r.s))
	for atomic.LoadUint32(done) != 1 {
		time.Sleep(minLag)
	}
	assert.EqualValues(t, 7, pinned[0])
}
