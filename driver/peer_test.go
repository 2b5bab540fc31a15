package driver_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

// twoGPUs opens GPUs 0 and 1 of one driver, and reports whether the first can reach the second.
func twoGPUs(t *testing.T, first *driver.Device) (second *driver.Device, peers bool) {
	second, err := driver.OpenIDBeside(first, "1")
	if errors.Is(err, cu.ErrorInvalidDevice) {
		t.Skip("needs two GPUs")
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, second.Close()) })
	a, errA := first.Info()
	b, errB := second.Info()
	peers, err = a.CanAccessPeer(b)
	require.NoError(t, errors.Join(errA, errB, err))
	return second, peers
}

func TestPeerAccess(t *testing.T) {
	dev := gputest.Device(t, cudatest.Devices(2))
	other, peers := twoGPUs(t, dev)
	if !peers {
		t.Skip("needs two GPUs that are peers")
	}
	s, k, theirs := gputest.Stream(t, dev), gputest.Load(t, dev), gputest.Stream(t, other)
	buf := gputest.Upload(t, theirs, []float32{2})
	require.NoError(t, theirs.Wait(t.Context()))
	launch := func(s *driver.Stream) error { return s.Launch(k.Scale, driver.Cover(1, 1), buf, float32(3), int64(1)) }

	assert.ErrorContains(t, launch(s), "EnablePeerAccess")
	assert.ErrorContains(t, launch(theirs), "loaded on another GPU")
	require.NoError(t, dev.EnablePeerAccess(other))
	require.NoError(t, dev.EnablePeerAccess(other), "twice is no error")
	require.NoError(t, launch(s))
	assert.Equal(t, []float32{6}, gputest.Download(t, s, buf))
}

func TestGPUsThatAreNotPeers(t *testing.T) {
	dev, _ := gputest.Simulated(t, cudatest.Devices(2), cudatest.NoPeerAccess())
	other, peers := twoGPUs(t, dev)
	assert.False(t, peers)
	assert.ErrorIs(t, dev.EnablePeerAccess(other), cu.ErrorPeerAccessUnsupported)
	assert.ErrorIs(t, dev.EnablePeerAccess(other), errors.ErrUnsupported)
}

func TestDriversDoNotMix(t *testing.T) {
	dev := gputest.Device(t)
	other, _ := gputest.Simulated(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	buf := gputest.Make[float32](t, gputest.Stream(t, other), 1)
	e, err := other.NewEvent()
	require.NoError(t, err)
	for _, err := range []error{
		s.Launch(k.Scale, driver.Cover(1, 1), buf, float32(1), int64(1)), s.Use(buf), s.WaitEvent(e), dev.EnablePeerAccess(other),
	} {
		assert.ErrorContains(t, err, "cannot be mixed")
	}
}
