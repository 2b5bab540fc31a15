package loader

import "runtime"

// A place is one step of a search order: some base directories, and folders below each.
type place struct {
	via string

	// The bases come from one of these.
	dirs    []string // fixed directories
	env     string   // a variable that holds a directory, or a list of them
	program string   // the directories on PATH that hold this program
	ldCache bool     // the system loader's cache
	system  bool     // System32

	// below holds patterns relative to each base. Without any, the base itself is searched.
	below []string
	// onPath says that the system's loader searches here too.
	onPath bool
}

// The search orders. What the user set comes before what the machine has.
var driverPlaces, toolkitPlaces = func() (driver, toolkit []place) {
	if runtime.GOOS == "windows" {
		return windowsPlaces()
	}
	return linuxPlaces()
}()

func linuxPlaces() (driver, toolkit []place) {
	multiarch := "/usr/lib/x86_64-linux-gnu"
	targets := []string{"targets/x86_64-linux/lib"}
	if runtime.GOARCH == "arm64" {
		multiarch = "/usr/lib/aarch64-linux-gnu"
		targets = []string{"targets/sbsa-linux/lib", "targets/aarch64-linux/lib"}
	}
	var (
		ldPath  = place{via: "LD_LIBRARY_PATH", env: "LD_LIBRARY_PATH", onPath: true}
		ldCache = place{via: "ld.so.cache", ldCache: true, onPath: true}
		system  = place{via: "system directory", dirs: []string{multiarch, "/usr/lib64", "/usr/lib"}, onPath: true}
		libs    = append([]string{"lib64", "lib"}, targets...)
	)
	// CUDA 13's wheels share nvidia/cu13; each of CUDA 12's has a folder of its own.
	const wheels = "lib/python3*/*-packages/nvidia/*/lib"

	driver = []place{
		// First, because a Linux driver that was installed in WSL by mistake cannot work.
		{via: "WSL", dirs: []string{"/usr/lib/wsl/lib"}},
		ldPath,
		ldCache,
		system,
		{via: "NixOS", dirs: []string{"/run/opengl-driver/lib"}},
		{via: "container driver mount", dirs: []string{"/usr/local/nvidia/lib64", "/usr/local/nvidia/lib"}},
		{via: "Jetson", dirs: []string{multiarch + "/nvidia", multiarch + "/tegra"}},
		{via: "Debian's driver package", dirs: []string{multiarch + "/nvidia/current"}},
	}
	toolkit = []place{
		ldPath,
		{via: "pip (VIRTUAL_ENV)", env: "VIRTUAL_ENV", below: []string{wheels}},
		{via: "CONDA_PREFIX", env: "CONDA_PREFIX", below: append([]string{"lib"}, targets...)},
		{via: "pip (CONDA_PREFIX)", env: "CONDA_PREFIX", below: []string{wheels}},
		{via: "CUDA_HOME", env: "CUDA_HOME", below: libs},
		{via: "CUDA_PATH", env: "CUDA_PATH", below: libs},
		{via: "pip (PYTHONPATH)", env: "PYTHONPATH", below: []string{"nvidia/*/lib"}},
		ldCache,
		system,
		{via: "nvcc on PATH", program: "nvcc", below: []string{"../lib64", "../lib"}},
		{via: "default toolkit", dirs: []string{"/"}, below: []string{"usr/local/cuda/lib64", "usr/local/cuda-*/lib64", "opt/cuda/lib64"}},
		{via: "pip (python3 on PATH)", program: "python3", below: []string{"../" + wheels}},
		{via: "pip (user)", env: "HOME", below: []string{".local/" + wheels}},
		{via: "pip (system)", dirs: []string{"/usr/local"}, below: []string{wheels}},
	}
	return driver, toolkit
}

func windowsPlaces() (driver, toolkit []place) {
	// CUDA 13 keeps its libraries one folder deeper than CUDA 12.
	bins := func(prefix string) []string { return []string{prefix + "bin/x64", prefix + "bin"} }
	wheels := func(prefix string) []string {
		return []string{prefix + "nvidia/*/bin/x86_64", prefix + "nvidia/*/bin"}
	}
	const site = "Lib/site-packages/"

	driver = []place{{via: "System32", system: true, onPath: true}}
	toolkit = []place{
		{via: "pip (VIRTUAL_ENV)", env: "VIRTUAL_ENV", below: wheels(site)},
		{via: "CONDA_PREFIX", env: "CONDA_PREFIX", below: append(bins("Library/"), "bin")},
		{via: "pip (CONDA_PREFIX)", env: "CONDA_PREFIX", below: wheels(site)},
		{via: "CUDA_HOME", env: "CUDA_HOME", below: bins("")},
		{via: "CUDA_PATH", env: "CUDA_PATH", below: bins("")},
		{via: "pip (PYTHONPATH)", env: "PYTHONPATH", below: wheels("")},
		{via: "PATH", env: "PATH"},
		{via: "default toolkit", env: "ProgramFiles", below: bins("NVIDIA GPU Computing Toolkit/CUDA/v*/")},
		{via: "pip (python on PATH)", program: "python.exe", below: append(wheels(site), wheels("../"+site)...)},
	}
	return driver, toolkit
}
