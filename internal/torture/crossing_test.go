package torture

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/core"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// These are meetings of three parties, which the table's tests do not arrange.

func plainWorld(t *testing.T, traits trait) world {
	w := newWorld(operation{traits: traits}, t.TempDir())
	w.s = must(w.dev.NewStream())
	t.Cleanup(func() { w.assertEnd(t, "in the end") })
	return w
}

func TestClosingAFaultedStreamCompletesNothing(t *testing.T) {
	w := plainWorld(t, 0)
	require.NoError(t, w.s.LaunchFunc(func() {}))
	c := must(async.Checkpoint(w.s))
	require.NoError(t, w.sim.Fault(0, cu.ErrorIllegalAddress))

	var asked bool
	stop := w.watch(func(p point) {
		if p.function == "cuStreamDestroy" { // its marks have been passed, and Close has yet to return
			asked = true
			assert.ErrorIs(t, c.Wait(background), cu.ErrorIllegalAddress)
			assert.ErrorIs(t, testutil.ErrOf(c.Poll()), cu.ErrorIllegalAddress)
		}
	})
	assert.NoError(t, w.s.Close())
	stop()
	assert.True(t, asked)
}

func TestAContextOutlastsAnotherGPUsWaitForIt(t *testing.T) {
	w := plainWorld(t, twoGPUs)
	far := must(w.peer.NewStream())
	require.NoError(t, far.LaunchFunc(func() {}))
	c := must(async.Checkpoint(far))

	closed := make(chan struct{})
	stop := w.watch(func(p point) {
		if p.function != "cuStreamWaitEvent" {
			return
		}
		go func() {
			defer close(closed)
			assert.NoError(t, w.peer.Close())
		}()
		select {
		case <-closed:
		case <-time.After(50 * time.Millisecond):
		}
	})
	assert.NoError(t, async.After(background, w.s, c))
	<-closed
	stop()
}

func TestAWaitBesideCloseHandsBackTheSlice(t *testing.T) {
	w := plainWorld(t, 0)
	b, _ := w.filled("buffer")
	require.NoError(t, w.s.Wait(background))
	p := w.pipeline()

	// The pipeline's goroutine is held up in its copy until a while after Close has begun.
	copying, mayGoOn := make(chan struct{}), make(chan struct{})
	defer w.watch(func(p point) {
		if p == (point{"cuMemcpyAsync", 1}) {
			close(copying)
			<-mayGoOn
		}
	})()
	require.NoError(t, async.Download(background, p, make([]float32, w.n), b))
	<-copying
	var closer sync.WaitGroup
	defer closer.Wait()
	closer.Go(func() { assert.ErrorIs(t, p.Close(), driver.ErrClosed) })
	require.Eventually(t, func() bool { return testutil.ErrOf(p.Commit()) != nil }, time.Minute, time.Millisecond)
	time.AfterFunc(20*time.Millisecond, func() { close(mayGoOn) })

	assert.ErrorIs(t, p.WaitAll(background), driver.ErrClosed)
	select {
	case <-mayGoOn:
	default:
		t.Error("WaitAll returned while the copy was running")
	}
}

func TestAWaitForAnEventDoesNotHoldUpItsDevice(t *testing.T) {
	w := plainWorld(t, 0)
	other := bridge.PublicDevice(must(core.Open(w.sim, 0)))
	e := must(other.NewEvent())
	defer gputest.Stall(t, w.s)()
	require.NoError(t, w.s.Record(e))

	waiting := make(chan struct{})
	defer w.watch(func(p point) {
		if p == (point{"cuEventQuery", 1}) {
			close(waiting)
		}
	})()
	result := make(chan error, 1)
	go func() { result <- e.Wait(background) }()
	<-waiting
	assert.NoError(t, other.Close())
	assert.ErrorIs(t, <-result, driver.ErrClosed)
}
