package loader

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/cfixture"
	"github.com/purecuda/purecuda/internal/ffi"
)

type layout struct{ via, path string }

// checkOrder installs every layout at once. Each in turn must win, and is then removed.
func checkOrder(t *testing.T, m *machine, l *Library, layouts []layout) {
	t.Helper()
	for i, lay := range layouts {
		m.install(lay.path, 12000+10*i)
	}
	for i, lay := range layouts {
		info := m.load(l)
		require.Equal(t, m.path(lay.path), info.Path)
		assert.Equal(t, lay.via, info.Via, lay.path)
		assert.Equal(t, 12000+10*i, info.Version, lay.path)
		ffi.Close(info.Handle)
		require.NoError(t, os.Remove(info.Path))
	}
	assert.ErrorIs(t, m.fail(l), ErrNotFound)
}

func linuxArch() (multiarch, target string) {
	if runtime.GOARCH == "arm64" {
		return "/usr/lib/aarch64-linux-gnu", "sbsa-linux"
	}
	return "/usr/lib/x86_64-linux-gnu", "x86_64-linux"
}

func TestLinuxDriverOrder(t *testing.T) {
	only(t, "linux")
	m := newMachine(t)
	multiarch, _ := linuxArch()
	m.setenv("LD_LIBRARY_PATH", "/first", "/second")
	m.write("/etc/ld.so.cache", makeLDCache(ldCacheFlags(), "/opt/driver/libcuda.so.1"))
	m.install("/usr/lib64/libcuda.so", 13000) // never wanted
	checkOrder(t, m, Driver, []layout{
		{"WSL", "/usr/lib/wsl/lib/libcuda.so.1"},
		{"LD_LIBRARY_PATH", "/first/libcuda.so.1"},
		{"LD_LIBRARY_PATH", "/second/libcuda.so.1"},
		{"ld.so.cache", "/opt/driver/libcuda.so.1"},
		{"system directory", multiarch + "/libcuda.so.1"},
		{"system directory", "/usr/lib64/libcuda.so.1"},
		{"NixOS", "/run/opengl-driver/lib/libcuda.so.1"},
		{"container driver mount", "/usr/local/nvidia/lib64/libcuda.so.1"},
		{"Jetson", multiarch + "/nvidia/libcuda.so.1"},
		{"Jetson", multiarch + "/tegra/libcuda.so.1"},
		{"Debian's driver package", multiarch + "/nvidia/current/libcuda.so.1"},
	})
}

func TestLinuxToolkitOrder(t *testing.T) {
	only(t, "linux")
	m := newMachine(t)
	_, target := linuxArch()
	m.setenv("LD_LIBRARY_PATH", "/ld")
	m.setenv("VIRTUAL_ENV", "/my [*] venv")
	m.setenv("CONDA_PREFIX", "/conda")
	m.setenv("CUDA_HOME", "/cuda-home")
	m.setenv("CUDA_PATH", "/cuda-path")
	m.setenv("PYTHONPATH", "/target")
	m.setenv("HOME", "/home/user")
	m.setenv("PATH", "/bin", "/sdk/bin", "/venv/bin")
	m.write("/sdk/bin/nvcc", nil)
	m.write("/venv/bin/python3", nil)
	checkOrder(t, m, Runtime, []layout{
		{"LD_LIBRARY_PATH", "/ld/libcudart.so.12"},
		{"pip (VIRTUAL_ENV)", "/my [*] venv/lib/python3.12/site-packages/nvidia/cu13/lib/libcudart.so.13"},
		{"pip (VIRTUAL_ENV)", "/my [*] venv/lib/python3.12/site-packages/nvidia/cuda_runtime/lib/libcudart.so.12"},
		{"CONDA_PREFIX", "/conda/lib/libcudart.so.12"},
		{"CONDA_PREFIX", "/conda/targets/" + target + "/lib/libcudart.so.13"},
		{"pip (CONDA_PREFIX)", "/conda/lib/python3.9/site-packages/nvidia/cu13/lib/libcudart.so.13"},
		{"CUDA_HOME", "/cuda-home/lib64/libcudart.so.12"},
		{"CUDA_PATH", "/cuda-path/lib/libcudart.so.13"},
		{"pip (PYTHONPATH)", "/target/nvidia/cu13/lib/libcudart.so.13"},
		{"system directory", "/usr/lib/libcudart.so.12"},
		{"nvcc on PATH", "/sdk/lib64/libcudart.so.12"},
		{"default toolkit", "/usr/local/cuda/lib64/libcudart.so.12"},
		{"default toolkit", "/usr/local/cuda-12.10/lib64/libcudart.so.12"},
		{"default toolkit", "/usr/local/cuda-12.9/lib64/libcudart.so.12"},
		{"default toolkit", "/opt/cuda/lib64/libcudart.so.13"},
		{"pip (python3 on PATH)", "/venv/lib/python3.11/site-packages/nvidia/cu13/lib/libcudart.so.13"},
		{"pip (user)", "/home/user/.local/lib/python3.11/site-packages/nvidia/cu13/lib/libcudart.so.13"},
		{"pip (system)", "/usr/local/lib/python3.10/dist-packages/nvidia/cuda_runtime/lib/libcudart.so.12"},
	})
}

