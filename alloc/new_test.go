package alloc_test

import (
	"errors"
	"math"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

type floatBuffer = alloc.Buffer[float32]

// recipe is one way to make dedicated memory.
type recipe struct {
	name  string
	kind  alloc.Kind
	share alloc.Option
}

func (r recipe) new(dev *driver.Device, n int, options ...alloc.Option) (floatBuffer, error) {
	return alloc.New[float32](dev, r.kind, n, append(options, r.share)...)
}

var (
	byHandle     = recipe{"device by handle", alloc.DeviceMemory, alloc.ShareByHandle()}
	byFile       = recipe{"device by file", alloc.DeviceMemory, alloc.ShareByFile()}
	pinnedByFile = recipe{"pinned by file", alloc.PinnedMemory, alloc.ShareByFile()}

	sharedRecipes = []recipe{byHandle, byFile, pinnedByFile}
	recipes       = append([]recipe{
		{"device", alloc.DeviceMemory, nil}, {"pinned", alloc.PinnedMemory, nil}, {"managed", alloc.ManagedMemory, nil},
	}, sharedRecipes...)
)

func needSharing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the simulator shares memory only on Linux")
	}
}

func forRecipes(t *testing.T, list []recipe, test func(*testing.T, recipe)) {
	for _, r := range list {
		t.Run(r.name, func(t *testing.T) {
			if r.share != nil {
				needSharing(t)
			}
			test(t, r)
		})
	}
}

// keep ends the test on an error, and otherwise closes the buffer at its end.
func keep[T any](buf alloc.Buffer[T], err error) func(*testing.T) alloc.Buffer[T] {
	return func(t *testing.T) alloc.Buffer[T] {
		t.Helper()
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, buf.Close()) })
		return buf
	}
}

func launchDouble(t *testing.T, s *driver.Stream, buf floatBuffer) error {
	return s.Launch(gputest.Load(t, s.Device()).Scale, driver.Cover(buf.Len(), 128), buf, float32(2), int64(buf.Len()))
}

func timesTwo(x []float32) []float32 {
	y := make([]float32, len(x))
	for i := range x {
		y[i] = 2 * x[i]
	}
	return y
}

// checkUsable writes through one buffer, has a kernel on s work on it, and reads through another.
func checkUsable(t *testing.T, s *driver.Stream, write, read floatBuffer) {
	t.Helper()
	x := gputest.Floats(uint64(write.Addr()), write.Len())
	require.NoError(t, async.Upload(t.Context(), s, write, x))
	require.NoError(t, launchDouble(t, s, write))
	require.Equal(t, timesTwo(x), gputest.Download(t, s, read))
	if read.Kind() != alloc.DeviceMemory {
		require.NoError(t, s.Wait(t.Context()))
		require.Equal(t, timesTwo(x), testutil.Must(read.Host())(t))
	}
}

func TestNewMakesEveryKindZeroedAndUsable(t *testing.T) {
	forRecipes(t, recipes, func(t *testing.T, r recipe) {
		dev := gputest.Device(t)
		s := gputest.Stream(t, dev)
		for range 2 { // the second is likely to get the memory of the first
			buf := keep(r.new(dev, 1001))(t)
			assert.Equal(t, r.kind, buf.Kind())
			assert.Same(t, dev, buf.Device())
			assert.Equal(t, make([]float32, 1001), gputest.Download(t, s, buf))
			checkUsable(t, s, buf, buf)
			checkUsable(t, s, buf.Slice(3, 500), buf.Slice(3, 500))

			require.NoError(t, buf.Close())
			assert.ErrorIs(t, testutil.ErrOf(buf.Host()), driver.ErrClosed)
		}
		empty := keep(r.new(dev, 0))(t)
		assert.Empty(t, gputest.Download(t, s, empty))
		assert.Empty(t, testutil.Must(empty.Host())(t))
	})
}

func TestHostIsTheMemoryItself(t *testing.T) {
	forRecipes(t, recipes, func(t *testing.T, r recipe) {
		dev := gputest.Device(t)
		if r.kind == alloc.DeviceMemory {
			assert.ErrorContains(t, testutil.ErrOf(keep(r.new(dev, 8))(t).Host()), "cannot reach device memory")
			assert.ErrorIs(t, testutil.ErrOf(r.new(dev, 8, alloc.SameAddress())), driver.ErrInvalid)
			return
		}
		buf := keep(r.new(dev, 8, alloc.SameAddress()))(t)
		part := testutil.Must(buf.Slice(2, 4).Host())(t)
		assert.Equal(t, 2, cap(part))
		assert.EqualValues(t, buf.Addr()+8, uintptr(unsafe.Pointer(&part[0])))
		part[1] = 7
		assert.Equal(t, []float32{0, 0, 0, 7, 0, 0, 0, 0}, gputest.Download(t, gputest.Stream(t, dev), buf))
	})
}

