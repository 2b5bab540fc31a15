package loader

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/cfixture"
	"github.com/purecuda/purecuda/internal/ffi"
)

// assertReason checks that err matches these reasons and no others.
func assertReason(t *testing.T, err error, want ...error) {
	t.Helper()
	var got []error
	for _, reason := range []error{ErrNotFound, ErrOverride, ErrStub, ErrUnusable, ErrUnsupported} {
		if errors.Is(err, reason) {
			got = append(got, reason)
		}
	}
	assert.Equal(t, want, got, "%v", err)
}

func TestNoDriver(t *testing.T) {
	m := newMachine(t)
	err := m.fail(Driver)
	assertReason(t, err, ErrNotFound)
	assert.ErrorContains(t, err, "install the NVIDIA driver")
	assert.ErrorContains(t, err, filepath.Dir(m.path(driverPath())))
	assert.GreaterOrEqual(t, len(err.Attempts), len(Driver.Places())-1) // LD_LIBRARY_PATH is not set
	for _, a := range err.Attempts {
		assert.ErrorIs(t, a.Err, ErrNotFound)
		assert.NotEmpty(t, a.Via)
		assert.ErrorContains(t, err, a.Path)
	}
}

func TestUnsupportedBuild(t *testing.T) {
	if ffi.Supported {
		t.Skip("this build supports CUDA")
	}
	for _, l := range []*Library{Driver, Runtime, NVRTC, NCCL, For(catalog.Find("cufft"))} {
		_, err := l.Load()
		assert.ErrorIs(t, err, ErrUnavailable)
		assertReason(t, err, ErrUnsupported)
	}
}

func TestOnlyAStub(t *testing.T) {
	m := newMachine(t)
	stub := m.stub(driverPath())
	err := m.fail(Driver)
	assertReason(t, err, ErrStub)
	assert.ErrorContains(t, err, stub)
	assert.Zero(t, ffi.Loaded(stub), "the stub must not stay in the process")
}

func TestStubIsSkipped(t *testing.T) {
	only(t, "linux")
	m := newMachine(t)
	m.setenv("LD_LIBRARY_PATH", "/stubs", "/link")
	stub := m.stub("/stubs/libcuda.so.1")
	require.NoError(t, os.Symlink("stubs", m.path("/link")))
	file := m.install("/usr/lib64/libcuda.so.580.1", 13000)
	require.NoError(t, os.Symlink(file, m.path(driverPath())))

	info := m.load(Driver)
	assert.Equal(t, file, info.Path)
	assert.Equal(t, []Attempt{{stub, "LD_LIBRARY_PATH", ErrStub}}, info.Skipped)
}

func TestUnusableFiles(t *testing.T) {
	for name, tc := range map[string]struct {
		make func(m *machine, path string)
		want string
	}{
		"empty":     {func(m *machine, p string) { m.write(p, nil) }, "cut short"},
		"garbage":   {func(m *machine, p string) { m.write(p, make([]byte, 4096)) }, ""},
		"directory": {func(m *machine, p string) { m.write(p+"/file", nil) }, "not a regular file"},
		"failing":   {func(m *machine, p string) { m.answering(p, 803, 0) }, "cuDriverGetVersion failed with error 803"},
		"another library": {func(m *machine, p string) {
			cfixture.Copy(m.t, cfixture.Build(m.t, "testdata/other.c"), m.path(p))
		}, "has no cuDriverGetVersion"},
		"half written": {func(m *machine, p string) {
			only(m.t, "linux")
			m.write(p, m.image[:2048]) // glibc would die of SIGBUS
		}, "cut short"},
		"dangling link": {func(m *machine, p string) {
			only(m.t, "linux")
			m.write(filepath.Dir(p)+"/file", nil)
			require.NoError(m.t, os.Symlink("gone", m.path(p)))
		}, "no such file"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			tc.make(m, driverPath())
			path := m.path(driverPath())

			err := m.fail(Driver)
			assertReason(t, err, ErrUnusable)
			assert.ErrorContains(t, err, path)
			assert.ErrorContains(t, err, tc.want)

			if runtime.GOOS == "linux" {
				m.install("/run/opengl-driver/lib/libcuda.so.1", 13000)
				assert.Len(t, m.load(Driver).Skipped, 1)
			}

			m.env["PURECUDA_LIBCUDA"] = path
			err = m.fail(Driver)
			assertReason(t, err, ErrOverride)
			assert.ErrorContains(t, err, tc.want)
		})
	}
}

func TestOverride(t *testing.T) {
	for env, l := range map[string]*Library{"PURECUDA_LIBCUDA": Driver, "PURECUDA_LIBCUDART": Runtime, "PURECUDA_LIBNVRTC": NVRTC} {
		t.Run(env, func(t *testing.T) {
			m := newMachine(t)
			m.install(driverPath(), 13000)
			m.setenv("CUDA_HOME", "/cuda")
			m.install(inToolkit("/cuda", l, 13), 13000)

			m.env[env] = m.install("/mine/any.name", 12060)
			info := m.load(l)
			assert.Equal(t, Info{Path: m.env[env], Via: env, Version: 12060, Release: "12.6", Handle: info.Handle}, *info)

			m.env[env] = m.path("/mine/typo")
			err := m.fail(l)
			assertReason(t, err, ErrOverride)
			assert.ErrorIs(t, err, fs.ErrNotExist)
			assert.ErrorContains(t, err, env)
			assert.Len(t, err.Attempts, 1)

			m.env[env] = m.stub("/mine/stub.name")
			assertReason(t, m.fail(l), ErrOverride, ErrStub)
		})
	}
}

