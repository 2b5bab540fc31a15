package diagnose

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/loader"
)

const (
	hostDriver   = "/usr/lib64/libcuda.so.580.95.05"
	compatDriver = "/usr/local/cuda/compat/libcuda.so.575.57.08"
	gpuDir       = "sys/bus/pci/devices/0000:3b:00.0/"
	forbidden    = "forbidden" // as a node's content
)

// A world is a machine's files, and its variables with a $ in front.
type world map[string]string

var (
	onBus   = world{gpuDir + "vendor": "0x10de\n", gpuDir + "class": "0x030200\n"}
	module  = world{"proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.95.05  Release Build\nGCC version: 12.2.0\n"}
	uvm     = world{"proc/modules": "video 65536 0 - Live\nnvidia_uvm 2166784 0 - Live\n", "dev/nvidia-uvm": ""}
	nodes   = world{"dev/nvidiactl": "", "dev/nvidia0": ""}
	healthy = join(onBus, module, uvm, nodes, world{gpuDir + "uevent": "DRIVER=nvidia\nPCI_CLASS=30200\n"})
	docker  = world{".dockerenv": ""}
	nvml    = world{"usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1": ""}
	wsl     = world{"proc/sys/kernel/osrelease": "6.6.87.2-microsoft-standard-WSL2\n"}
)

func join(worlds ...world) world {
	all := world{}
	for _, w := range worlds {
		maps.Copy(all, w)
	}
	return all
}

func (w world) with(name, content string) world { return join(w, world{name: content}) }

func (w world) without(name string) world {
	w = join(w)
	delete(w, name)
	return w
}

func (w world) machine() Machine {
	files := fstest.MapFS{}
	for name, content := range w {
		files[name] = &fstest.MapFile{Data: []byte(content)}
	}
	s := System{
		OS: "linux", Files: files,
		Denied:    func(path string) bool { return w[path[1:]] == forbidden },
		LookupEnv: func(name string) (string, bool) { value, ok := w["$"+name]; return value, ok },
	}
	m := s.Inspect()
	s.InspectFabric(&m)
	return m
}

func loaded(path string, version int, skipped ...loader.Attempt) Library {
	return Describe(catalog.Driver, &loader.Info{Path: path, Via: "ld.so.cache", Version: version, Skipped: skipped}, nil)
}

func failed(reason, answer error) Library {
	return Describe(catalog.Driver, nil, &loader.LoadError{Reason: reason, Attempts: []loader.Attempt{
		{Path: "/usr/lib/wsl/lib", Via: "WSL", Err: loader.ErrNotFound},
		{Path: "/opt/libcuda.so.1", Via: "LD_LIBRARY_PATH", Err: answer},
	}})
}

func noLibrary(w world) Evidence {
	return Evidence{Machine: w.machine(), Driver: failed(loader.ErrNotFound, loader.ErrNotFound)}
}

func answers(code cu.Result, w world) Evidence { return from(hostDriver, code, w) }

func from(path string, code cu.Result, w world) Evidence {
	return Evidence{Machine: w.machine(), Driver: loaded(path, 13000), Failure: code.Error(), Code: code}
}

func dpkg(version string) string {
	return "Package: nvidia-fabricmanager-535\nStatus: deinstall ok config-files\nVersion: 535.1.1-1\n\n" +
		"Package: nvidia-fabricmanager-580\nStatus: install ok installed\nPriority: optional\nVersion: " + version + "-1\n"
}

func expect(t *testing.T, problems []Problem, ids string, texts ...string) {
	t.Helper()
	var got []string
	for _, p := range problems {
		got = append(got, p.ID)
		assert.NotEmpty(t, p.Summary)
		assert.NotEmpty(t, p.Remedy)
		assert.NotContains(t, p.Remedy, "cudainfo")
	}
	assert.Equal(t, ids, strings.Join(got, " "))
	for _, text := range texts {
		assert.Contains(t, fmt.Sprint(problems), text)
	}
}

