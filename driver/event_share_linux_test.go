package driver_test

import (
	"context"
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
)

// The tests with other processes are in internal/share.

func exportedEvent(t *testing.T, dev *driver.Device) (*driver.Event, driver.EventHandle) {
	event, err := dev.NewEvent(driver.Interprocess())
	require.NoError(t, err)
	h, err := event.Export()
	require.NoError(t, err)
	return event, h
}

func TestEventOpensInItsOwnProcess(t *testing.T) {
	dev := gputest.Device(t)
	s := gputest.Stream(t, dev)
	event, h := exportedEvent(t, dev)
	first, err := dev.OpenEvent(h)
	require.NoError(t, err)
	second, err := dev.OpenEvent(driver.RawEventHandle(h.Raw()))
	require.NoError(t, err)
	require.NoError(t, event.Close())

	release := gputest.Stall(t, s)
	require.NoError(t, s.Record(first))
	assert.ErrorIs(t, second.Wait(gputest.Soon(t)), context.DeadlineExceeded)
	release()
	require.NoError(t, first.Close())
	require.NoError(t, second.Wait(t.Context()))

	require.NoError(t, second.Close())
	_, err = dev.OpenEvent(h)
	assert.ErrorContains(t, err, "that still has the event")
}

func TestEventHandleMarshals(t *testing.T) {
	dev := gputest.Device(t)
	_, h := exportedEvent(t, dev)
	info, err := dev.Info()
	require.NoError(t, err)
	assert.Equal(t, info.UUID, h.GPU())

	var fromText, fromBinary driver.EventHandle
	text, textErr := h.MarshalText()
	data, dataErr := h.MarshalBinary()
	require.NoError(t, errors.Join(textErr, dataErr, fromText.UnmarshalText(text), fromBinary.UnmarshalBinary(data)))
	assert.Equal(t, h, fromText)
	assert.Equal(t, h, fromBinary)

	memory, err := alloc.RawHandle(h.Raw()).MarshalText()
	require.NoError(t, err)
	assert.ErrorContains(t, fromText.UnmarshalText(memory), "is of memory")
	assert.ErrorIs(t, fromText.UnmarshalText(text[1:]), driver.ErrInvalid)
	assert.Equal(t, h, fromText)
}

func TestSharedEventsAreChecked(t *testing.T) {
	dev, simulator := gputest.Simulated(t, cudatest.Devices(2))
	other, err := simulator.Open(1)
	require.NoError(t, err)
	defer other.Close()
	_, h := exportedEvent(t, dev)
	for _, wrong := range []driver.EventHandle{{}, h, driver.RawEventHandle(h.Raw())} {
		_, err = other.OpenEvent(wrong)
		assert.ErrorIs(t, err, driver.ErrInvalid)
	}
	_, err = (*driver.Device)(nil).OpenEvent(h)
	assert.ErrorIs(t, err, driver.ErrInvalid)
	_, err = dev.NewEvent(driver.Interprocess(), driver.Timing())
	assert.ErrorContains(t, err, "cannot be timed")

	plain, err := dev.NewEvent()
	require.NoError(t, err)
	_, err = plain.Export()
	assert.ErrorContains(t, err, "Interprocess option")

	lacking := cudatest.Simulated(t, cudatest.Attribute(cu.DeviceAttributeIpcEventSupported, 0))
	_, err = lacking.NewEvent(driver.Interprocess())
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	_, err = lacking.OpenEvent(driver.RawEventHandle([64]byte{1}))
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestEventThatCannotBeExportedIsDestroyed(t *testing.T) {
	dev, simulator := gputest.Simulated(t)
	_, err := simulator.Fail("cuIpcGetEventHandle", 1, cu.ErrorOperatingSystem)
	require.NoError(t, err)
	_, err = dev.NewEvent(driver.Interprocess())
	assert.ErrorIs(t, err, cu.ErrorOperatingSystem)
	table, _ := gputest.Calls(dev)
	assert.Zero(t, table.(*sim.Sim).Live().Events)
}