func TestPrivilegedProcessIgnoresEnvironment(t *testing.T) {
	m := newMachine(t)
	m.host.secure = true
	m.env["PURECUDA_LIBCUDA"] = m.install("/mine/libcuda.so.1", 12000)
	m.setenv("LD_LIBRARY_PATH", "/mine")
	m.setenv("CUDA_HOME", "/cuda")
	m.install(inToolkit("/cuda", Runtime, 13), 13000)
	system := m.install(driverPath(), 13000)

	assert.Equal(t, system, m.load(Driver).Path)
	assertReason(t, m.fail(Runtime), ErrNotFound)
}

func TestAlreadyLoadedComesFirst(t *testing.T) {
	m := newMachine(t)
	m.host.loaded = ffi.Loaded
	m.install(driverPath(), 13000)
	l := For(catalog.Find("loadedfirst")) // a name that no other test loads
	m.setenv("CUDA_HOME", "/cuda")
	m.install(inToolkit("/cuda", l, 13), 13000)

	file := l.Files[1].Name()
	theirs := m.path("/theirs/" + file)
	if runtime.GOOS == "linux" {
		cfixture.Copy(t, cfixture.Build(t, "testdata/other.c", "-Wl,-soname,"+file), theirs)
	} else {
		m.install("/theirs/"+file, 12000)
	}
	handle, err := ffi.Open(theirs)
	require.NoError(t, err)

	info := m.load(l)
	assert.Equal(t, Info{Path: theirs, Via: "already loaded", Version: 12000, Handle: handle}, *info)
	ffi.Close(handle)
	assert.Equal(t, handle, ffi.Loaded(file), "the loader holds a reference of its own")
	ffi.Close(handle)
	ffi.Close(info.Handle)
}

func TestAlreadyLoadedStubIsSkipped(t *testing.T) {
	only(t, "linux")
	m := newMachine(t)
	stub := m.stub("/stubs/libcuda.so.1")
	handle, err := ffi.Open(stub)
	require.NoError(t, err)
	defer ffi.Close(handle)
	m.host.loaded = func(string) uintptr { return ffi.Loaded(stub) }
	m.install(driverPath(), 13000)

	assert.Equal(t, []Attempt{{stub, "already loaded", ErrStub}}, m.load(Driver).Skipped)
}

func TestCompanionsArePreloaded(t *testing.T) {
	m := newMachine(t)
	m.setenv("CUDA_HOME", "/cuda")
	dir := filepath.Dir(inToolkit("/cuda", NVRTC, 12))
	m.install(inToolkit("/cuda", NVRTC, 12), 12090)
	wanted, unwanted := "/libnvrtc-builtins.so.12.9", "/libnvrtc-builtins.so.12.8"
	if runtime.GOOS == "windows" {
		wanted, unwanted = "/nvrtc-builtins64_129.dll", "/nvrtc-builtins64_128.dll"
	}
	wanted, unwanted = m.install(dir+wanted, 0), m.install(dir+unwanted, 0)
	m.install("/usr/local/nvidia/lib64/libcuda.so.1", 13000)
	jit := m.install("/usr/local/nvidia/lib64/libnvidia-ptxjitcompiler.so.1", 0)

	m.load(NVRTC)
	assert.NotZero(t, ffi.Loaded(wanted))
	assert.Zero(t, ffi.Loaded(unwanted))
	if runtime.GOOS == "linux" {
		assert.NotZero(t, ffi.Loaded(jit), "a driver off the search path could not find its own compiler")
	}
}

func TestDependenciesBesideTheLibrary(t *testing.T) {
	only(t, "linux")
	m := newMachine(t)
	multiarch, _ := linuxArch()
	dir := m.path(multiarch + "/tegra")
	const link = "-Wl,--no-as-needed"
	inner := cfixture.Build(t, "testdata/other.c", "-Wl,-soname,libinner.so")
	outer := cfixture.Build(t, "testdata/other.c", "-Wl,-soname,libouter.so", link, inner)
	cfixture.Copy(t, cfixture.Build(t, "testdata/library.c", link, outer), dir+"/libcuda.so.1")
	cfixture.Copy(t, outer, dir+"/libouter.so")

	assert.ErrorContains(t, m.fail(Driver), "libinner.so")

	cfixture.Copy(t, inner, dir+"/libinner.so")
	info := m.load(Driver)
	assert.Equal(t, "Jetson", info.Via)
	ffi.Close(info.Handle)
}

func TestFailureIsRetried(t *testing.T) {
	m := newMachine(t)
	synctest.Test(t, func(t *testing.T) {
		l := m.library(Driver)
		_, err := l.Load()
		require.ErrorIs(t, err, ErrNotFound)

		m.install(driverPath(), 13000)
		time.Sleep(retryInterval - time.Millisecond)
		_, err = l.Load()
		assert.ErrorIs(t, err, ErrNotFound, "a hot loop must not search again")

		time.Sleep(time.Millisecond)
		_, err = l.Load()
		assert.NoError(t, err)
	})
}

func TestNewOverrideIsTriedAtOnce(t *testing.T) {
	m := newMachine(t)
	l := m.library(Driver)
	_, err := l.Load()
	require.Error(t, err)
	m.env["PURECUDA_LIBCUDA"] = m.install("/mine/driver.bin", 13000)
	_, err = l.Load()
	assert.NoError(t, err)
}

func TestLoadsOnce(t *testing.T) {
	m := newMachine(t)
	m.install(driverPath(), 12040)
	l := m.library(Driver)

	var wg sync.WaitGroup
	infos := make([]*Info, 8)
	for i := range infos {
		wg.Go(func() { infos[i], _ = l.Load() })
	}
	wg.Wait()
	require.NotNil(t, infos[0])
	for _, info := range infos {
		assert.Same(t, infos[0], info)
	}
	assert.Zero(t, testing.AllocsPerRun(100, func() { _, _ = l.Load() }))
}
