package gate

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
)

// blockedDriver counts the calls that are in it, and lets them go when told to.
type blockedDriver struct {
	calls.Table
	inside  atomic.Int32
	proceed chan struct{}
}

func (d *blockedDriver) block() error {
	d.inside.Add(1)
	defer d.inside.Add(-1)
	<-d.proceed
	return nil
}

func (d *blockedDriver) EventRecord(cu.Context, cu.Event, cu.Stream) error { return d.block() }
func (d *blockedDriver) MemFree(cu.Context, cu.DevicePtr) error            { return d.block() }
func (d *blockedDriver) EventQuery(cu.Context, cu.Event) (bool, error)     { return true, nil }

func newBlocked() (*Gate, calls.Table, *blockedDriver) {
	g, driver := New(), &blockedDriver{proceed: make(chan struct{})}
	return g, g.Wrap(driver), driver
}

func TestOnlySoManyCallsEnterAndAllGetATurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, table, driver := newBlocked()
		var all sync.WaitGroup
		for range 5 * MaxCalls {
			all.Go(func() { assert.NoError(t, table.EventRecord(0, 0, 0)) })
		}
		synctest.Wait()
		assert.EqualValues(t, MaxCalls, driver.inside.Load())
		assert.False(t, g.TryEnter())
		done, _ := table.EventQuery(0, 0)
		assert.True(t, done, "a query needs no turn")

		for range 3 * MaxStallingCalls {
			all.Go(func() { assert.NoError(t, table.MemFree(0, 0)) })
		}
		synctest.Wait()
		assert.EqualValues(t, MaxCalls+MaxStallingCalls, driver.inside.Load())

		close(driver.proceed)
		all.Wait()
		for range MaxCalls {
			require.True(t, g.TryEnter(), "every permit has come back")
		}
		assert.False(t, g.TryEnter())
	})
}

func TestStallingCallsAndPromptCallersExcludeEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, table, driver := newBlocked()
		require.True(t, g.TryEnter())
		var all sync.WaitGroup
		all.Go(func() { assert.NoError(t, table.MemFree(0, 0)) })
		time.Sleep(time.Millisecond)
		assert.Zero(t, driver.inside.Load(), "the free waits for the prompt caller")
		assert.False(t, g.TryEnter(), "and no other may keep it waiting")

		g.Leave()
		time.Sleep(time.Millisecond)
		assert.EqualValues(t, 1, driver.inside.Load())
		assert.False(t, g.TryEnter())

		all.Go(func() { assert.NoError(t, table.EventRecord(0, 0, 0)) })
		synctest.Wait()
		assert.EqualValues(t, 2, driver.inside.Load(), "a call with no deadline goes ahead")

		close(driver.proceed)
		all.Wait()
		assert.True(t, g.TryEnter())
	})
}

func TestUnwrap(t *testing.T) {
	_, table, driver := newBlocked()
	assert.Same(t, driver, Unwrap(table))
	assert.Same(t, driver, Unwrap(driver))
}
