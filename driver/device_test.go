package driver_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestOpenWorksOrSaysWhyNot(t *testing.T) {
	infos, listErr := driver.Devices()
	dev, err := driver.Open(0)
	if listErr != nil {
		_, idErr := driver.OpenID("0")
		for _, err := range []error{listErr, err, idErr} {
			assert.ErrorIs(t, err, driver.ErrUnavailable)
			assert.ErrorAs(t, err, new(*driver.Error))
		}
		return
	}
	require.NoError(t, err)
	defer dev.Close()
	info, err := dev.Info()
	require.NoError(t, err)
	assert.Equal(t, infos[0], info)
	assert.False(t, dev.Simulated())

	_, err = driver.Open(len(infos))
	assert.ErrorIs(t, err, cu.ErrorInvalidDevice)
	assert.NotErrorIs(t, err, driver.ErrUnavailable, "a wrong ordinal must not look like a reason to fall back")
}

func TestInfo(t *testing.T) {
	dev := gputest.Device(t)
	info, err := dev.Info()
	require.NoError(t, err)
	assert.NotEmpty(t, info.Name)
	assert.Regexp(t, `^GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`, info.UUID.String())
	assert.True(t, info.Driver.AtLeast(12, 0))
	assert.True(t, info.Capability.AtLeast(5, 0))
	assert.Positive(t, info.Multiprocessors)

	warp, err := info.Attribute(cu.DeviceAttributeWarpSize)
	require.NoError(t, err)
	assert.Equal(t, 32, warp)

	free, total, err := dev.MemoryInfo()
	require.NoError(t, err)
	assert.Equal(t, info.Memory, total)
	assert.Positive(t, free)
	assert.LessOrEqual(t, free, total)
}

func TestOpenByID(t *testing.T) {
	dev := gputest.Device(t)
	info, err := dev.Info()
	require.NoError(t, err)
	for _, id := range []string{"0", info.UUID.String(), info.PCIAddress} {
		same, err := driver.OpenIDBeside(dev, id)
		require.NoError(t, err, id)
		assert.Equal(t, dev.Raw(), same.Raw())
		require.NoError(t, same.Close())
	}
	_, err = driver.OpenIDBeside(dev, "GPU-nope")
	assert.ErrorIs(t, err, cu.ErrorInvalidDevice)
	assert.ErrorContains(t, err, info.UUID.String(), "it lists the GPUs that there are")
}

func TestMatches(t *testing.T) {
	info := driver.Info{Ordinal: 1, PCIAddress: "0000:3b:00.0", UUID: driver.UUID{0: 0xab, 15: 0xcd}}
	const uuid = "ab000000-0000-0000-0000-0000000000cd"
	for _, id := range []string{"1", " 1\n", "GPU-" + uuid, "MIG-" + uuid, strings.ToUpper(uuid), "GPU-ab", "0000:3b:00.0", "00000000:3B:00.0", "3b:00.0"} {
		assert.True(t, info.Matches(id), id)
	}
	for _, id := range []string{"", "0", "-1", "GPU-ac", "0001:3b:00.0", "3b:00.1", "3b:00", "::."} {
		assert.False(t, info.Matches(id), id)
	}
}

func currentContext(t *testing.T) cu.Context {
	var c cu.Context
	require.NoError(t, cu.CtxGetCurrent(&c).Err())
	return c
}

func TestCallsLeaveTheThreadAsTheyFoundIt(t *testing.T) {
	dev := cudatest.GPU(t)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	s := gputest.Stream(t, dev)
	gputest.Download(t, s, gputest.Upload(t, s, []int32{1}))
	assert.Zero(t, currentContext(t))

	require.NoError(t, dev.Do(func() error {
		require.NoError(t, s.Wait(t.Context()))
		assert.Equal(t, dev.Raw(), currentContext(t))
		return nil
	}))
	assert.Zero(t, currentContext(t))

	assert.Panics(t, func() { _ = dev.Do(func() error { panic("in the context") }) })
	assert.Zero(t, currentContext(t))
}