func TestEachFaultHasItsOwnDiagnosis(t *testing.T) {
	const visible = "$CUDA_VISIBLE_DEVICES"
	withRuntime := noLibrary(nil)
	withRuntime.Optional = []Library{as(catalog.Runtime, loaded("/cuda/libcudart.so.13", 13020))}
	confined := answers(999, join(onBus, module, nodes))
	confined.Confined = true
	windows := answers(100, nil)
	windows.Machine = System{OS: "windows", LookupEnv: func(string) (string, bool) { return "", false }}.Inspect()

	for name, c := range map[string]struct {
		e     Evidence
		ids   string
		texts []string
	}{
		"all is well": {Evidence{Machine: healthy.machine(), Driver: loaded(hostDriver, 13000)}, "", nil},

		"nothing at all":       {noLibrary(nil), "no_driver", []string{"no sign of", "not in /usr/lib/wsl/lib, /opt/libcuda.so.1"}},
		"GPU, no driver":       {noLibrary(onBus), "no_driver", []string{"There is an NVIDIA GPU", "0000:3b:00.0"}},
		"NVIDIA audio only":    {noLibrary(onBus.with(gpuDir+"class", "0x040300")), "no_driver", []string{"no sign of"}},
		"35 without a driver":  {withRuntime, "no_driver", []string{"libcudart 13.2", "error 35", "no driver loads"}},
		"WSL, no driver":       {noLibrary(wsl), "no_driver", []string{"in Windows"}},
		"module, no library":   {noLibrary(join(healthy, nvml)), "library_missing", []string{"libcuda1"}},
		"container, NVML only": {noLibrary(join(healthy, docker, nvml)), "no_compute_capability", []string{"NVIDIA_DRIVER_CAPABILITIES=compute", "libnvidia-ml"}},
		"container, no GPU":    {noLibrary(join(onBus, module, world{"$KUBERNETES_SERVICE_HOST": "x"})), "container_without_gpu", []string{"--gpus"}},
		"container, nodes":     {noLibrary(join(healthy, docker)), "library_missing", []string{"device nodes"}},

		"stub": {Evidence{Machine: onBus.machine(), Driver: failed(loader.ErrStub, loader.ErrStub)}, "stub_library", []string{"/opt/libcuda.so.1", "Install the NVIDIA driver"}},
		"stub by override": {
			Evidence{Machine: world{"$PURECUDA_LIBCUDA": "/opt/libcuda.so.1"}.machine(), Driver: failed(loader.ErrOverride, loader.ErrStub)},
			"stub_library", []string{"Unset PURECUDA_LIBCUDA"},
		},
		"stub at cuInit": {answers(34, healthy), "stub_library", nil},
		"bad override":   {Evidence{Driver: failed(loader.ErrOverride, loader.ErrRelative)}, "bad_override", []string{"absolute path"}},
		"broken file":    {Evidence{Driver: failed(loader.ErrUnusable, errors.New("cut short"))}, "library_unusable", []string{"cut short"}},
		"no glibc":       {Evidence{Driver: failed(loader.ErrNoGlibc, loader.ErrNotFound)}, "no_glibc", []string{"image with glibc"}},
		"nocuda":         {Evidence{Driver: failed(loader.ErrUnsupported, loader.ErrNotFound)}, "unsupported_build", []string{"nocuda"}},
		"old driver":     {Evidence{Driver: loaded(hostDriver, 11040), Failure: "old"}, "driver_too_old", []string{"CUDA 11.4", "12.0"}},

		"803, compat":  {from(compatDriver, 803, healthy), "compat_shadows_driver", []string{compatDriver, "release 575.57.08", "kernel module: 580.95.05"}},
		"803, updated": {from("/usr/lib/libcuda.so.590.1.2", 803, healthy), "version_mismatch", []string{"590.1.2", "580.95.05", "Reboot"}},
		"804":          {from(compatDriver, 804, healthy), "compat_not_allowed", []string{compatDriver, "580.95.05"}},

		"802, absent":        {answers(802, healthy), "fabric_manager_absent", []string{"nvidia-fabricmanager 580.95.05"}},
		"802, stopped":       {answers(802, healthy.with("var/lib/dpkg/status", dpkg("580.95.05"))), "fabric_manager_absent", nil},
		"802, other version": {answers(802, healthy.with("var/lib/dpkg/status", dpkg("580.65.06"))), "fabric_manager_version", []string{"580.65.06", "580.95.05"}},
		"802, running":       {answers(802, healthy.with("proc/812/comm", "nv-fabricmanage\n")), "fabric_not_ready", nil},
		"802, container":     {answers(802, join(healthy, docker)), "fabric_manager_absent", []string{"On the host"}},

		"no GPU":                {answers(100, nil), "no_gpu", []string{"no sign of", "CUDA_ERROR_NO_DEVICE"}},
		"a control node alone":  {answers(100, docker.with("dev/nvidiactl", "")), "no_gpu", []string{"no sign of"}},
		"not yet set up":        {confined, "uvm_missing", []string{"may repair this by itself"}},
		"no GPU on Windows":     {windows, "no_gpu", []string{"reinstall"}},
		"no GPU for no reason":  {answers(100, healthy), "no_gpu", []string{"MIG", "Xid"}},
		"container given none":  {answers(100, join(onBus, module, docker)), "container_without_gpu", nil},
		"nouveau":               {answers(100, onBus.with(gpuDir+"uevent", "DRIVER=nouveau\n")), "gpu_taken", []string{"nouveau"}},
		"no module":             {answers(100, onBus), "module_not_loaded", []string{"modprobe nvidia"}},
		"no nodes":              {answers(100, join(onBus, module)), "device_nodes_missing", nil},
		"no GPU node":           {answers(100, healthy.without("dev/nvidia0")), "device_nodes_missing", nil},
		"no uvm node":           {answers(999, join(healthy.without("dev/nvidia-uvm"), docker)), "device_nodes_missing", []string{"/dev/nvidia-uvm", "on the host"}},
		"no uvm module":         {answers(999, join(onBus, module, nodes)), "uvm_missing", nil},
		"uvm after suspend":     {answers(999, healthy.with("sys/power/suspend_stats/success", "10\n")), "uvm_stale", []string{"suspended", "rmmod"}},
		"uvm, never suspended":  {answers(999, healthy.with("sys/power/suspend_stats/success", "0\n")), "uvm_stale", []string{"probably"}},
		"control node denied":   {answers(100, healthy.with("dev/nvidiactl", forbidden)), "device_nodes_forbidden", []string{"/dev/nvidiactl"}},
		"every GPU denied":      {answers(100, healthy.with("dev/nvidia0", forbidden)), "device_nodes_forbidden", []string{"/dev/nvidia0"}},
		"another job's GPU":     {answers(100, healthy.with("dev/nvidia1", forbidden).with(visible, "1")), "devices_hidden", nil},
		"hidden by empty":       {answers(100, healthy.with(visible, "")), "devices_hidden", []string{`=""`}},
		"hidden by ordinal":     {answers(100, healthy.with(visible, "3")), "devices_hidden", []string{`"3"`}},
		"listed twice":          {answers(101, healthy.with(visible, "0,0")), "devices_hidden", nil},
		"hidden and broken":     {answers(100, onBus.with(visible, "-1")), "module_not_loaded devices_hidden", nil},
		"selected but broken":   {answers(100, onBus.with(visible, "0")), "module_not_loaded", nil},
		"mismatch as 999":       {from("/usr/lib/libcuda.so.590.1.2", 999, healthy), "version_mismatch", nil},
		"WSL, no dxg":           {answers(100, wsl), "wsl_without_gpu", nil},
		"WSL, Linux driver":     {answers(100, wsl.with("dev/dxg", "")), "wsl_linux_driver", []string{hostDriver}},
		"WSL, its own driver":   {from("/usr/lib/wsl/lib/libcuda.so.1", 999, wsl.with("dev/dxg", "")), "driver_failed", nil},
		"Jetson has no PCI GPU": {answers(999, world{"etc/nv_tegra_release": ""}), "driver_failed", nil},
		"a code with advice":    {answers(805, healthy), "driver_failed", []string{"nvidia-cuda-mps-control"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, c.e.Problems(), c.ids, c.texts...) })
	}
}

