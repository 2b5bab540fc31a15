package loader

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/ffi"
)

func TestEachEntryHasOneLibrary(t *testing.T) {
	for _, entry := range catalog.All {
		assert.Same(t, For(entry), For(catalog.Find(entry.Name)), entry.Name)
	}
}

func TestVersionsAndStubs(t *testing.T) {
	for _, tc := range []struct {
		library         *Library
		answer, version int
		release         string
	}{
		{Driver, 12040, 12040, "12.4"},
		{NVRTC, 13020, 13020, "13.2"},
		{CUBLAS, 13010, 13010, "13.1.4"},
		{CUBLASLt, 12090, 12090, "12.9.4"},
		{NCCL, 22803, 2280, "2.28.3"},
		{NVML, 13020, 13000, "13.580.1"},
	} {
		t.Run(tc.library.Name, func(t *testing.T) {
			m := newMachine(t)
			m.env[tc.library.Env] = m.install("/real.dll", tc.answer)
			info := m.load(tc.library)
			assert.Equal(t, tc.version, info.Version)
			assert.Equal(t, tc.release, info.Release)

			if status := tc.library.Probe.StubStatus; status != 0 {
				m.env[tc.library.Env] = m.answering("/stub.dll", int(status), 0)
				assert.ErrorIs(t, m.fail(tc.library), ErrStub)
			}
		})
	}
}

func TestNVMLIsFoundWithTheDriver(t *testing.T) {
	m := newMachine(t)
	m.setenv("CUDA_HOME", "/cuda")
	m.install(inToolkit("/cuda", NVML, 13), 13000)
	assert.ErrorIs(t, m.fail(NVML), ErrNotFound)

	path := m.install(filepath.Join(filepath.Dir(driverPath()), NVML.Files[0].Name()), 13000)
	assert.Equal(t, path, m.load(NVML).Path)
}

func TestWheelsOfTheOtherLibraries(t *testing.T) {
	only(t, "linux")
	m := newMachine(t)
	m.setenv("VIRTUAL_ENV", "/venv")
	const wheels = "/venv/lib/python3.12/site-packages/nvidia/"
	nccl := m.install(wheels+"nccl/lib/libnccl.so.2", 22803)
	lt := m.install(wheels+"cublas/lib/libcublasLt.so.12", 12090)
	cublas := m.install(wheels+"cublas/lib/libcublas.so.12", 12090)

	assert.Equal(t, nccl, m.load(NCCL).Path)
	assert.Equal(t, lt, m.load(CUBLASLt).Path)
	if info := m.host.library(catalog.CUBLAS).info.Load(); assert.NotNil(t, info, "cuBLAS is loaded before cuBLASLt") {
		assert.Equal(t, cublas, info.Path)
	}
}

func TestEachLibraryIsFoundInAToolkitCondaOrPip(t *testing.T) {
	only(t, "linux")
	for variable, dir := range map[string]string{"CUDA_HOME": "lib64", "CONDA_PREFIX": "lib", "VIRTUAL_ENV": "lib/python3.12/site-packages/nvidia/cu13/lib"} {
		for _, l := range []*Library{CUBLAS, CUBLASLt, NCCL} {
			m := newMachine(t)
			m.setenv(variable, "/prefix")
			path := m.install(filepath.Join("/prefix", dir, l.Files[0].Name()), 13000)
			assert.Equal(t, path, m.load(l).Path)
		}
	}
}

func TestCondasRuntimeComesWithItsLibrariesOnly(t *testing.T) {
	only(t, "linux")
	m := newMachine(t)
	m.setenv("CONDA_PREFIX", "/conda")
	m.setenv("CUDA_HOME", "/cuda")
	cxx := m.install("/conda/lib/libstdc++.so.6", 0)
	m.install(inToolkit("/cuda", Runtime, 13), 13000)
	m.install("/conda/lib/"+NVRTC.Files[0].Name(), 13000)

	m.load(Runtime)
	assert.Zero(t, ffi.Loaded(cxx), "for a library from elsewhere")

	none := m.host.loaded
	m.host.loaded = func(file string) uintptr { return map[string]uintptr{"libstdc++.so.6": 1}[file] }
	m.load(NVRTC)
	assert.Zero(t, ffi.Loaded(cxx), "if the process has one")

	m.host.loaded = none
	m.load(NVRTC)
	assert.NotZero(t, ffi.Loaded(cxx))
}
