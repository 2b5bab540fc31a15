package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/cfixture"
	"github.com/purecuda/purecuda/internal/loader"
)

// machine returns a root with the given files, and unsets what would lead to other libraries.
func machine(t *testing.T, files map[string]string) string {
	t.Helper()
	names := []string{"LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "container", "KUBERNETES_SERVICE_HOST"}
	for _, entry := range catalog.All {
		names = append(names, entry.Env)
	}
	for _, name := range names {
		t.Setenv(name, "")
		require.NoError(t, os.Unsetenv(name))
	}
	root := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o666))
	}
	return root
}

func TestDriversThatMisbehave(t *testing.T) {
	library := filepath.Join(cfixture.Dir(t), "compat", "libcuda.so.550.54.15")
	cfixture.Copy(t, cfixture.Build(t, "testdata/driver.c"), library)
	root := machine(t, map[string]string{
		"sys/module/nvidia/version": "580.95.05\n", "sys/module/nvidia_uvm/refcnt": "0\n",
		"dev/nvidiactl": "", "dev/nvidia0": "", "dev/nvidia-uvm": "",
	})
	t.Setenv("PURECUDA_LIBCUDA", library)
	t.Setenv("PURECUDA_LIBCUDART", library)
	t.Setenv("PURECUDA_LIBNVRTC", filepath.Join(root, "absent"))
	file := func(t *testing.T) string {
		name := filepath.Join(t.TempDir(), "file")
		t.Setenv("FIXTURE_FILE", name)
		return name
	}

	for name, c := range map[string]struct {
		env, args, problems, text string
	}{
		"works":             {"", "", "", "too old for libcudart 13.2"},
		"prints":            {"FIXTURE=noise", "", "", "GPU 0: Fixture"},
		"makes no context":  {"FIXTURE=crash opening", "", "", "CUDA is usable: 1 GPU."},
		"runtime crashes":   {"FIXTURE=crash in runtime", "", "", "crashes while loading libcudart"},
		"crashes loading":   {"FIXTURE=crash loading", "", "driver_crashes", "while loading libcuda"},
		"crashes":           {"FIXTURE=crash", "", "driver_crashes", "SIGSEGV"},
		"exits quietly":     {"FIXTURE=exit", "", "driver_crashes", "fatal ?[31mtrouble"},
		"crashes opening":   {"FIXTURE=crash opening", "-memory", "driver_crashes", "while opening GPU 0"},
		"is busy":           {"", "-memory", "device_does_not_open", "exclusive mode"},
		"is prohibited":     {"FIXTURE=prohibited", "", "compute_prohibited", "-c DEFAULT"},
		"is too old":        {"FIXTURE_VERSION=11080", "", "driver_too_old", "supports CUDA 11.8"},
		"shadows the host":  {"FIXTURE_INIT=803", "", "compat_shadows_driver", "release 550.54.15"},
		"is not allowed":    {"FIXTURE_INIT=804", "", "compat_not_allowed", "kernel module: 580.95.05"},
		"wants its fabric":  {"FIXTURE_INIT=802", "", "fabric_manager_absent", "nvidia-fabricmanager 580.95.05"},
		"has a stale uvm":   {"FIXTURE_INIT=999", "", "uvm_stale", "rmmod"},
		"has GPUs hidden":   {"FIXTURE_INIT=100;CUDA_VISIBLE_DEVICES=", "", "devices_hidden", `CUDA_VISIBLE_DEVICES=""`},
		"is a relative one": {"PURECUDA_LIBCUDA=libcuda.so.1", "", "bad_override", "not an absolute path"},
	} {
		t.Run(name, func(t *testing.T) {
			for setting := range strings.SplitSeq(c.env, ";") {
				if name, value, ok := strings.Cut(setting, "="); ok {
					t.Setenv(name, value)
				}
			}
			r := decode[report](t, runAt(root, strings.Fields("-json "+c.args)...))
			assert.Equal(t, c.problems, ids(r.Problems))
			assert.Equal(t, c.problems == "", r.Usable)
			assert.Contains(t, strings.Join(strings.Fields(render(r, false)), " "), c.text)
		})
	}

	t.Run("lacks an attribute", func(t *testing.T) {
		d := decode[report](t, runAt(root, "-json")).Devices[0]
		assert.Equal(t, 2560, d.Cores)
		assert.Equal(t, []bool{true, false, false}, []bool{d.Features["pools"], d.Features["cp_async"], d.Features["bulk_tensor_copies"]})
	})

	t.Run("hangs", func(t *testing.T) {
		t.Setenv("FIXTURE", "hang")
		pidFile := file(t)
		r := decode[report](t, runAt(root, "-json", "-timeout", "1s"))
		require.Equal(t, "driver_hangs", ids(r.Problems))
		assert.Contains(t, r.Problems[0].Summary, "cuInit")
		assert.Equal(t, library, r.Libraries[0].Path, "what was learned before is kept")

		text, err := os.ReadFile(pidFile)
		require.NoError(t, err)
		pid, err := strconv.Atoi(string(text))
		require.NoError(t, err)
		assert.Eventually(t, func() bool { return syscall.Kill(pid, 0) != nil }, 10*time.Second, time.Millisecond, "the child is left behind")
	})

	t.Run("breaks under check and bench", func(t *testing.T) {
		t.Setenv("FIXTURE", "crash opening")
		c := decode[checkResult](t, runAt(root, "check", "-json"))
		assert.Equal(t, []string{openCheckName}, with(fail, c.Checks))
		assert.Len(t, with(skip, c.Checks), len(checks()))
		assert.Equal(t, "driver_crashes", ids(c.Problems))

		t.Setenv("FIXTURE", "")
		assert.Equal(t, "operation_failed", ids(decode[benchmark](t, runAt(root, "bench", "-json")).Problems))
	})

	t.Run("cannot work confined", func(t *testing.T) {
		t.Setenv("FIXTURE", "needs freedom")
		file(t)
		j := job{Kind: probeJob, Timeout: time.Minute, Root: root, Confined: true}
		r, _ := tool{}.probe(j)
		require.Equal(t, "driver_failed", ids(r.Problems))
		assert.Zero(t, runAt(root).status)
	})

	for _, change := range []string{"mknod", "spawn"} {
		t.Run("may not "+change, func(t *testing.T) {
			t.Setenv("FIXTURE", change)
			made := file(t)
			assert.Zero(t, runAt(root).status)
			assert.NoFileExists(t, made)
			runAt(root, "check")
			assert.FileExists(t, made, "check leaves the driver free")
		})
	}
}

