package main

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
)

func with(s status, outcomes []outcome) (names []string) {
	for _, o := range outcomes {
		if o.Status == s {
			names = append(names, o.Name)
		}
	}
	return names
}

func TestSimulatedCheck(t *testing.T) {
	c := decode[checkResult](t, run("-simulate", "check", "-json", "-device", "1"))
	require.True(t, c.Passed, render(c, false))
	assert.True(t, c.Simulated)
	assert.Equal(t, 1, c.Device.Ordinal)
	assert.Len(t, c.Checks, 1+len(checks()))
	if runtime.GOOS == "linux" {
		assert.Equal(t, []string{"libcudart", "NVRTC", "NVML"}, with(skip, c.Checks))
	}
}

// checkOn runs the named checks on a simulator.
func checkOn(t *testing.T, names []string, options ...cudatest.Option) (outcomes []outcome, err error) {
	t.Helper()
	r := &session{job: job{Simulate: true, Timeout: time.Minute}, dev: cudatest.Simulated(t, options...)}
	r.info, err = r.dev.Info()
	require.NoError(t, err)
	r.s, err = r.dev.NewStream()
	require.NoError(t, err)
	var some []check
	for _, name := range names {
		for _, c := range checks() {
			if c.name == name {
				some = append(some, c)
			}
		}
	}
	require.Len(t, some, len(names))
	err = r.runAll(some, &outcomes, func(string) {})
	return outcomes, err
}

func TestAWrongResultFailsItsCheck(t *testing.T) {
	names := []string{"device memory", "pinned memory", "managed memory", "registered memory", "pool memory", "kernel", "graph"}
	outcomes, err := checkOn(t, append(names, "pipeline"),
		cudatest.Kernel("add", func(_ cudatest.Grid, x []uint32, a, n uint32) { add(x[:n-1], a) }))
	require.NoError(t, err)
	assert.Equal(t, names, with(fail, outcomes))
	assert.Equal(t, []string{"pipeline"}, with(pass, outcomes))
	assert.Contains(t, outcomes[0].Detail, "word 70000 of 70001")
}

func TestWhatTheGPULacksIsSkipped(t *testing.T) {
	names := []string{"pool memory", "tiles by cp.async", "tiles by bulk copy"}
	outcomes, err := checkOn(t, names, cudatest.ComputeCapability(7, 5), cudatest.Attribute(cu.DeviceAttributeMemoryPoolsSupported, 0))
	require.NoError(t, err)
	assert.Equal(t, names, with(skip, outcomes))
}

func TestAFaultEndsTheChecks(t *testing.T) {
	r, err := job{Simulate: true}.session()
	require.NoError(t, err)
	defer r.dev.Close()
	all := checks()
	all[1].run = func(r *session, ctx context.Context) error {
		require.NoError(t, cudatest.SimulatorOf(r.dev).Fault(0, cu.ErrorIllegalAddress))
		return r.checkKernel(ctx)
	}
	outcomes := []outcome{{openCheckName, pass, ""}}
	err = r.runAll(all, &outcomes, func(string) {})

	c := checkResult{Checks: outcomes}
	c.complete(err)
	assert.False(t, c.Passed)
	assert.Equal(t, []string{all[1].name}, with(fail, c.Checks))
	assert.Contains(t, c.Checks[2].Detail, "CUDA_ERROR_ILLEGAL_ADDRESS")
	assert.Len(t, with(skip, c.Checks), len(all)-2)
}
