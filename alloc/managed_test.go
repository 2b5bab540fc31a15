package alloc_test

import (
	"errors"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

func TestPrefetchAndAdviceKeepTheData(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	buf := keep(alloc.New[float32](dev, alloc.ManagedMemory, 1<<16))(t)
	for _, place := range []alloc.Place{alloc.OnGPU(dev), alloc.OnHost()} {
		for _, advice := range []alloc.Advice{alloc.ReadMostly(), alloc.PreferredAt(place), alloc.AccessedFrom(place)} {
			require.NoError(t, buf.Advise(advice))
			require.NoError(t, buf.Slice(5, 9000).Prefetch(s, place))
			checkUsable(t, s, buf, buf)
			require.NoError(t, buf.Unadvise(advice))
		}
	}
}

func TestDriverTakesPrefetchAndAdvice(t *testing.T) {
	dev := cudatest.GPU(t)
	s := gputest.Stream(t, dev)
	buf := keep(alloc.New[float32](dev, alloc.ManagedMemory, 1<<16))(t)
	attribute := func(attr cu.MemRangeAttribute) (value int32) {
		require.NoError(t, s.Wait(t.Context()))
		require.NoError(t, dev.Do(func() error {
			return cu.MemRangeGetAttribute(unsafe.Pointer(&value), 4, attr, buf.Addr(), uint64(buf.Size())).Err()
		}))
		return value
	}
	const nowhere, host, gpu = -2, -1, 0
	for id, place := range map[int32]alloc.Place{gpu: alloc.OnGPU(dev), host: alloc.OnHost()} {
		require.NoError(t, buf.Prefetch(s, place))
		assert.Equal(t, id, attribute(cu.MemRangeAttributeLastPrefetchLocation))
		for _, c := range []struct {
			advice     alloc.Advice
			attr       cu.MemRangeAttribute
			set, unset int32
		}{
			{alloc.ReadMostly(), cu.MemRangeAttributeReadMostly, 1, 0},
			{alloc.PreferredAt(place), cu.MemRangeAttributePreferredLocation, id, nowhere},
			{alloc.AccessedFrom(place), cu.MemRangeAttributeAccessedBy, id, nowhere},
		} {
			require.NoError(t, buf.Advise(c.advice))
			assert.Equal(t, c.set, attribute(c.attr), c.attr)
			require.NoError(t, buf.Unadvise(c.advice))
			assert.Equal(t, c.unset, attribute(c.attr), c.attr)
		}
	}
}

func TestPrefetchAndAdviceAreChecked(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	managed, host := keep(alloc.New[byte](dev, alloc.ManagedMemory, 8))(t), alloc.OnHost()
	assert.NoError(t, managed.Slice(0, 0).Prefetch(s, host))
	assert.NoError(t, managed.Slice(0, 0).Advise(alloc.ReadMostly()))
	for want, err := range map[string]error{
		"is device memory":      gputest.Make[byte](t, s, 8).Prefetch(s, host),
		"is pinned memory":      keep(alloc.New[byte](dev, alloc.PinnedMemory, 8))(t).Advise(alloc.ReadMostly()),
		"stream is nil":         managed.Prefetch(nil, host),
		"device is nil":         managed.Prefetch(s, alloc.Place{}),
		"advice is the zero":    managed.Advise(alloc.Advice{}),
		"nil or the zero value": floatBuffer{}.Unadvise(alloc.ReadMostly()),
		"cannot be mixed":       managed.Advise(alloc.PreferredAt(alloc.OnGPU(cudatest.Simulated(t)))),
	} {
		assert.ErrorIs(t, err, driver.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}

	old := cudatest.Simulated(t, cudatest.Attribute(cu.DeviceAttributeConcurrentManagedAccess, 0))
	fixed := keep(alloc.New[byte](old, alloc.ManagedMemory, 8))(t)
	assert.ErrorIs(t, fixed.Prefetch(gputest.Stream(t, old), host), errors.ErrUnsupported)
}