func TestWarnings(t *testing.T) {
	driver := loaded(hostDriver, 12040)
	expect(t, Evidence{Driver: driver, Optional: []Library{as(catalog.Runtime, loaded("/rt", 12090)), as(catalog.NVRTC, failed(loader.ErrNotFound, loader.ErrNotFound))}}.Warnings(), "")
	expect(t, Evidence{Optional: []Library{as(catalog.Runtime, loaded("/rt", 13000)), as(catalog.NVRTC, loaded("/c", 13000))}}.Warnings(), "")
	expect(t, Evidence{Driver: driver, Optional: []Library{as(catalog.Runtime, loaded("/rt", 13020))}}.Warnings(), "runtime_too_new", "CUDA 12.4", "libcudart 13.2", "35")
	expect(t, Evidence{Driver: driver, Optional: []Library{as(catalog.NVRTC, loaded("/c", 12090))}}.Warnings(), "compiler_too_new", "12.9", "12.4", "222")
	expect(t, Evidence{Driver: driver, Optional: []Library{as(catalog.NVRTC, loaded("/c", 13000))}}.Warnings(), "compiler_too_new", "use NVRTC 12")
	cublas := func(release string) []Library {
		return []Library{Describe(catalog.CUBLAS, &loader.Info{Path: "/blas", Release: release}, nil)}
	}
	expect(t, Evidence{Driver: driver, Optional: cublas("12.9.1")}.Warnings(), "")
	expect(t, Evidence{Driver: driver, Optional: cublas("13.1.0")}.Warnings(), "cublas_too_new", "cuBLAS 13.1.0", "use cuBLAS 12")
	expect(t, Evidence{Optional: []Library{as(catalog.NVRTC, failed(loader.ErrOverride, os.ErrNotExist))}}.Warnings(), "optional_library_unusable", "/opt/")
	expect(t, Evidence{Machine: world{"$CUDA_DISABLE_PTX_JIT": "1"}.machine()}.Warnings(), "jit_disabled")
	stubbed := loaded(hostDriver, 13000, loader.Attempt{Path: "/stubs/libcuda.so.1", Err: loader.ErrStub})
	expect(t, Evidence{Driver: stubbed}.Warnings(), "library_skipped", "/stubs/libcuda.so.1", "stub")
}

