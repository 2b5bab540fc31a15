package conformance

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestStreamProperties(t *testing.T) {
	both(t, func(g *gpu) {
		least, greatest, err := g.CtxGetStreamPriorityRange(g.c)
		g.ok(err)
		assert.Zero(g.t, least)
		assert.Negative(g.t, greatest)
		for asked, want := range map[int]int{-100: greatest, -1: -1, 0: 0, 100: least} {
			s := testutil.Must(g.StreamCreate(g.c, asked))(g.t)
			assert.Equal(g.t, want, testutil.Must(g.StreamGetPriority(g.c, s))(g.t))
			assert.Equal(g.t, g.c, testutil.Must(g.StreamGetCtx(g.c, s))(g.t))
			assert.True(g.t, testutil.Must(g.StreamQuery(g.c, s))(g.t))
			g.ok(g.StreamDestroy(g.c, s))
		}
	})
}

func TestDefaultStreams(t *testing.T) {
	both(t, func(g *gpu) {
		p := g.zeros(4)
		for _, s := range []cu.Stream{0, 1} {
			assert.Equal(g.t, g.c, testutil.Must(g.StreamGetCtx(g.c, s))(g.t))
			g.ok(g.MemsetAsync(g.c, p, uint32(s)+1, 4, 1, s))
			g.ok(g.StreamSynchronize(g.c, s))
			assert.Equal(g.t, []uint32{uint32(s) + 1}, g.words(p, 1))
			g.is(cu.ErrorStreamCaptureUnsupported, g.StreamBeginCapture(g.c, s), "capture stream ", s)
		}
	})
}

func TestHostFunctionsRunInOrder(t *testing.T) {
	both(t, func(g *gpu) {
		var next atomic.Int32
		for i := range int32(20) {
			g.hostFunc(g.s, func() { next.CompareAndSwap(i, i+1) })
		}
		g.sync()
		assert.EqualValues(g.t, 20, next.Load())
	})
}

func TestAStalledStreamHoldsUpOnlyItself(t *testing.T) {
	both(t, func(g *gpu) {
		p, stalled, e := g.zeros(8), g.stream(), g.event(calls.EventDisableTiming)
		resume := g.stall(stalled)
		g.ok(g.MemsetAsync(g.c, p, 1, 4, 1, stalled))
		g.ok(g.EventRecord(g.c, e, stalled))
		g.ok(g.MemsetAsync(g.c, p+4, 2, 4, 1, g.s))
		assert.Equal(g.t, []uint32{0, 2}, g.words(p, 2))
		assert.False(g.t, testutil.Must(g.StreamQuery(g.c, stalled))(g.t))
		assert.False(g.t, testutil.Must(g.EventQuery(g.c, e))(g.t))

		resume()
		g.eventually(func() (bool, error) { return g.EventQuery(g.c, e) })
		g.eventually(func() (bool, error) { return g.StreamQuery(g.c, stalled) })
		assert.Equal(g.t, []uint32{1, 2}, g.words(p, 2))
	})
}

func TestAWaitTakesTheRecordOfItsTime(t *testing.T) {
	both(t, func(g *gpu) {
		p, producer, idle := g.zeros(8), g.stream(), g.stream()
		e := testutil.Must(g.EventCreate(g.c, calls.EventDisableTiming))(g.t)
		assert.True(g.t, testutil.Must(g.EventQuery(g.c, e))(g.t), "never recorded")
		g.ok(g.EventSynchronize(g.c, e))
		g.ok(g.StreamWaitEvent(g.c, g.s, e))

		resume := g.stall(producer)
		g.ok(g.MemsetAsync(g.c, p, 3, 4, 1, producer))
		g.ok(g.EventRecord(g.c, e, producer))
		g.ok(g.StreamWaitEvent(g.c, g.s, e))
		g.ok(g.MemcpyAsync(g.c, p+4, p, 4, g.s))
		g.ok(g.EventRecord(g.c, e, idle))
		g.eventually(func() (bool, error) { return g.EventQuery(g.c, e) })
		g.ok(g.EventDestroy(g.c, e))
		assert.False(g.t, testutil.Must(g.StreamQuery(g.c, g.s))(g.t))

		resume()
		assert.Equal(g.t, []uint32{3, 3}, g.words(p, 2))
	})
}

func TestADestroyedStreamFinishesItsWork(t *testing.T) {
	both(t, func(g *gpu) {
		p, e := g.zeros(4), g.event(calls.EventDisableTiming)
		s := testutil.Must(g.StreamCreate(g.c, 0))(g.t)
		resume := g.stall(s)
		g.ok(g.MemsetAsync(g.c, p, 4, 4, 1, s))
		g.ok(g.EventRecord(g.c, e, s))
		g.ok(g.StreamDestroy(g.c, s))
		resume()
		g.ok(g.EventSynchronize(g.c, e))
		assert.True(g.t, testutil.Must(g.EventQuery(g.c, e))(g.t))
		assert.Equal(g.t, []uint32{4}, g.words(p, 1))
	})
}

func TestEventTiming(t *testing.T) {
	both(t, func(g *gpu) {
		start, end, untimed := g.event(0), g.event(0), g.event(calls.EventDisableTiming)
		g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.EventCreate(g.c, calls.EventInterprocess)), "interprocess with timing")
		g.is(cu.ErrorInvalidValue, testutil.ErrOf(g.EventCreate(g.c, 1<<10)), "unknown flag")
		g.is(cu.ErrorInvalidHandle, testutil.ErrOf(g.EventElapsedTime(g.c, start, end)), "never recorded")

		g.ok(g.EventRecord(g.c, start, g.s))
		g.sync()
		resume := g.stall(g.s)
		g.ok(g.EventRecord(g.c, end, g.s))
		g.ok(g.EventRecord(g.c, untimed, g.s))
		g.is(cu.ErrorNotReady, testutil.ErrOf(g.EventElapsedTime(g.c, start, end)), "pending")
		time.Sleep(3 * time.Millisecond)
		resume()
		g.sync()
		assert.Greater(g.t, testutil.Must(g.EventElapsedTime(g.c, start, end))(g.t), float32(2))
		assert.Less(g.t, testutil.Must(g.EventElapsedTime(g.c, end, start))(g.t), float32(-2))
		g.is(cu.ErrorInvalidHandle, testutil.ErrOf(g.EventElapsedTime(g.c, start, untimed)), "timing disabled")
	})
}
