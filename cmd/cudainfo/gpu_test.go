package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/diagnose"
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
		d.Cores, d.State = 0, nil // the driver does not report these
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

func TestGPUStateAgreesWithNvidiaSMI(t *testing.T) {
	if _, err := exec.LookPath("nvidia-smi"); err != nil {
		t.Skip(err)
	}
	// Hold an unusual amount of memory, by which to know this process: its number may be another in a container.
	dev := cudatest.GPU(t)
	const held = 1500 << 20
	buf, err := alloc.New[byte](dev, alloc.DeviceMemory, held)
	require.NoError(t, err)
	defer buf.Close()

	d := gpuReport(t, "-device", "0").Devices[0]
	s := d.State
	require.NotNil(t, s)
	ask := func(kind, fields string) string {
		out, err := exec.Command("nvidia-smi", "--id="+d.PCIAddress, "--format=csv,noheader,nounits", "--query-"+kind+"="+fields).CombinedOutput()
		require.NoError(t, err, "%s", out)
		t.Logf("%s: %s", fields, out)
		return strings.TrimSpace(string(out))
	}
	// agree compares what does not change from one moment to the next.
	agree := func(fields string, known bool, ours func() []any) {
		if theirs := ask("gpu", fields); known {
			assert.Equal(t, strings.ReplaceAll(theirs, ",", "")+"\n", fmt.Sprintln(ours()...), fields)
		} else {
			assert.Contains(t, theirs, "N/A", fields)
		}
	}
	agree("pcie.link.gen.max,pcie.link.gen.gpumax,pcie.link.width.current,pcie.link.width.max", s.Link != nil, func() []any {
		return []any{s.Link.MaxGeneration, s.Link.GPUGeneration, s.Link.Width, s.Link.MaxWidth}
	})
	agree("ecc.errors.corrected.volatile.total,ecc.errors.uncorrected.volatile.total", s.ECC != nil, func() []any {
		return []any{s.ECC.Corrected, s.ECC.Uncorrected}
	})
	agree("mig.mode.current", s.MIG != nil, func() []any { return []any{map[bool]string{true: "Enabled", false: "Disabled"}[*s.MIG]} })
	agree("enforced.power.limit", s.MilliwattLimit != nil, func() []any { return []any{fmt.Sprintf("%.2f", float64(*s.MilliwattLimit)/1000)} })
	agree("clocks_throttle_reasons.hw_slowdown", s.Throttles != nil, func() []any {
		return []any{when(!slices.Contains(*s.Throttles, diagnose.HardwareSlowdown), "Not ") + "Active"}
	})
	assert.InDelta(t, d.Memory, s.Memory.Used+s.Memory.Free, 2<<20)

	theirs := strings.Split(ask("compute-apps", "pid,used_memory"), "\n")
	if !slices.ContainsFunc(theirs, func(line string) bool { return line != "" && !strings.Contains(line, "N/A") }) {
		t.Skip("nvidia-smi does not see how much memory each process has")
	}
	assert.True(t, slices.ContainsFunc(*s.Processes, func(p diagnose.Process) bool {
		return p.Memory > held && slices.Contains(theirs, fmt.Sprintf("%d, %d", p.PID, p.Memory>>20))
	}), "%v", *s.Processes)
}

// TestGPULibrariesAgreeWithPython has Python ask each file that the report names for its version.
func TestGPULibrariesAgreeWithPython(t *testing.T) {
	r := gpuReport(t)
	t.Log("\n" + render(r, false))
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip(err)
	}
	compared := 0
	for _, l := range r.Libraries {
		if l.OwnVersion == "" {
			continue
		}
		out, err := exec.Command("python3", "testdata/version.py", l.Name, l.Path).CombinedOutput()
		require.NoError(t, err, "%s", out)
		assert.Equal(t, strings.TrimSpace(string(out)), l.OwnVersion, l.Name)
		compared++
	}
	if compared == 0 {
		t.Skip("none of the libraries is installed")
	}
}
