package alloc_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/sim"
	"github.com/purecuda/purecuda/internal/testutil"
)

// twoGPUs returns both devices of a new simulator.
func twoGPUs(t *testing.T, options ...cudatest.Option) (first, second *driver.Device) {
	first, simulator := gputest.Simulated(t, append(options, cudatest.Devices(2))...)
	second = testutil.Must(simulator.Open(1))(t)
	t.Cleanup(func() { assert.NoError(t, second.Close()) })
	return first, second
}

func TestPeersMayLaunchOnTheBuffer(t *testing.T) {
	forRecipes(t, recipes, func(t *testing.T, r recipe) {
		dev, peer := twoGPUs(t)
		s := gputest.Stream(t, peer)
		alone := keep(r.new(dev, 100))(t)
		if r.kind == alloc.DeviceMemory || r.share != nil {
			assert.ErrorIs(t, launchDouble(t, s, alone), driver.ErrInvalid)
		} else {
			checkUsable(t, s, alone, alone)
		}
		buf := keep(r.new(dev, 100, alloc.Peers(peer, dev, peer)))(t)
		checkUsable(t, s, buf, buf)
	})
}

func TestPeerAccessDoesNotCoverMemorySharedByFile(t *testing.T) {
	needSharing(t)
	dev, peer := twoGPUs(t)
	require.NoError(t, peer.EnablePeerAccess(dev))
	assert.ErrorContains(t, launchDouble(t, gputest.Stream(t, peer), keep(byFile.new(dev, 100))(t)), "alloc.Peers")
}

func TestPeersWithoutALink(t *testing.T) {
	forRecipes(t, recipes, func(t *testing.T, r recipe) {
		dev, peer := twoGPUs(t, cudatest.NoPeerAccess())
		buf, err := r.new(dev, 100, alloc.Peers(peer))
		if r.kind == alloc.DeviceMemory {
			assert.ErrorIs(t, err, errors.ErrUnsupported)
			return
		}
		checkUsable(t, gputest.Stream(t, peer), keep(buf, err)(t), buf)
	})
}

func TestRegisteringAndOpeningTakePeers(t *testing.T) {
	dev, peer := twoGPUs(t)
	s := gputest.Stream(t, peer)
	assert.ErrorContains(t, launchDouble(t, s, keep(alloc.Register(dev, make([]float32, 100)))(t)), "alloc.Peers")
	registered := keep(alloc.Register(dev, make([]float32, 100), alloc.Peers(peer)))(t)
	checkUsable(t, s, registered, registered)

	forRecipes(t, sharedRecipes, func(t *testing.T, r recipe) {
		open := exportAndOpener(t, keep(r.new(cudatest.Simulated(t), 100))(t))
		dev, peer := twoGPUs(t)
		opened, err := open(dev, alloc.Peers(peer))
		if r.name == byHandle.name {
			assert.ErrorIs(t, err, errors.ErrUnsupported)
			return
		}
		keep(opened, err)(t)
		checkUsable(t, gputest.Stream(t, peer), opened, opened)
	})
}

// checkRollback makes each driver call of create fail in turn. With a peer, every
// step is taken.
func checkRollback(t *testing.T, create func(dev *driver.Device, peer alloc.Option) (floatBuffer, error)) {
	for nth := 1; ; nth++ {
		dev, peer := twoGPUs(t)
		keep(alloc.New[byte](dev, alloc.DeviceMemory, 1))(t) // makes the stream that zeroes
		table, _ := gputest.Calls(dev)
		live := func() sim.Objects {
			objects := table.(*sim.Sim).Live()
			objects.Events = 0 // spare ones stay with the context
			return objects
		}
		before := live()

		stop := testutil.Must(cudatest.SimulatorOf(dev).Fail("", nth, cu.ErrorOperatingSystem))(t)
		buf, err := create(dev, alloc.Peers(peer))
		failed := stop()
		if err != nil {
			require.ErrorIs(t, err, cu.ErrorOperatingSystem, failed)
		}
		require.NoError(t, buf.Close())
		require.Equal(t, before, live(), "after a failure of %s", failed)

		require.NoError(t, errors.Join(dev.Close(), peer.Close()))
		require.Zero(t, live(), "after a failure of %s", failed)
		if failed == "" {
			require.NoError(t, err)
			require.Greater(t, nth, 2)
			return
		}
	}
}

func TestFailureHalfwayLeaksNothing(t *testing.T) {
	forRecipes(t, recipes, func(t *testing.T, r recipe) {
		checkRollback(t, func(dev *driver.Device, peer alloc.Option) (floatBuffer, error) { return r.new(dev, 100, peer) })
		if r.share != nil {
			open := exportAndOpener(t, keep(r.new(cudatest.Simulated(t), 100))(t))
			checkRollback(t, func(dev *driver.Device, peer alloc.Option) (floatBuffer, error) {
				if r.name == byHandle.name {
					peer = nil
				}
				return open(dev, peer)
			})
		}
	})
	memory := make([]float32, 100)
	checkRollback(t, func(dev *driver.Device, peer alloc.Option) (floatBuffer, error) {
		return alloc.Register(dev, memory, peer)
	})
}