func TestWindowsToolkitOrder(t *testing.T) {
	only(t, "windows")
	m := newMachine(t)
	m.setenv("VIRTUAL_ENV", "/venv")
	m.setenv("CONDA_PREFIX", "/conda")
	m.setenv("CUDA_PATH", "/cuda")
	m.setenv("ProgramFiles", "/Program Files")
	m.setenv("PATH", "/tools", "/python/Scripts")
	m.write("/python/Scripts/python.exe", nil)
	checkOrder(t, m, NVRTC, []layout{
		{"pip (VIRTUAL_ENV)", "/venv/Lib/site-packages/nvidia/cu13/bin/x86_64/nvrtc64_130_0.dll"},
		{"pip (VIRTUAL_ENV)", "/venv/Lib/site-packages/nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll"},
		{"CONDA_PREFIX", "/conda/Library/bin/nvrtc64_120_0.dll"},
		{"CUDA_PATH", "/cuda/bin/x64/nvrtc64_130_0.dll"},
		{"CUDA_PATH", "/cuda/bin/nvrtc64_120_0.dll"},
		{"PATH", "/tools/nvrtc64_120_0.dll"},
		{"default toolkit", "/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v12.9/bin/nvrtc64_120_0.dll"},
		{"pip (python on PATH)", "/python/Lib/site-packages/nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll"},
	})
}

func TestWindowsDriverOnlyFromSystem32(t *testing.T) {
	only(t, "windows")
	m := newMachine(t)
	m.setenv("PATH", "/tools")
	m.setenv("CUDA_PATH", "/tools")
	m.install("/tools/bin/nvcuda.dll", 13000)
	handle, err := ffi.Open(m.install("/tools/nvcuda.dll", 13000))
	require.NoError(t, err)
	defer ffi.Close(handle)
	m.host.loaded = ffi.Loaded
	checkOrder(t, m, Driver, []layout{{"System32", driverPath()}})

	assert.FileExists(t, filepath.Join(systemDir(), "kernel32.dll"))
}

func TestNeverTheWorkingDirectory(t *testing.T) {
	m := newMachine(t)
	for _, dir := range []string{"/cwd", "/cwd/lib", "/cwd/lib64", "/cwd/bin"} {
		for _, l := range []*Library{Driver, Runtime} {
			m.install(dir+"/"+l.Files[0].Name(), 13000)
		}
	}
	m.write("/cwd/bin/nvcc", nil)
	t.Chdir(m.path("/cwd"))
	m.setenv("LD_LIBRARY_PATH", "", ".", "lib", "/elsewhere", "")
	m.setenv("PATH", "", ".", "bin")
	m.setenv("CUDA_HOME", ".")
	m.setenv("CONDA_PREFIX", "../cwd")

	assert.ErrorIs(t, m.fail(Driver), ErrNotFound)
	err := m.fail(Runtime)
	assert.ErrorIs(t, err, ErrNotFound)
	assert.ErrorContains(t, err, "an empty entry")
	assert.Contains(t, err.Attempts, Attempt{"../cwd", "CONDA_PREFIX", ErrRelative})

	file := Runtime.Files[0].Name()
	for _, relative := range []string{file, "./" + file, "lib/" + file} {
		m.env["PURECUDA_LIBCUDART"] = relative
		assert.ErrorIs(t, m.fail(Runtime), ErrRelative, relative)
	}
}

func TestMajorFollowsDriver(t *testing.T) {
	for _, tc := range []struct {
		name         string
		driver       int
		home, path   []int // the majors in CUDA_HOME, and in CUDA_PATH, which comes later
		wantMajor    int
		wantLocation string
	}{
		{"newest that it supports", 13000, []int{12, 13}, nil, 13, "CUDA_HOME"},
		{"older driver", 12040, []int{12, 13}, nil, 12, "CUDA_HOME"},
		{"supported one further down", 12040, []int{13}, []int{12}, 12, "CUDA_PATH"},
		{"the first place, if it is supported", 13000, []int{12}, []int{13}, 12, "CUDA_HOME"},
		{"too new as a last resort", 12040, []int{13}, nil, 13, "CUDA_HOME"},
		{"no driver", 0, []int{12, 13}, nil, 13, "CUDA_HOME"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			m := newMachine(t)
			if tc.driver != 0 {
				m.install(driverPath(), tc.driver)
			}
			for name, majors := range map[string][]int{"CUDA_HOME": tc.home, "CUDA_PATH": tc.path} {
				m.setenv(name, "/"+name)
				for _, major := range majors {
					m.install(inToolkit("/"+name, NVRTC, major), 1000*major+20)
				}
			}
			info := m.load(NVRTC)
			assert.Equal(t, 1000*tc.wantMajor+20, info.Version)
			assert.Equal(t, tc.wantLocation, info.Via)
		})
	}
}

func TestOtherLibrary(t *testing.T) {
	m := newMachine(t)
	m.setenv("CUDA_HOME", "/cuda")
	other := cfixture.Build(t, "testdata/other.c")

	solver := For(catalog.Find("cusolver"))
	assert.Regexp(t, `^(libcusolver.so.13 or libcusolver.so.12|cusolver64_13.dll or cusolver64_12.dll)$`, m.fail(solver).Library)
	cfixture.Copy(t, other, m.path(inToolkit("/cuda", solver, 12)))
	assert.Equal(t, 12000, m.load(solver).Version)

	fft := For(catalog.Find("cufft", catalog.File{CUDA: 13, Linux: "libcufft.so.12", Windows: "cufft64_12.dll"}))
	fft.Env = "MY_CUFFT"
	cfixture.Copy(t, other, m.path(inToolkit("/cuda", fft, 13)))
	assert.Equal(t, "CUDA_HOME", m.load(fft).Via)
	m.env["MY_CUFFT"] = other
	assert.Equal(t, other, m.load(fft).Path)

	// A name is not a way out of the places.
	escape := "../" + filepath.Base(other)
	cfixture.Copy(t, other, m.path("/cuda/"+filepath.Base(other)))
	assert.ErrorIs(t, m.fail(For(catalog.Find("x", catalog.File{Linux: escape, Windows: escape}))), ErrNotFound)
	assert.ErrorIs(t, m.fail(For(catalog.Find(""))), ErrNotFound)
}