// These are NVIDIA's own libraries, on a machine without a GPU.
func TestRealLibraries(t *testing.T) {
	stub := cfixture.Part(t, "cuda-driver-dev_linux-64=13.2.75", "targets/*/lib/stubs/libcuda.so")
	driver := cfixture.Part(t, "cuda-compat-impl=575.57.08", "cuda-compat/libcuda.so.1")
	cudart := cfixture.Part(t, "cuda-cudart_linux-64=13.2.75", "targets/*/lib/libcudart.so.13")
	root := machine(t, nil)
	if _, err := loader.Driver.Load(); err == nil {
		t.Skip("this machine has a driver of its own")
	}
	stubs := t.TempDir()
	require.NoError(t, os.Symlink(stub, stubs+"/libcuda.so.1"))
	drivers, runtimes := filepath.Dir(driver), filepath.Dir(cudart)

	for name, c := range map[string]struct {
		path               []string
		problems, warnings string
		text               string
	}{
		"no library":          {nil, "no_driver", "", "/usr/lib/wsl/lib"},
		"only libcudart":      {[]string{runtimes}, "no_driver", "", "libcudart 13.2 calls this error 35"},
		"the stub":            {[]string{stubs}, "stub_library", "", stubs + "/libcuda.so.1"},
		"no device":           {[]string{drivers}, "no_gpu", "", "CUDA_ERROR_NO_DEVICE"},
		"stub, then a driver": {[]string{stubs, drivers}, "no_gpu", "library_skipped", stubs},
		"an old driver":       {[]string{drivers, runtimes}, "no_gpu", "runtime_too_new", "CUDA 12.9, which is too old for libcudart 13.2"},
	} {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			t.Setenv("HOME", home)
			t.Setenv("LD_LIBRARY_PATH", strings.Join(c.path, ":"))
			r := decode[report](t, runAt(root, "-json"))
			assert.Equal(t, c.problems, ids(r.Problems))
			assert.Equal(t, c.warnings, ids(r.Warnings))
			assert.Contains(t, fmt.Sprint(r.Problems, r.Warnings), c.text)
			written, err := os.ReadDir(home)
			require.NoError(t, err)
			assert.Empty(t, written)
		})
	}
}
