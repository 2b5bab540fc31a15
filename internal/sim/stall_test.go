package sim

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/internal/testutil"
)

// blocks starts call, and reports whether it is still running once all else has settled.
func blocks(t *testing.T, call func() error) bool {
	var returned atomic.Bool
	go func() {
		assert.NoError(t, call())
		returned.Store(true)
	}()
	synctest.Wait()
	return !returned.Load()
}

func TestAFreeStallsOtherCallsOnlyIfEnabled(t *testing.T) {
	for _, enabled := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, Config{Devices: 2})
			other := r.on(1)
			if enabled {
				r.EnableStalls()
			}
			p, idle, e := r.alloc(16), r.stream(), testutil.Must(r.EventCreate(r.c, 0))(t)
			resume := r.stall(r.s)
			assert.Equal(t, enabled, blocks(t, func() error { return r.MemFree(r.c, p) }))
			assert.Equal(t, enabled, blocks(t, func() error { return r.EventRecord(r.c, e, idle) }))
			assert.False(t, blocks(t, func() error { return testutil.ErrOf(r.EventQuery(r.c, e)) }))
			assert.False(t, blocks(t, other.sync), "another device")
			resume()
			synctest.Wait()
			now, peak := r.Stalled()
			assert.Equal(t, []int{0, 2 * flag(enabled)}, []int{now, peak})
		})
	}
}

func TestAFullQueueStallsOnlyItsOwnStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{})
		r.EnableStalls()
		idle, e := r.stream(), testutil.Must(r.EventCreate(r.c, 0))(t)
		resume := r.stall(r.s)
		for range QueueLength - 1 {
			r.ok(r.EventRecord(r.c, e, r.s))
		}
		assert.True(t, blocks(t, func() error { return r.EventRecord(r.c, e, r.s) }))
		assert.False(t, blocks(t, func() error { return r.EventRecord(r.c, e, idle) }))
		assert.True(t, blocks(t, func() error { return testutil.ErrOf(r.EventCreate(r.c, 0)) }))
		resume()
		r.ok(r.sync())
		synctest.Wait()
		now, _ := r.Stalled()
		assert.Zero(t, now)
	})
}
