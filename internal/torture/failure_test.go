package torture

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/sim"
	"github.com/purecuda/purecuda/internal/staging"
)

var (
	// Running out of memory has paths of its own.
	allocating = regexp.MustCompile(`^cuMem(Alloc|HostAlloc|Create)`)
	// What the driver refuses to take back is lost, through no fault of the caller's.
	releasing = regexp.MustCompile(`Destroy|Free|Release|Unload|Unmap|Unregister|Close`)
)

func TestEachDriverCallFailsInTurn(t *testing.T) {
	forEachOperation(t, func(t *testing.T, o operation, dir string) {
		w := newWorld(o, dir)
		_, points := w.survey(t, o, 3)
		usual := w.atRest(t)
		left, err := w.end()
		require.NoError(t, err)
		require.Zero(t, left)

		for _, p := range afford(o, points, 6) {
			newWorld(o, dir).fail(t, o, p, cu.ErrorOperatingSystem, usual)
			if allocating.MatchString(p.function) {
				newWorld(o, dir).fail(t, o, p, cu.ErrorOutOfMemory, usual)
			}
		}
	})
}

// atRest counts what an open device holds when it has no work and has trimmed its
// cache, apart from the streams, events, pools and staging memory that it keeps for reuse.
func (w world) atRest(t *testing.T) sim.Objects {
	require.NoError(t, bridge.CoreDevice(w.dev).Leaks())
	kept := 0
	for _, dev := range []*driver.Device{w.dev, w.peer} {
		if dev != nil {
			require.NoError(t, trimDefaultCache(dev))
			must(bridge.CoreDevice(dev).UtilityStream())
			kept += bridge.CoreDevice(dev).KeptHandles()
		}
	}
	n := w.sim.Live()
	n.Streams -= kept
	n.Events, n.Pools, n.Allocations, n.PinnedBytes = 0, 0, 0, n.PinnedBytes%staging.SlotSize
	return n
}

func (w world) fail(t *testing.T, o operation, at point, code cu.Result, usual sim.Objects) {
	what := fmt.Sprintf("%v gives %v", at, code)
	trial, err := w.prepare(o)
	require.NoError(t, err, what)
	run := func() error { return trial.run(background) }

	failure := must(w.sim.Fail(at.function, at.nth, code))
	err = within(t, what, run)
	failure.Stop()
	again := true
	if err != nil {
		assert.ErrorIs(t, err, code, what)
		assert.ErrorAs(t, err, new(*driver.Error), what)
		if again = o.is(once); !again {
			err = within(t, what, run)
			assert.NoError(t, err, "%s, and it is tried again", what)
		}
	}
	if err == nil {
		assert.NoError(t, trial.verify(), what)
	}
	tearDownErr := w.tearDown()
	if again {
		assert.NoError(t, within(t, what, func() error { return w.complete(o) }), "%s, and it is done afresh", what)
	}

	rest := w.atRest(t)
	left, err := w.end()
	if releasing.MatchString(at.function) {
		return
	}
	assert.NoError(t, tearDownErr, what)
	assert.NoError(t, err, what)
	assert.Equal(t, usual, rest, "%s: held while the device is open", what)
	assert.Zero(t, left, "%s: held after the device has closed", what)
}