func TestDoReturnsItsErrorAndMayClose(t *testing.T) {
	dev := gputest.Device(t)
	mine := errors.New("mine")
	assert.Same(t, mine, dev.Do(func() error { return mine }))
	assert.NoError(t, dev.Do(dev.Close))
	assert.ErrorIs(t, dev.Do(func() error { return nil }), driver.ErrClosed)
}

func TestOwnersAreIndependent(t *testing.T) {
	dev := gputest.Device(t)
	other, err := driver.OpenIDBeside(dev, "0")
	require.NoError(t, err)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	mine := gputest.Upload(t, s, []float32{1, 2})

	theirStream := gputest.Stream(t, other)
	theirs, err := alloc.Make[float32](theirStream, 2)
	require.NoError(t, err)
	require.NoError(t, s.Wait(t.Context()))
	require.NoError(t, theirStream.Launch(k.Scale, driver.Cover(2, 32), mine, float32(3), int64(2)))
	require.NoError(t, s.Launch(k.Scale, driver.Cover(2, 32), theirs, float32(3), int64(2)))
	require.NoError(t, other.Close())

	assert.ErrorIs(t, theirs.Err(), driver.ErrClosed)
	assert.Equal(t, []float32{3, 6}, gputest.Download(t, s, mine), "Close waited for the kernel")
}

// uses returns a call of every operation, on whatever it is given.
func uses(t *testing.T, d *driver.Device, s *driver.Stream, e *driver.Event, m *driver.Module, k *driver.Kernel, g *driver.Graph) map[string]func() error {
	return map[string]func() error{
		"Device.NewStream":        func() error { return testutil.ErrOf(d.NewStream(driver.Priority(-1))) },
		"Device.BorrowStream":     func() error { return testutil.ErrOf(d.BorrowStream(0)) },
		"Device.NewEvent":         func() error { return testutil.ErrOf(d.NewEvent()) },
		"Device.LoadModule":       func() error { return testutil.ErrOf(d.LoadModule(gputest.PTX)) },
		"Device.Capture":          func() error { return testutil.ErrOf(d.Capture(func(*driver.Stream) error { return nil })) },
		"Device.Do":               func() error { return d.Do(func() error { return nil }) },
		"Device.EnablePeerAccess": func() error { return d.EnablePeerAccess(d) },
		"Device.Health":           d.Health,
		"Device.MemoryInfo":       func() error { return testutil.ErrOf2(d.MemoryInfo()) },
		"Device.Priorities":       func() error { return testutil.ErrOf2(d.Priorities()) },
		"Stream.Wait":             func() error { return s.Wait(t.Context()) },
		"Stream.Launch":           func() error { return s.Launch(k, driver.Cover(1, 1)) },
		"Stream.LaunchFunc":       func() error { return s.LaunchFunc(func() {}) },
		"Stream.LaunchGraph":      func() error { return s.LaunchGraph(g) },
		"Stream.Record":           func() error { return s.Record(e) },
		"Stream.WaitEvent":        func() error { return s.WaitEvent(e) },
		"Stream.Use":              func() error { return s.Use() },
		"Stream.Do":               func() error { return s.Do(func(cu.Stream) error { return nil }) },
		"Stream.Fork":             func() error { return testutil.ErrOf(s.Fork()) },
		"Stream.Updatable":        func() error { return s.Updatable(func(*driver.Stream) error { return nil }) },
		"Graph.Update":            g.Update,
		"Graph.DOT":               func() error { return testutil.ErrOf(g.DOT()) },
		"Event.Poll":              func() error { return testutil.ErrOf(e.Poll()) },
		"Event.Wait":              func() error { return e.Wait(t.Context()) },
		"Module.Kernel":           func() error { return testutil.ErrOf(m.Kernel("scale")) },
		"Module.Global":           func() error { return testutil.ErrOf(m.Global("counter")) },
		"Kernel.Attribute":        func() error { return testutil.ErrOf(k.Attribute(cu.FuncAttributeNumRegs)) },
		"Kernel.Occupancy":        func() error { return testutil.ErrOf(k.Occupancy(0, 0)) },
	}
}

