package catalog

import "runtime"

// A Place is one step of a search order: some base directories, and folders below each.
type Place struct {
	Via string // how reports name it

	// The bases come from one of these.
	Dirs    []string // fixed directories
	Env     string   // a variable that holds a directory, or a list of them
	Program string   // the directories on PATH that hold this program
	LDCache bool     // the system loader's cache
	System  bool     // System32

	// Below holds patterns relative to each base. Without any, the base itself is searched.
	Below []string
	// Runtime lists files below the base to load before any library from there, unless the process
	// has a library of that name already.
	Runtime []string
	// OnPath says that the system's loader searches here too.
	OnPath bool
}

// places returns the two search orders. What the user set comes before what the machine has.
func places() (driver, toolkit []Place) {
	if runtime.GOOS == "windows" {
		return windowsPlaces()
	}
	return linuxPlaces()
}

func linuxPlaces() (driver, toolkit []Place) {
	multiarch := "/usr/lib/x86_64-linux-gnu"
	targets := []string{"targets/x86_64-linux/lib"}
	if runtime.GOARCH == "arm64" {
		multiarch = "/usr/lib/aarch64-linux-gnu"
		targets = []string{"targets/sbsa-linux/lib", "targets/aarch64-linux/lib"}
	}
	var (
		ldPath  = Place{Via: "LD_LIBRARY_PATH", Env: "LD_LIBRARY_PATH", OnPath: true}
		ldCache = Place{Via: "ld.so.cache", LDCache: true, OnPath: true}
		system  = Place{Via: "system directory", Dirs: []string{multiarch, "/usr/lib64", "/usr/lib"}, OnPath: true}
		libs    = append([]string{"lib64", "lib"}, targets...)
	)
	// CUDA 13's wheels share nvidia/cu13; each of CUDA 12's has a folder of its own.
	const wheels = "lib/python3*/*-packages/nvidia/*/lib"
	// A process has one C++ runtime. Conda's NVRTC would bring in the system's, which can be too old for conda's NCCL.
	condaRuntime := []string{"lib/libgcc_s.so.1", "lib/libstdc++.so.6"}

	driver = []Place{
		// First, because a Linux driver that was installed in WSL by mistake cannot work.
		{Via: "WSL", Dirs: []string{"/usr/lib/wsl/lib"}},
		ldPath,
		ldCache,
		system,
		{Via: "NixOS", Dirs: []string{"/run/opengl-driver/lib"}},
		{Via: "container driver mount", Dirs: []string{"/usr/local/nvidia/lib64", "/usr/local/nvidia/lib"}},
		{Via: "Jetson", Dirs: []string{multiarch + "/nvidia", multiarch + "/tegra"}},
		{Via: "Debian's driver package", Dirs: []string{multiarch + "/nvidia/current"}},
	}
	toolkit = []Place{
		ldPath,
		{Via: "pip (VIRTUAL_ENV)", Env: "VIRTUAL_ENV", Below: []string{wheels}},
		{Via: "CONDA_PREFIX", Env: "CONDA_PREFIX", Below: append([]string{"lib"}, targets...), Runtime: condaRuntime},
		{Via: "pip (CONDA_PREFIX)", Env: "CONDA_PREFIX", Below: []string{wheels}, Runtime: condaRuntime},
		{Via: "CUDA_HOME", Env: "CUDA_HOME", Below: libs},
		{Via: "CUDA_PATH", Env: "CUDA_PATH", Below: libs},
		{Via: "pip (PYTHONPATH)", Env: "PYTHONPATH", Below: []string{"nvidia/*/lib"}},
		ldCache,
		system,
		{Via: "nvcc on PATH", Program: "nvcc", Below: []string{"../lib64", "../lib"}},
		{Via: "default toolkit", Dirs: []string{"/"}, Below: []string{"usr/local/cuda/lib64", "usr/local/cuda-*/lib64", "opt/cuda/lib64"}},
		{Via: "pip (python3 on PATH)", Program: "python3", Below: []string{"../" + wheels}},
		{Via: "pip (user)", Env: "HOME", Below: []string{".local/" + wheels}},
		{Via: "pip (system)", Dirs: []string{"/usr/local"}, Below: []string{wheels}},
	}
	return driver, toolkit
}

func windowsPlaces() (driver, toolkit []Place) {
	// CUDA 13 keeps its libraries one folder deeper than CUDA 12.
	bins := func(prefix string) []string { return []string{prefix + "bin/x64", prefix + "bin"} }
	wheels := func(prefix string) []string {
		return []string{prefix + "nvidia/*/bin/x86_64", prefix + "nvidia/*/bin"}
	}
	const site = "Lib/site-packages/"

	driver = []Place{{Via: "System32", System: true, OnPath: true}}
	toolkit = []Place{
		{Via: "pip (VIRTUAL_ENV)", Env: "VIRTUAL_ENV", Below: wheels(site)},
		{Via: "CONDA_PREFIX", Env: "CONDA_PREFIX", Below: append(bins("Library/"), "bin")},
		{Via: "pip (CONDA_PREFIX)", Env: "CONDA_PREFIX", Below: wheels(site)},
		{Via: "CUDA_HOME", Env: "CUDA_HOME", Below: bins("")},
		{Via: "CUDA_PATH", Env: "CUDA_PATH", Below: bins("")},
		{Via: "pip (PYTHONPATH)", Env: "PYTHONPATH", Below: wheels("")},
		{Via: "PATH", Env: "PATH"},
		{Via: "default toolkit", Env: "ProgramFiles", Below: bins("NVIDIA GPU Computing Toolkit/CUDA/v*/")},
		{Via: "pip (python on PATH)", Program: "python.exe", Below: append(wheels(site), wheels("../"+site)...)},
	}
	return driver, toolkit
}
