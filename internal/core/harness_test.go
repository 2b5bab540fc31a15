package core

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/sim"
	"github.com/purecuda/purecuda/internal/testutil"
)

// openSimulated returns a device on a simulator of its own.
func openSimulated(t *testing.T) (*Device, *sim.Sim) {
	simulator := testutil.Must(sim.New(sim.Config{}))(t)
	d := testutil.Must(Open(simulator, 0))(t)
	t.Cleanup(func() {
		assert.NoError(t, d.Close())
		assert.Empty(t, simulator.Violations())
	})
	return d, simulator
}

func newStream(t *testing.T, d *Device) *Stream { return testutil.Must(d.NewStream(0))(t) }

func noWork(calls.Table, cu.Context, cu.Stream) error { return nil }

// queueFunc queues fn as work on s that uses the objects, and returns its mark.
func queueFunc(t *testing.T, s *Stream, fn func(), uses ...*Object) Mark {
	id := calls.NewHostFunc(fn)
	require.NoError(t, s.Enqueue("test", func(table calls.Table, c cu.Context, h cu.Stream) error {
		return table.LaunchHostFunc(c, h, id)
	}, uses...))
	return s.Tail()
}

// block queues work that does not finish until unblock is called or the test ends.
func block(t *testing.T, s *Stream, uses ...*Object) (end Mark, unblock func()) {
	unblocked := make(chan struct{})
	unblock = sync.OnceFunc(func() { close(unblocked) })
	t.Cleanup(unblock)
	return queueFunc(t, s, func() { <-unblocked }, uses...), unblock
}

// testOwner keeps the fence of each call of Release.
type testOwner struct {
	Object
	releases []Fence
}

func (o *testOwner) Release(after Fence) error {
	o.releases = append(o.releases, after)
	return nil
}

// newObject tracks an object that was allocated at the end of s's work.
func newObject(t *testing.T, s *Stream) *testOwner {
	o := new(testOwner)
	require.NoError(t, o.Track(s.Device(), Buffer, o, s.Tail()))
	return o
}

// soon returns a context that ends in a few milliseconds, for waits that must not finish.
func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}
