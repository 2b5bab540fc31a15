package loader

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/cfixture"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/testutil"
)

// These tests need a process of their own: they use the real environment, or NVIDIA's own files,
// which take over their names once they are loaded.

// A report is what a child process found.
type report struct {
	Path, Via, Err string
	Version        int
	Skipped        []string
	Init           uint32   // what cuInit answers
	Mapped         []string // the names of the files in the process
	Privileged     bool
}

func TestMain(m *testing.M) {
	if name := os.Getenv("PURECUDA_TEST_CHILD"); name != "" {
		if json.NewEncoder(os.Stdout).Encode(childReport(name)) != nil {
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

func childReport(name string) report {
	r := report{Privileged: os.Getegid() != os.Getgid()}
	if root := os.Getenv("PURECUDA_TEST_ROOT"); root != "" {
		h := thisHost()
		h.root = root
		Driver.host, Runtime.host, NVRTC.host = h, h, h
	}
	l := map[string]*Library{"cuda": Driver, "cudart": Runtime, "nvrtc": NVRTC}[name]
	info, err := l.Load()
	if err != nil {
		r.Err = err.Error()
		return r
	}
	r.Path, r.Via, r.Version = info.Path, info.Via, info.Version
	for _, a := range info.Skipped {
		r.Skipped = append(r.Skipped, a.String())
	}
	if fn := ffi.Lookup(info.Handle, "cuInit"); fn != 0 {
		r.Init = ffi.Call6(fn, 0, 0, 0, 0, 0, 0)
	}
	maps, _ := os.ReadFile("/proc/self/maps")
	for _, field := range strings.Fields(string(maps)) {
		if filepath.IsAbs(field) {
			r.Mapped = append(r.Mapped, filepath.Base(field))
		}
	}
	return r
}

func testBinary(t *testing.T) string {
	t.Helper()
	if !ffi.Supported || runtime.GOOS != "linux" {
		t.Skip("needs to load libraries in a Linux child process")
	}
	return testutil.Executable(t)
}

func child(t *testing.T, program, library string, env ...string) (r report) {
	t.Helper()
	cmd := exec.Command(program)
	cmd.Env = append([]string{"PURECUDA_TEST_CHILD=" + library, "GORACE=atexit_sleep_ms=0"}, env...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(out, &r), "%s", out)
	return r
}

// The system's own search would take this file.
func TestEmptyLibraryPathEntry(t *testing.T) {
	program, m := testBinary(t), newMachine(t)
	m.install("/cwd/libcuda.so.1", 13000)
	t.Chdir(m.path("/cwd"))
	r := child(t, program, "cuda", "LD_LIBRARY_PATH=:/none", "PURECUDA_TEST_ROOT="+m.host.root)
	assert.Contains(t, r.Err, "not found")
}

func TestSetgidIgnoresOverride(t *testing.T) {
	program, m := testBinary(t), newMachine(t)
	override := "PURECUDA_LIBCUDA=" + m.install("/mine/libcuda.so.1", 12000)
	system := m.install(driverPath(), 13000)
	root := "PURECUDA_TEST_ROOT=" + m.host.root
	r := child(t, program, "cuda", override, root)
	require.False(t, r.Privileged)
	require.Equal(t, "PURECUDA_LIBCUDA", r.Via)

	setgid := m.path("/setgid")
	cfixture.Copy(t, program, setgid)
	if os.Chown(setgid, -1, 65534) != nil || os.Chmod(setgid, 0o700|0o010|os.ModeSetgid) != nil {
		t.Skip("only root can make a setgid program")
	}
	r = child(t, setgid, "cuda", override, root)
	if !r.Privileged {
		t.Skip("this system ignores the setgid bit here")
	}
	assert.Equal(t, system, r.Path)
}

// realPart returns NVIDIA's own file from a conda package.
func realPart(t *testing.T, pkg, pattern string) (prefix, file string) {
	t.Helper()
	if os.Getenv("PURECUDA_REQUIRE_PARTS") == "" {
		t.Skip("set PURECUDA_REQUIRE_PARTS=1 to download NVIDIA's libraries and test with them")
	}
	cmd := exec.Command("../../scripts/fetch-cuda", pkg)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	require.NoError(t, err)
	prefix = strings.TrimSpace(string(out))
	files := glob(prefix, pattern)
	require.NotEmpty(t, files, "%s in %s", pattern, prefix)
	require.FileExists(t, files[0])
	return prefix, resolve(files[0])
}

func emptyRoot(t *testing.T) string { return "PURECUDA_TEST_ROOT=" + t.TempDir() }

func TestRealStubAndDriver(t *testing.T) {
	program := testBinary(t)
	_, driver := realPart(t, "cuda-compat-impl=575.57.08", "cuda-compat/libcuda.so.1")
	for _, version := range []string{"12.1.105", "13.2.75"} {
		_, stub := realPart(t, "cuda-driver-dev_linux-64="+version, "targets/*/lib/stubs/libcuda.so")
		stubs := t.TempDir()
		require.NoError(t, os.Symlink(stub, stubs+"/libcuda.so.1"))

		r := child(t, program, "cuda", emptyRoot(t), "LD_LIBRARY_PATH="+stubs)
		assert.Contains(t, r.Err, "found only a stub")
		assert.Contains(t, r.Err, stubs)

		for _, env := range [][]string{
			{"LD_LIBRARY_PATH=" + stubs + ":" + filepath.Dir(driver)},
			{"LD_LIBRARY_PATH=" + filepath.Dir(driver), "LD_PRELOAD=" + stub},
		} {
			r = child(t, program, "cuda", append(env, emptyRoot(t))...)
			assert.Equal(t, driver, r.Path, env)
			assert.Equal(t, 12090, r.Version)
			assert.Len(t, r.Skipped, 1)
			assert.NotEqual(t, Driver.Probe.StubStatus, r.Init)
		}
	}

	r := child(t, program, "cuda", "PURECUDA_LIBCUDA="+driver)
	assert.Contains(t, strings.Join(r.Mapped, " "), "libnvidia-ptxjitcompiler.so")
	assert.Contains(t, strings.Join(r.Mapped, " "), "libnvidia-nvvm.so")
}

func TestRealToolkit(t *testing.T) {
	program := testBinary(t)
	_, driver := realPart(t, "cuda-compat-impl=575.57.08", "cuda-compat/libcuda.so.1")
	prefix12, cudart12 := realPart(t, "cuda-cudart_linux-64=12.1.105", "targets/*/lib/libcudart.so.12")
	prefix13, cudart13 := realPart(t, "cuda-cudart_linux-64=13.2.75", "targets/*/lib/libcudart.so.13")
	both := []string{emptyRoot(t), "CONDA_PREFIX=" + prefix13, "CUDA_HOME=" + prefix12}

	r := child(t, program, "cudart", both...)
	assert.Equal(t, cudart13, r.Path, r.Err)
	assert.Equal(t, 13020, r.Version)

	r = child(t, program, "cudart", append(both, "PURECUDA_LIBCUDA="+driver)...)
	assert.Equal(t, cudart12, r.Path, "a CUDA 12 driver: %s", r.Err)
	assert.Equal(t, 12010, r.Version)

	r = child(t, program, "cudart", emptyRoot(t), "CUDA_HOME="+prefix13, "PURECUDA_LIBCUDA="+driver)
	assert.Equal(t, 13020, r.Version, "too new, but all there is: %s", r.Err)

	_, stub := realPart(t, "cuda-driver-dev_linux-64=13.2.75", "targets/*/lib/stubs/libcuda.so")
	r = child(t, program, "cudart", emptyRoot(t), "CUDA_HOME="+prefix12, "LD_PRELOAD="+stub)
	assert.Equal(t, 12010, r.Version, "the driver is the stub, not libcudart: %s", r.Err)

	r = child(t, program, "cudart", append(both, "LD_PRELOAD="+cudart12)...)
	assert.Equal(t, cudart12, r.Path, r.Err)
	assert.Equal(t, "already loaded", r.Via)

	prefix, nvrtc := realPart(t, "cuda-nvrtc=13.0.88", "lib/libnvrtc.so.13")
	r = child(t, program, "nvrtc", emptyRoot(t), "CONDA_PREFIX="+prefix)
	assert.Equal(t, nvrtc, r.Path, r.Err)
	assert.Equal(t, 13000, r.Version)
	assert.Contains(t, r.Mapped, "libnvrtc-builtins.so.13.0.88")
}

// On a machine with a GPU, the driver must be found and work with no help from the environment.
func TestThisMachine(t *testing.T) {
	if os.Getenv("PURECUDA_REQUIRE_GPU") == "" {
		t.Skip("set PURECUDA_REQUIRE_GPU=1 on a machine with a GPU")
	}
	program := testBinary(t)
	for _, env := range [][]string{os.Environ(), nil} {
		r := child(t, program, "cuda", env...)
		assert.Empty(t, r.Err)
		assert.GreaterOrEqual(t, r.Version, 12000)
		assert.Zero(t, r.Init)
		t.Log(r.Path, "via", r.Via)
	}
}