func TestNewRefusesWhatMakesNoSense(t *testing.T) {
	dev := gputest.Device(t)
	handle, file := alloc.ShareByHandle(), alloc.ShareByFile()
	for want, err := range map[string]error{
		"device is nil":         testutil.ErrOf(alloc.New[byte](nil, alloc.DeviceMemory, 1)),
		"Kind(9) is not a kind": testutil.ErrOf(alloc.New[byte](dev, 9, 1)),
		"negative":              testutil.ErrOf(alloc.New[byte](dev, alloc.PinnedMemory, -1)),
		"8 bytes overflow":      testutil.ErrOf(alloc.New[int64](dev, alloc.DeviceMemory, math.MaxInt)),
		"rounded up":            testutil.ErrOf(alloc.New[byte](dev, alloc.DeviceMemory, math.MaxInt, handle)),
		"refers to Go memory":   testutil.ErrOf(alloc.New[string](dev, alloc.ManagedMemory, 1)),
		"not both":              testutil.ErrOf(alloc.New[byte](dev, alloc.DeviceMemory, 1, handle, file)),
		"use ShareByFile":       testutil.ErrOf(alloc.New[byte](dev, alloc.PinnedMemory, 1, handle)),
		"cannot be shared":      testutil.ErrOf(alloc.New[byte](dev, alloc.ManagedMemory, 1, file)),
		"needs ShareByFile":     testutil.ErrOf(alloc.New[byte](dev, alloc.DeviceMemory, 1, alloc.AccessList("D:"))),
		"use peer":              testutil.ErrOf(alloc.New[byte](dev, alloc.DeviceMemory, 1, alloc.Peers(nil))),
		"cannot be mixed":       testutil.ErrOf(alloc.New[byte](dev, alloc.DeviceMemory, 1, alloc.Peers(cudatest.Simulated(t)))),
		"options of New alone":  testutil.ErrOf(alloc.Register(dev, make([]byte, 1), file)),
	} {
		assert.ErrorIs(t, err, driver.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestWhatCannotBeHonouredIsAnError(t *testing.T) {
	needSharing(t)
	without := func(attr cu.DeviceAttribute) *driver.Device {
		return cudatest.Simulated(t, cudatest.Attribute(attr, 0))
	}
	for want, err := range map[string]error{
		"virtual memory management": testutil.ErrOf(byFile.new(without(cu.DeviceAttributeVirtualMemoryManagementSupported), 1)),
		"sharing memory by file":    testutil.ErrOf(pinnedByFile.new(without(cu.DeviceAttributeHandleTypePosixFileDescriptorSupported), 1)),
		"this one is for 12.4":      testutil.ErrOf(pinnedByFile.new(cudatest.Simulated(t, cudatest.DriverVersion(12, 4)), 1)),
		"sharing pinned memory on":  testutil.ErrOf(pinnedByFile.new(without(cu.DeviceAttributeHostNumaVirtualMemoryManagementSupported), 1)),
		"sharing memory by handle":  testutil.ErrOf(byHandle.new(without(cu.DeviceAttributeIpcEventSupported), 1)),
		"by handle on this system":  testutil.ErrOf(alloc.Open[byte](without(cu.DeviceAttributeIpcEventSupported), alloc.RawHandle([64]byte{1}))),
		"is for Windows":            testutil.ErrOf(byFile.new(cudatest.Simulated(t), 1, alloc.AccessList("D:"))),
		"support managed memory":    testutil.ErrOf(alloc.New[byte](without(cu.DeviceAttributeManagedMemory), alloc.ManagedMemory, 1)),
		"registering host memory":   testutil.ErrOf(alloc.Register(without(cu.DeviceAttributeHostRegisterSupported), make([]byte, 1))),
	} {
		assert.ErrorIs(t, err, errors.ErrUnsupported, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestNewEmptiesTheCacheForRoom(t *testing.T) {
	forRecipes(t, []recipe{recipes[0], byHandle, byFile}, func(t *testing.T, r recipe) {
		const mebi = 1 << 20 / 4
		dev, _ := gputest.Simulated(t, cudatest.Memory(8<<20))
		require.NoError(t, gputest.Make[float32](t, gputest.Stream(t, dev), 6*mebi).Close())
		keep(r.new(dev, 6*mebi))(t)

		var shortage *alloc.OutOfMemoryError
		require.ErrorAs(t, testutil.ErrOf(r.new(dev, 4*mebi)), &shortage)
		assert.EqualValues(t, 4<<20, shortage.Requested)
	})
}

// checkCloseWaits closes a buffer that a stalled stream is yet to use.
func checkCloseWaits(t *testing.T, buf floatBuffer) {
	t.Helper()
	s := gputest.Stream(t, buf.Device())
	scale := gputest.Load(t, buf.Device()).Scale
	release := gputest.Stall(t, s)
	require.NoError(t, s.Launch(scale, driver.Cover(buf.Len(), 128), buf, float32(2), int64(buf.Len())))
	closed := make(chan error, 1)
	go func() { closed <- buf.Close() }()
	select {
	case <-closed:
		t.Fatal("Close returned before the work that uses the buffer")
	case <-time.After(10 * time.Millisecond):
	}
	release()
	require.NoError(t, <-closed)
	require.NoError(t, s.Wait(t.Context()))
}

func TestClosingDedicatedMemoryWaitsForItsWork(t *testing.T) {
	forRecipes(t, recipes, func(t *testing.T, r recipe) {
		checkCloseWaits(t, keep(r.new(gputest.Device(t), 100))(t))
	})
}

// The simulator fails the test if anything is left.
func TestDedicatedMemoryEndsWithItsDevice(t *testing.T) {
	forRecipes(t, recipes, func(t *testing.T, r recipe) {
		for _, fault := range []bool{false, true} {
			dev, sim := gputest.Simulated(t)
			buf, registered := keep(r.new(dev, 100))(t), keep(alloc.Register(dev, make([]byte, 100)))(t)
			if fault {
				require.NoError(t, sim.Fault(0, cu.ErrorIllegalAddress))
				assert.ErrorIs(t, testutil.ErrOf(r.new(dev, 100)), cu.ErrorIllegalAddress)
			}
			require.NoError(t, dev.Close())
			assert.ErrorIs(t, buf.Err(), driver.ErrClosed)
			assert.ErrorIs(t, registered.Err(), driver.ErrClosed)
			assert.ErrorIs(t, testutil.ErrOf(r.new(dev, 100)), driver.ErrClosed)
		}
	})
}
