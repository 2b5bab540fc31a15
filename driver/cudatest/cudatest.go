package cudatest

import (
	"errors"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/internal/bridge"
	"github.com/purecuda/purecuda/internal/isolate"
	"github.com/purecuda/purecuda/internal/libcuda"
	"github.com/purecuda/purecuda/internal/sim"
)

const (
	requireGPU = "PURECUDA_REQUIRE_GPU"
	seedEnv    = "PURECUDA_SIM_SEED"
)

// GPU opens GPU 0 for the length of the test, or skips the test with the reason.
// With PURECUDA_REQUIRE_GPU=1 it fails instead of skipping.
//
// Each call gives an independent device, so parallel tests answer only for their
// own buffers.
func GPU(t testing.TB) *driver.Device {
	t.Helper()
	dev, unavailable := openGPU(t)
	if unavailable != nil {
		t.Skipf("no GPU: %v", unavailable)
	}
	return dev
}

// Device is [GPU] if there is one, and otherwise [Simulated] with the options.
// With PURECUDA_REQUIRE_GPU=1 it fails instead of simulating.
func Device(t testing.TB, options ...Option) *driver.Device {
	t.Helper()
	if _, err := New(options...); err != nil { // so that a machine with a GPU notices too
		t.Fatal(err)
	}
	dev, unavailable := openGPU(t)
	if unavailable != nil {
		t.Log("no GPU: the device is simulated")
		return Simulated(t, options...)
	}
	return dev
}

// Simulated opens device 0 of a new simulator for the length of the test, even
// where there is a GPU. [SimulatorOf] gives the simulator.
//
// The test fails if the simulator has violations left at its end, or another of
// its devices is still open. PURECUDA_SIM_SEED sets the default for [Seed].
func Simulated(t testing.TB, options ...Option) *driver.Device {
	t.Helper()
	if text := os.Getenv(seedEnv); text != "" {
		seed, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			t.Fatalf("%s: %v", seedEnv, err)
		}
		options = append([]Option{Seed(seed)}, options...)
	}
	s, err := New(options...)
	if err != nil {
		t.Fatal(err)
	}
	dev, err := s.Open(0)
	if err != nil {
		t.Fatal(err)
	}
	finish := s.stopKernelsAtEnd(t)
	t.Cleanup(func() {
		t.Helper()
		// Package testing holds on to this function until a parallel test's parent ends.
		// It must not keep the device's megabytes for that long.
		defer func() { s, dev, finish = nil, nil, nil }()
		defer finish()
		// A call that was made to fail may have been the one to release something.
		sabotaged := s.sim.StopFailures()
		closeDevice(t, dev)
		if live := s.sim.Live(); live != (sim.Objects{}) && !sabotaged {
			t.Errorf("the simulated driver still holds %v", live)
		}
		for _, v := range s.Violations() {
			t.Errorf("the simulator saw misuse: %v", v)
		}
	})
	return dev
}

// openGPU returns an error only if there is no GPU and none is required.
func openGPU(t testing.TB) (dev *driver.Device, unavailable error) {
	t.Helper()
	dev, err := driver.Open(0)
	switch {
	case err == nil:
		keepContext()
		t.Cleanup(func() {
			t.Helper()
			closeDevice(t, dev)
		})
	case !errors.Is(err, driver.ErrUnavailable):
		t.Fatalf("there is a GPU, but it does not open: %v", err)
	case os.Getenv(requireGPU) != "" && os.Getenv(requireGPU) != "0":
		t.Fatalf("%s is set, but: %v", requireGPU, err)
	}
	return dev, err
}

// keepContext holds the GPU's context until the process ends, because making one
// for each test would take a good part of a second. Failing costs only that time.
var keepContext = sync.OnceFunc(func() {
	if table, err := libcuda.Open(); err == nil {
		if gpu, err := table.DeviceGet(0); err == nil {
			_, _ = table.DevicePrimaryCtxRetain(gpu)
		}
	}
})

// leaks describes the buffers that a test has left open. A call whose context has ended
// may still have some, which it closes in the background, so that is given a while.
func leaks(dev *driver.Device) error {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		busy := isolate.Abandoned() && time.Since(start) < time.Second
		if err := bridge.CoreDevice(dev).Leaks(); err == nil || !busy {
			return err
		}
	}
}

func closeDevice(t testing.TB, dev *driver.Device) {
	t.Helper()
	// A test that has failed or been skipped may have ended before its Close calls.
	if err := leaks(dev); err != nil && !t.Failed() && !t.Skipped() {
		t.Errorf("the test leaks device memory: %v", err)
	}
	if err := dev.Close(); err != nil {
		t.Error(err)
	}
}
