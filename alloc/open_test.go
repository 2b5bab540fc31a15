package alloc_test

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/share"
	"github.com/purecuda/purecuda/internal/testutil"
)

// The tests with other processes are in internal/share. Here a second simulator
// stands for one.

// exportAndOpener exports buf in the way that it was made for, and returns what opens it.
func exportAndOpener(t *testing.T, buf floatBuffer) func(*driver.Device, ...alloc.Option) (floatBuffer, error) {
	if h, err := buf.Export(); err == nil {
		return func(dev *driver.Device, options ...alloc.Option) (floatBuffer, error) {
			return alloc.Open[float32](dev, h, options...)
		}
	}
	h, file, err := buf.ExportFile()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, file.Close()) })
	return func(dev *driver.Device, options ...alloc.Option) (floatBuffer, error) {
		return alloc.OpenFile[float32](dev, h, file, options...)
	}
}

// reopen opens dev's GPU again.
func reopen(t *testing.T, dev *driver.Device) *driver.Device {
	open := driver.Open
	if dev.Simulated() {
		open = cudatest.SimulatorOf(dev).Open
	}
	other := testutil.Must(open(0))(t)
	t.Cleanup(func() { assert.NoError(t, other.Close()) })
	return other
}

func TestOpeningInTheExportingProcess(t *testing.T) {
	forRecipes(t, sharedRecipes, func(t *testing.T, r recipe) {
		dev := gputest.Device(t)
		exporter, s := reopen(t, dev), gputest.Stream(t, dev)
		part := keep(r.new(exporter, 1000))(t).Slice(10, 110)
		open := exportAndOpener(t, part)
		first, second, third := keep(open(dev))(t), keep(open(dev))(t), keep(open(exporter))(t)
		assert.Equal(t, r.kind, first.Kind())
		checkUsable(t, s, part, first)
		checkUsable(t, s, second, third)

		require.NoError(t, exporter.Close())
		checkUsable(t, s, first, second)
		require.NoError(t, first.Close())
		checkUsable(t, s, second, second)
		checkCloseWaits(t, second)

		last, err := open(dev)
		if r.name == byHandle.name {
			assert.ErrorContains(t, err, "that still has the memory")
			return
		}
		checkUsable(t, s, keep(last, err)(t), last) // the file kept it alive
	})
}

func TestHandleFindsItsGPUByUUID(t *testing.T) {
	forRecipes(t, sharedRecipes, func(t *testing.T, r recipe) {
		exporter, neighbour := twoGPUs(t)
		buf := keep(r.new(exporter, 100))(t)
		open := exportAndOpener(t, buf)
		wrong, right := twoGPUs(t, cudatest.Visible(1, 0))
		checkUsable(t, gputest.Stream(t, right), keep(open(right))(t), keep(open(right))(t))
		for _, dev := range []*driver.Device{wrong, neighbour} {
			opened, err := open(dev)
			if r.kind == alloc.PinnedMemory {
				assert.Equal(t, testutil.Must(buf.Host())(t), testutil.Must(keep(opened, err)(t).Host())(t))
			} else {
				assert.ErrorContains(t, err, testutil.Must(exporter.Info())(t).UUID.String())
			}
		}
	})
}

func TestHandleDescribesItself(t *testing.T) {
	needSharing(t)
	dev := gputest.Device(t)
	buf := keep(byHandle.new(dev, 1000))(t)
	h, whole := testutil.Must(buf.Slice(10, 30).Export())(t), testutil.Must(buf.Export())(t)
	uuid := testutil.Must(dev.Info())(t).UUID
	assert.Equal(t, []any{40, 80, 2 << 20, uuid, whole.Raw()}, []any{h.Offset(), h.Size(), h.AllocationSize(), h.GPU(), h.Raw()})
	assert.Equal(t, fmt.Sprint("handle to 80 bytes at offset 40 on ", uuid), h.String())

	for _, want := range []alloc.Handle{h, alloc.RawHandle(h.Raw()), alloc.FileHandle(4096)} {
		var fromJSON, fromBinary alloc.Handle
		require.NoError(t, json.Unmarshal(testutil.Must(json.Marshal(want))(t), &fromJSON))
		require.NoError(t, fromBinary.UnmarshalBinary(testutil.Must(want.MarshalBinary())(t)))
		assert.Equal(t, want, fromJSON)
		assert.Equal(t, want, fromBinary)

		event := testutil.Must(driver.RawEventHandle(h.Raw()).MarshalText())(t)
		assert.ErrorContains(t, fromJSON.UnmarshalText(event), "of an event")
		assert.Equal(t, want, fromJSON)
	}
	assert.ErrorIs(t, testutil.ErrOf(alloc.Handle{}.MarshalText()), driver.ErrInvalid)
}

