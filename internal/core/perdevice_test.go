package core

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testutil"
)

func TestEachDeviceCreatesEachValueOnce(t *testing.T) {
	var created atomic.Int32
	values := make([]PerDevice[int], 100)
	for i := range values {
		values[i] = NewPerDevice(func(d *Device) (*int, error) {
			created.Add(1)
			if i == len(values)-1 {
				return &i, nil
			}
			_, err := values[i+1].Get(d) // one value may need another
			return &i, err
		})
	}
	a, _ := openSimulated(t)
	b, _ := openSimulated(t)
	var wg sync.WaitGroup
	for _, d := range []*Device{a, b, a, b} {
		wg.Go(func() {
			for i, v := range values {
				if got, err := v.Get(d); assert.NoError(t, err) {
					assert.Equal(t, i, *got)
				}
			}
		})
	}
	wg.Wait()
	assert.EqualValues(t, 2*len(values), created.Load())
}

func TestAFailedValueIsCreatedAgain(t *testing.T) {
	d, _ := openSimulated(t)
	failure := errors.New("not yet")
	value := NewPerDevice(func(*Device) (*int, error) { return new(int), failure })
	require.Equal(t, failure, testutil.ErrOf(value.Get(d)))
	failure = nil
	created := testutil.Must(value.Get(d))(t)
	assert.Same(t, created, testutil.Must(value.Get(d))(t))
}

func TestDevicesOfOneGPUShareItsContext(t *testing.T) {
	first, simulator := openSimulated(t)
	second := testutil.Must(Open(simulator, 0))(t)
	owner := first.ContextOwner()
	assert.Same(t, owner, second.ContextOwner())

	require.NoError(t, first.Close())
	assert.NoError(t, owner.Check("test"))
	require.NoError(t, second.Close())
	assert.Error(t, owner.Check("test"))
	assert.Equal(t, 1, simulator.Calls("cuDevicePrimaryCtxRelease"))
}
