package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cudatest"
)

func gpuReport(t *testing.T, args ...string) report {
	t.Helper()
	cudatest.GPU(t)
	r := decode[report](t, run(append(args, "-json")...))
	require.True(t, r.Usable, render(r, false))
	require.False(t, r.Simulated)
	return r
}

func TestGPUCheckPasses(t *testing.T) {
	cudatest.GPU(t)
	c := decode[checkResult](t, run("check", "-json"))
	t.Log("\n" + render(c, false))
	assert.True(t, c.Passed)
	assert.Subset(t, with(pass, c.Checks), []string{"device memory", "copies", "kernel", "tiles"})
}

func TestGPUReportAgreesWithNvidiaSMI(t *testing.T) {
	r := gpuReport(t, "-memory", "-device", "0")
	d := r.Devices[0]
	if _, err := exec.LookPath("nvidia-smi"); err != nil {
		t.Skip(err)
	}
	out, err := exec.Command("nvidia-smi", "--id="+d.PCIAddress, "--format=csv,noheader,nounits",
		"--query-gpu=name,uuid,compute_cap,clocks.max.memory,driver_version,memory.total,memory.reserved").CombinedOutput()
	require.NoError(t, err, "%s", out)
	t.Logf("%s", out)
	theirs := strings.Split(strings.TrimSpace(string(out)), ", ")
	require.Len(t, theirs, 7)
	ours := []string{d.Name, d.UUID, d.Capability, fmt.Sprint(d.Attributes["memory_clock_khz"] / 1000)}
	assert.Equal(t, theirs[:4], ours)
	if r.Machine.OS == "linux" && !r.Machine.WSL {
		assert.Equal(t, theirs[4], r.Machine.KernelModule)
	}

	var total, reserved int64
	_, err = fmt.Sscan(theirs[5]+" "+theirs[6], &total, &reserved)
	require.NoError(t, err)
	assert.InDelta(t, total-reserved, d.Memory>>20, 2, "CUDA does not count what the driver reserves")
	assert.Positive(t, *d.FreeMemory)
	assert.Less(t, *d.FreeMemory, d.Memory)
}

func TestGPUReportAgreesWithCUDAPython(t *testing.T) {
	r := gpuReport(t)
	if err := exec.Command("python3", "-c", "import cuda.bindings.driver").Run(); err != nil {
		t.Skip("no cuda-python: ", err)
	}
	cmd := exec.Command("python3", "testdata/report.py")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	require.NoError(t, err)
	var theirs report
	require.NoError(t, json.Unmarshal(out, &theirs))

	assert.Equal(t, theirs.Libraries[0].Version, r.Libraries[0].Version)
	require.Len(t, r.Devices, len(theirs.Devices))
	for i, d := range r.Devices {
		d.Cores = 0 // the driver does not report it
		assert.Equal(t, theirs.Devices[i], d)
	}
}

func TestGPUDriverWorksConfined(t *testing.T) {
	cudatest.GPU(t)
	r, confined := tool{}.probe(job{Kind: probeJob, Timeout: time.Minute, Root: "/", Device: "0", Memory: true, Confined: true})
	if !confined {
		t.Skip("this system cannot confine a process")
	}
	assert.True(t, r.Usable, render(r, false))
}

func TestGPUHiddenByTheVariable(t *testing.T) {
	cudatest.GPU(t)
	for _, value := range []string{"", "99"} {
		t.Setenv("CUDA_VISIBLE_DEVICES", value)
		assert.Equal(t, "devices_hidden", ids(decode[report](t, run("-json")).Problems), "%q", value)
	}
}
