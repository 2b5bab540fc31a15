package cudatest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/isolate"
	"github.com/purecuda/purecuda/internal/testutil"
)

// verdict stands in for a test whose failure is the point.
type verdict struct {
	testing.TB
	cleanups []func()
	failure  string
	skip     string
}

func (v *verdict) Cleanup(fn func())            { v.cleanups = append(v.cleanups, fn) }
func (v *verdict) Failed() bool                 { return v.failure != "" }
func (v *verdict) Skipped() bool                { return v.skip != "" }
func (v *verdict) Error(args ...any)            { v.failure += fmt.Sprintln(args...) }
func (v *verdict) Errorf(f string, args ...any) { v.Error(fmt.Sprintf(f, args...)) }
func (v *verdict) Fatal(args ...any)            { v.Error(args...); runtime.Goexit() }
func (v *verdict) Fatalf(f string, args ...any) { v.Fatal(fmt.Sprintf(f, args...)) }
func (v *verdict) Skipf(f string, args ...any)  { v.skip = fmt.Sprintf(f, args...); runtime.Goexit() }

func judge(t *testing.T, test func(testing.TB)) *verdict {
	v, done := &verdict{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		test(v)
	}()
	<-done
	for _, fn := range slices.Backward(v.cleanups) {
		fn()
	}
	return v
}

func TestTheChoiceOfDevice(t *testing.T) {
	_, err := driver.Devices()
	present := !errors.Is(err, driver.ErrUnavailable)
	for value, required := range map[string]bool{"": false, "0": false, "1": true} {
		t.Setenv("PURECUDA_REQUIRE_GPU", value)
		gpu := judge(t, func(t testing.TB) { assert.False(t, cudatest.GPU(t).Simulated()) })
		either := judge(t, func(t testing.TB) { assert.Equal(t, !present, cudatest.SimulatorOf(cudatest.Device(t)) != nil) })
		simulated := judge(t, func(t testing.TB) { assert.True(t, cudatest.Simulated(t).Simulated()) })

		assert.Equal(t, !present && !required, gpu.Skipped())
		assert.Equal(t, !present && required, gpu.Failed(), gpu.failure)
		assert.Equal(t, !present && required, either.Failed(), either.failure)
		assert.False(t, either.Skipped() || simulated.Skipped() || simulated.Failed())
		if !present {
			_, reason, _ := strings.Cut(err.Error(), ": ")
			_, reason, _ = strings.Cut(reason, ": ")
			assert.Contains(t, gpu.skip+gpu.failure, reason)
		}
	}
}

func TestALeakFailsOnlyItsOwnTest(t *testing.T) {
	tidy := cudatest.Device(t)
	var leaky *driver.Device
	v := judge(t, func(t testing.TB) {
		leaky = cudatest.Device(t)
		s, err := leaky.NewStream()
		assert.NoError(t, err)
		_, err = alloc.Make[byte](s, 100)
		assert.NoError(t, err)
	})
	assert.Contains(t, v.failure, "leaks device memory")
	assert.ErrorIs(t, leaky.Health(), driver.ErrClosed)

	x := []float32{1, -2}
	require.NoError(t, double(t.Context(), tidy, x))
	assert.Equal(t, []float32{2, -4}, x)
}

func TestMisuseFailsTheTestUnlessItIsTaken(t *testing.T) {
	misuse := func(t testing.TB) *cudatest.Simulator {
		dev := cudatest.Simulated(t)
		table, c := bridge.CoreDevice(dev).Calls()
		assert.Error(t, table.MemFree(c, 64))
		return cudatest.SimulatorOf(dev)
	}
	assert.Contains(t, judge(t, func(t testing.TB) { misuse(t) }).failure, "cuMemFree: address 0x40 is in no allocation")
	assert.Len(t, misuse(t).Violations(), 1)
}

func TestADeviceLeftOpenFailsTheTest(t *testing.T) {
	var second *driver.Device
	v := judge(t, func(t testing.TB) {
		second, _ = cudatest.SimulatorOf(cudatest.Simulated(t, cudatest.Devices(2))).Open(1)
	})
	assert.Contains(t, v.failure, "Contexts:1")
	assert.NoError(t, second.Close())
}

func TestOptions(t *testing.T) {
	dev := cudatest.Simulated(t, cudatest.Devices(3), cudatest.Visible(2, 0), cudatest.Memory(1<<20), cudatest.PinnedMemory(1<<10),
		cudatest.DriverVersion(12, 2), cudatest.ComputeCapability(8, 6), cudatest.NoPeerAccess(), cudatest.Seed(1), nil,
		cudatest.Attribute(cu.DeviceAttributeMultiprocessorCount, 3))
	second, err := cudatest.SimulatorOf(dev).Open(1)
	require.NoError(t, err)
	defer second.Close()
	_, err = cudatest.SimulatorOf(dev).Open(2)
	assert.ErrorIs(t, err, cu.ErrorInvalidDevice)
	assert.Error(t, dev.EnablePeerAccess(second))

	info, err := second.Info()
	require.NoError(t, err)
	plain, err := cudatest.Simulated(t).Info()
	require.NoError(t, err)
	assert.Equal(t, plain.UUID, info.UUID)
	for attr, want := range map[cu.DeviceAttribute]int{
		cu.DeviceAttributeMultiprocessorCount: 3, cu.DeviceAttributeComputeCapabilityMinor: 6, cu.DeviceAttributeClusterLaunch: 0,
	} {
		got, err := info.Attribute(attr)
		assert.NoError(t, err)
		assert.Equal(t, want, got, "%v", attr)
	}
	_, total, err := dev.MemoryInfo()
	assert.NoError(t, err)
	assert.EqualValues(t, 1<<20, total)
	table, c := bridge.CoreDevice(dev).Calls()
	assert.Equal(t, 12020, table.DriverVersion())
	_, err = table.MemHostAlloc(c, 1<<10+1, 0)
	assert.ErrorIs(t, err, cu.ErrorOutOfMemory)
}