func TestKernelModuleVersion(t *testing.T) {
	for want, w := range map[string]world{
		"580.95.05":  module,
		"535.104.05": {"proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19 01:15:15 UTC 2023"},
		"550.78":     {"sys/module/nvidia/version": "550.78\n"},
		"":           {"proc/driver/nvidia/version": "\x00garbage"},
	} {
		m := w.machine()
		assert.Equal(t, want, m.KernelModule)
		assert.Equal(t, want == "580.95.05", m.OpenModule)
	}
}

func TestOnlyCUDAsVariablesAreReported(t *testing.T) {
	m := world{"$CUDA_VISIBLE_DEVICES": "", "$KUBERNETES_SERVICE_HOST": "x", "$HOME": "/h"}.machine()
	assert.Equal(t, map[string]string{"CUDA_VISIBLE_DEVICES": ""}, m.Environment)
	data, err := json.Marshal(m)
	require.NoError(t, err)
	assert.NotContains(t, string(data), "null")
}

func TestTheManualListsEveryDiagnosis(t *testing.T) {
	manual, err := os.ReadFile("../../docs/troubleshooting.md")
	require.NoError(t, err)
	var ids []string
	for _, file := range []string{"load_problems.go", "init_problems.go", "warnings.go", "../../cmd/cudainfo/report.go"} {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, m := range regexp.MustCompile(`(?:problem\(|ID: +)"(\w+)"`).FindAllSubmatch(source, -1) {
			ids = append(ids, string(m[1]))
		}
	}
	require.Greater(t, len(ids), 30)
	assert.Empty(t, slices.DeleteFunc(ids, func(id string) bool { return strings.Contains(string(manual), "| `"+id+"` |") }))
}

// as gives a result the name of one of the optional libraries.
func as(entry *catalog.Library, l Library) Library {
	l.Name = entry.Title
	return l
}
