package sim

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

// countReorderings counts the seeds with which a consumer runs before its producer.
// The clock is a fake one, so a busy machine changes nothing.
func countReorderings(t *testing.T, seeds int, depend bool) (n int) {
	for seed := range uint64(seeds) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, Config{Seed: seed})
			var produced, early atomic.Bool
			producer := r.stream()
			r.hostFunc(producer, func() { produced.Store(true) })
			if e := testutil.Must(r.EventCreate(r.c, 0))(t); depend {
				r.ok(r.EventRecord(r.c, e, producer))
				r.ok(r.StreamWaitEvent(r.c, r.s, e))
			}
			synctest.Wait()
			r.hostFunc(r.s, func() { early.Store(!produced.Load()) })
			r.ok(r.sync())
			n += flag(early.Load())
			r.ok(r.StreamSynchronize(r.c, producer))
		})
	}
	return n
}

func TestAMissingDependencyShows(t *testing.T) {
	n := countReorderings(t, 100, false)
	assert.Greater(t, n, 80)
	assert.Less(t, n, 100, "now and then a stream does not lag")
	assert.Equal(t, n, countReorderings(t, 100, false), "the seed decides")
	assert.Zero(t, countReorderings(t, 100, true))
}

func TestWorkRunsUnaskedButAtOnceIfAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{})
		start, ran := time.Now(), make(chan time.Duration, 1)
		r.hostFunc(r.s, func() { ran <- time.Since(start) })
		assert.InDelta(t, (minLag+maxLag)/2, <-ran, float64(maxLag-minLag)/2)
		r.ok(r.sync())

		start = time.Now()
		r.hostFunc(r.s, func() { ran <- time.Since(start) })
		assert.False(t, testutil.Must(r.StreamQuery(r.c, r.s))(t))
		assert.Zero(t, <-ran)
	})
}

func TestABlockedHostFunctionBlocksNoOther(t *testing.T) {
	r := newRig(t, Config{})
	stalled := r.stream()
	r.hostFunc(r.s, r.stall(stalled))
	assert.NoError(t, r.StreamSynchronize(r.c, stalled))
}

func TestALargePageableUploadWaitsForItsStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{})
		p, start := r.alloc(calls.InlineCopy+1), time.Now()
		time.AfterFunc(time.Hour, r.stall(r.s))
		r.ok(r.MemcpyHtoDAsync(r.c, p, make([]byte, calls.InlineCopy+1), r.s))
		assert.Equal(t, time.Hour, time.Since(start))
	})
}

func TestAFaultReachesAWaiterOnAStalledStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{Devices: 2})
		healthy := r.on(1)
		r.stall(r.s)
		time.AfterFunc(time.Second, func() { assert.NoError(t, r.Fault(0, cu.ErrorLaunchFailed)) })
		assert.ErrorIs(t, r.sync(), cu.ErrorLaunchFailed)
		r.ok(r.Fault(0, cu.ErrorIllegalAddress))
		assert.ErrorIs(t, r.sync(), cu.ErrorLaunchFailed, "the first fault stays")
		assert.NoError(t, healthy.sync())
		assert.Error(t, r.Fault(2, cu.ErrorLaunchFailed))
		assert.Error(t, r.Fault(1, cu.Success))
	})
}

func TestTheLastReleaseWaitsForQueuedWork(t *testing.T) {
	var ran atomic.Bool
	s := testutil.Must(New(Config{}))(t)
	r := &rig{Sim: s, t: t, c: testutil.Must(s.DevicePrimaryCtxRetain(0))(t)}
	r.hostFunc(r.stream(), func() { ran.Store(true) })
	r.ok(s.DevicePrimaryCtxRelease(0))
	assert.True(t, ran.Load())
}

func TestAGraphsBranchesRunInEitherOrder(t *testing.T) {
	r := newRig(t, Config{})
	side, e := r.stream(), testutil.Must(r.EventCreate(r.c, 0))(t)
	var order string
	step := func(s cu.Stream, name string) { r.hostFunc(s, func() { order += name }) }
	r.ok(r.StreamBeginCapture(r.c, r.s))
	step(r.s, "a")
	r.ok(r.EventRecord(r.c, e, r.s))
	r.ok(r.StreamWaitEvent(r.c, side, e))
	step(r.s, "b")
	step(side, "c")
	r.ok(r.EventRecord(r.c, e, side))
	r.ok(r.StreamWaitEvent(r.c, r.s, e))
	step(r.s, "d")
	exec := testutil.Must(r.GraphInstantiate(r.c, testutil.Must(r.StreamEndCapture(r.c, r.s))(t)))(t)

	seen := map[string]bool{}
	for range 20 {
		order = ""
		r.ok(r.GraphLaunch(r.c, exec, r.s))
		r.ok(r.sync())
		seen[order] = true
	}
	assert.Equal(t, map[string]bool{"abcd": true, "acbd": true}, seen)
}