// everything makes one of each handle on dev.
func everything(t *testing.T, dev *driver.Device) (calls, closers map[string]func() error) {
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	e, err := dev.NewEvent()
	require.NoError(t, err)
	g, err := dev.Capture(func(s *driver.Stream) error {
		return s.Updatable(func(s *driver.Stream) error { return s.Launch(k.Empty, driver.Cover(1, 1)) })
	})
	require.NoError(t, err)
	return uses(t, dev, s, e, k.Module, k.Empty, g), map[string]func() error{
		"Device": dev.Close, "Stream": s.Close, "Event": e.Close, "Module": k.Module.Close, "Graph": g.Close,
	}
}

func TestNilAndZeroHandlesAreErrors(t *testing.T) {
	for name, call := range uses(t, nil, nil, nil, nil, nil, nil) {
		assert.ErrorIs(t, call(), driver.ErrInvalid, "nil: %s", name)
	}
	d, s, e, m, g := new(driver.Device), new(driver.Stream), new(driver.Event), new(driver.Module), new(driver.Graph)
	for name, call := range uses(t, d, s, e, m, new(driver.Kernel), g) {
		assert.ErrorIs(t, call(), driver.ErrInvalid, "zero: %s", name)
	}
	for _, c := range []interface{ Close() error }{d, s, e, m, g, (*driver.Device)(nil), (*driver.Stream)(nil), (*driver.Event)(nil)} {
		assert.ErrorIs(t, c.Close(), driver.ErrInvalid, "%T", c)
	}

	dev := gputest.Device(t)
	live := gputest.Stream(t, dev)
	for name, err := range map[string]error{
		"kernel": live.Launch(nil, driver.Cover(1, 1)), "event": live.Record(nil), "zero event": live.WaitEvent(e),
		"graph": live.LaunchGraph(g), "function": live.LaunchFunc(nil), "Do": dev.Do(nil),
		"memory": live.Use(nil), "buffer": live.Use(alloc.Buffer[byte]{}), "peer": dev.EnablePeerAccess(nil),
	} {
		assert.ErrorIs(t, err, driver.ErrInvalid, name)
	}
}

func TestUseAfterCloseIsAnError(t *testing.T) {
	for what, affected := range map[string][]string{
		"Device": {""},
		"Stream": {"Stream."},
		"Event":  {"Event.", "Stream.Record", "Stream.WaitEvent"},
		"Module": {"Module.", "Kernel.", "Stream.Launch "},
		"Graph":  {"Graph.", "Stream.LaunchGraph"},
	} {
		t.Run(what, func(t *testing.T) {
			calls, closers := everything(t, gputest.Device(t))
			require.NoError(t, closers[what]())
			require.NoError(t, closers[what](), "Close is idempotent")
			for name, call := range calls {
				if slices.ContainsFunc(affected, func(prefix string) bool { return strings.HasPrefix(name+" ", prefix) }) {
					assert.ErrorIs(t, call(), driver.ErrClosed, name)
				} else {
					assert.NoError(t, call(), name)
				}
			}
		})
	}
}

func TestCloseRacesEveryOperation(t *testing.T) {
	keep := gputest.Device(t) // so that the context is made once
	for round := range 4 {
		for _, what := range []string{"Device", "Stream", "Event", "Module", "Graph"} {
			dev, err := driver.OpenIDBeside(keep, "0")
			require.NoError(t, err)
			calls, closers := everything(t, dev)
			var wg sync.WaitGroup
			for name, call := range calls {
				wg.Go(func() {
					for range 3 {
						if err := call(); err != nil {
							assert.ErrorIs(t, err, driver.ErrClosed, fmt.Sprint(name, " beside closing the ", what))
						}
					}
				})
			}
			for range 2 {
				wg.Go(func() {
					for range round * 5 {
						runtime.Gosched()
					}
					assert.NoError(t, closers[what]())
				})
			}
			wg.Wait()
			require.NoError(t, dev.Close())
		}
	}
}

func TestListingCreatesNoContext(t *testing.T) {
	dev, simulator := gputest.Simulated(t, cudatest.Devices(2))
	before := simulator.Calls("cuDevicePrimaryCtxRetain")
	_, err := driver.OpenIDBeside(dev, "GPU-nope")
	require.ErrorContains(t, err, ", 1 (GPU-", "both were listed")
	assert.Equal(t, before, simulator.Calls("cuDevicePrimaryCtxRetain"))
}