func TestBadOptions(t *testing.T) {
	for i, option := range []cudatest.Option{
		cudatest.Devices(0), cudatest.Devices(1000), cudatest.Visible(1), cudatest.Memory(0), cudatest.PinnedMemory(-1),
		cudatest.DriverVersion(11, 8), cudatest.ComputeCapability(0, 0), cudatest.ComputeCapability(9, 10),
		cudatest.KernelTimeout(0), cudatest.KernelOutput(nil), cudatest.Kernel("k", nil), cudatest.Kernel("k", func([]byte) {}),
	} {
		_, err := cudatest.New(option)
		assert.ErrorIs(t, err, driver.ErrInvalid, "option %d", i)
		assert.True(t, judge(t, func(t testing.TB) { cudatest.Device(t, option) }).Failed(), "option %d", i)
	}
	t.Setenv("PURECUDA_SIM_SEED", "many")
	assert.Contains(t, judge(t, func(t testing.TB) { cudatest.Simulated(t) }).failure, "PURECUDA_SIM_SEED")
}

func TestANilOrZeroSimulator(t *testing.T) {
	for _, s := range []*cudatest.Simulator{cudatest.SimulatorOf(nil), {}} {
		_, err := s.Open(0)
		assert.ErrorIs(t, err, driver.ErrInvalid)
		_, err = s.Fail(cudatest.AnyCall, 1, cu.ErrorUnknown)
		assert.ErrorIs(t, err, driver.ErrInvalid)
		assert.ErrorIs(t, s.Fault(0, cu.ErrorUnknown), driver.ErrInvalid)
		assert.Len(t, s.Violations(), 1)
		assert.Equal(t, -1, s.Calls(cudatest.AnyCall))
	}
}

func TestFailuresAndFaults(t *testing.T) {
	dev := cudatest.Simulated(t)
	sim, x := cudatest.SimulatorOf(dev), []float32{1}
	_, err := sim.Fail("cuTypo", 1, cu.ErrorUnknown)
	assert.ErrorIs(t, err, driver.ErrInvalid)
	assert.ErrorIs(t, sim.Fault(1, cu.ErrorLaunchFailed), driver.ErrInvalid)

	stop, err := sim.Fail("cuLaunchKernel", 2, cu.ErrorLaunchOutOfResources)
	require.NoError(t, err)
	assert.NoError(t, double(t.Context(), dev, x))
	assert.ErrorIs(t, double(t.Context(), dev, x), cu.ErrorLaunchOutOfResources)
	assert.Equal(t, "cuLaunchKernel", stop())
	assert.Equal(t, 2, sim.Calls("cuLaunchKernel"))

	require.NoError(t, sim.Fault(0, cu.ErrorLaunchFailed))
	assert.ErrorIs(t, dev.Health(), cu.ErrorLaunchFailed)
}

func TestAKernelSeesItsLaunch(t *testing.T) {
	const ptx = ".version 8.0\n.target sm_90\n.global .u16 pair[2] = {4, 5};\n.entry k() { ret; }"
	config := driver.LaunchConfig{
		Grid: driver.Dim{X: 4, Y: 3, Z: 1}, Block: driver.Dim{X: 5, Y: 1, Z: 2}, Cluster: driver.Dim{X: 2, Y: 1, Z: 1}, SharedMemory: 64,
	}
	var seen cudatest.Grid
	var pair []uint16
	dev := cudatest.Simulated(t, cudatest.Kernel("k", func(g cudatest.Grid) {
		seen, pair = g, slices.Clone(cudatest.Slice[uint16](g, g.Global("pair")))
	}))
	s, err := dev.NewStream()
	require.NoError(t, err)
	mod, err := dev.LoadModule([]byte(ptx))
	require.NoError(t, err)
	k, err := mod.Kernel("k")
	require.NoError(t, err)
	require.NoError(t, s.Launch(k, config))
	require.NoError(t, s.Wait(t.Context()))

	got := driver.LaunchConfig{Grid: seen.Blocks, Block: seen.Threads, Cluster: seen.Cluster, SharedMemory: seen.SharedMemory}
	assert.Equal(t, config, got)
	assert.EqualValues(t, 120, seen.Size())
	assert.Equal(t, []uint16{4, 5}, pair)
	assert.Zero(t, seen.Global("missing"))
	assert.Nil(t, cudatest.Slice[uint16](seen, seen.Global("pair")), "the kernel has returned")
	assert.Nil(t, cudatest.Slice[uint16](cudatest.Grid{}, cudatest.Grid{}.Global("pair")))
}

func TestAParallelTestDoesNotKeepItsDevice(t *testing.T) {
	var dev weak.Pointer[driver.Device]
	t.Run("parallel", func(t *testing.T) {
		t.Parallel()
		dev = weak.Make(cudatest.Simulated(t))
	})
	t.Cleanup(func() {
		assert.Eventually(t, func() bool { runtime.GC(); return dev.Value() == nil }, 10*time.Second, time.Millisecond)
	})
}

func TestABufferOfAnAbandonedCallIsNoLeak(t *testing.T) {
	s := testutil.Must(cudatest.Simulated(t).NewStream())(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := isolate.CallContext(ctx, func() (alloc.Buffer[byte], error) {
		buf, err := alloc.Make[byte](s, 1)
		cancel()
		time.Sleep(50 * time.Millisecond) // the test ends meanwhile
		return buf, err
	}, func(late alloc.Buffer[byte]) { _ = late.Close() })
	assert.ErrorIs(t, err, context.Canceled)
}