func TestExportSaysWhichOptionToUse(t *testing.T) {
	needSharing(t)
	dev := gputest.Device(t)
	handle := func(buf floatBuffer, err error) error { return testutil.ErrOf(keep(buf, err)(t).Export()) }
	file := func(buf floatBuffer, err error) error {
		_, _, err = keep(buf, err)(t).ExportFile()
		return err
	}
	shared := keep(byHandle.new(dev, 8))(t)
	for _, c := range []struct {
		err  error
		want string
	}{
		{handle(alloc.Make[float32](gputest.Stream(t, dev), 8)), "use New with DeviceMemory and ShareByHandle"},
		{handle(alloc.New[float32](dev, alloc.DeviceMemory, 8)), "use New with DeviceMemory and ShareByHandle"},
		{handle(alloc.New[float32](dev, alloc.ManagedMemory, 8)), "managed memory was not allocated for sharing"},
		{file(alloc.New[float32](dev, alloc.PinnedMemory, 8)), "PinnedMemory and ShareByFile"},
		{file(alloc.New[float32](dev, alloc.DeviceMemory, 8)), "use New with ShareByFile"},
		{handle(byFile.new(dev, 8)), "use ExportFile, or allocate with ShareByHandle"},
		{file(byHandle.new(dev, 8)), "use Export, or allocate with ShareByFile"},
		{handle(alloc.Borrow[float32](dev, shared.Addr(), 8)), "cannot be exported"},
		{handle(exportAndOpener(t, shared)(dev)), "cannot be exported"},
		{handle(shared.Slice(0, 9), nil), "out of range"},
	} {
		assert.ErrorIs(t, c.err, driver.ErrInvalid, c.want)
		assert.ErrorContains(t, c.err, c.want)
	}
	require.NoError(t, shared.Close())
	assert.ErrorIs(t, testutil.ErrOf(shared.Export()), driver.ErrClosed)
}

func TestOpenRefusesBadHandles(t *testing.T) {
	needSharing(t)
	dev := gputest.Device(t)
	bytes := keep(alloc.New[byte](dev, alloc.DeviceMemory, 100, alloc.ShareByHandle()))(t)
	h := testutil.Must(bytes.Export())(t)
	var lying alloc.Handle
	require.NoError(t, lying.UnmarshalBinary(testutil.Must(share.Record{Type: share.Memory, Raw: h.Raw(), Size: 4 << 20, Total: 4 << 20}.Encode())(t)))
	fileHandle, file, err := keep(byFile.new(dev, 8))(t).ExportFile()
	require.NoError(t, err)
	defer file.Close()
	plain, closed := testutil.Must(os.CreateTemp(t.TempDir(), ""))(t), testutil.Must(os.CreateTemp(t.TempDir(), ""))(t)
	defer plain.Close()
	require.NoError(t, closed.Close())

	for _, c := range []struct {
		err  error
		want string
	}{
		{testutil.ErrOf(alloc.Open[byte](dev, alloc.Handle{})), "zero value"},
		{testutil.ErrOf(alloc.Open[byte](dev, alloc.RawHandle([64]byte{}))), "all zero"},
		{testutil.ErrOf(alloc.Open[byte](dev, lying)), "claims an allocation of 4194304"},
		{testutil.ErrOf(alloc.Open[int64](dev, h)), "not a whole number of int64"},
		{testutil.ErrOf(alloc.Open[int32](dev, testutil.Must(bytes.Slice(1, 9).Export())(t))), "not aligned"},
		{testutil.ErrOf(alloc.Open[byte](dev, h, alloc.SameAddress())), "this is device memory"},
		{testutil.ErrOf(alloc.Open[byte](dev, fileHandle)), "use OpenFile"},
		{testutil.ErrOf(alloc.OpenFile[byte](dev, h, file)), "use Open"},
		{testutil.ErrOf(alloc.OpenFile[byte](dev, fileHandle, nil)), "nil or closed"},
		{testutil.ErrOf(alloc.OpenFile[byte](dev, fileHandle, closed)), "nil or closed"},
		{testutil.ErrOf(alloc.OpenFile[byte](dev, fileHandle, plain)), "must be exported CUDA memory"},
		{testutil.ErrOf(alloc.OpenFile[byte](dev, alloc.FileHandle(-1), file)), "do not fit"},
		{testutil.ErrOf(alloc.OpenFile[byte](dev, alloc.FileHandle(4<<20), file)), "whole size"},
	} {
		assert.ErrorContains(t, c.err, c.want)
	}
	assert.NoError(t, dev.Health())
}
