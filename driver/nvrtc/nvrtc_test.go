package nvrtc

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/nvrtctest"
)

const scale = `template <class T> __global__ void scale(T* x, T a) { x[threadIdx.x] *= a; }`

func files(pairs ...string) fs.FS {
	fsys := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		fsys[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return fsys
}

func TestCompiledKernelsRun(t *testing.T) {
	dev := cudatest.GPU(t)
	nvrtctest.Need(t)
	prog, err := Compile(dev, scale, Names("scale<float>", "scale<int>"))
	require.NoError(t, err)
	mod, err := dev.LoadModule(prog.Image)
	require.NoError(t, err)
	k, err := mod.Kernel(prog.Names["scale<int>"])
	require.NoError(t, err)
	s := gputest.Stream(t, dev)
	x := gputest.Upload(t, s, []int32{1, 2, 3})
	require.NoError(t, s.Launch(k, driver.Cover(3, 3), x, int32(7)))
	assert.Equal(t, []int32{7, 14, 21}, gputest.Download(t, s, x))
}

func TestCompileTargetsTheDevice(t *testing.T) {
	version := nvrtctest.Need(t)
	got, err := Version()
	require.NoError(t, err)
	assert.Equal(t, version, 1000*got.Major+10*got.Minor)

	same := cudatest.DriverVersion(got.Major, got.Minor)
	for major, target := range map[int]string{8: "compute_80", 9: "compute_90a"} {
		dev := cudatest.Simulated(t, cudatest.ComputeCapability(major, 0), same)
		prog, err := Compile(dev, scale, Names("scale<float>"))
		require.NoError(t, err)
		assert.Equal(t, target, prog.Target)
		assert.Equal(t, map[string]string{"scale<float>": "_Z5scaleIfEvPT_S0_"}, prog.Names)
		module, err := dev.LoadModule(prog.Image)
		require.NoError(t, err)
		_, err = module.Kernel(prog.Names["scale<float>"])
		assert.NoError(t, err, "the simulator can run it")

		prog, err = CompileFor(strings.Replace(target, "compute", "sm", 1), scale)
		require.NoError(t, err)
		assert.True(t, bytes.HasPrefix(prog.Image, []byte("\x7fELF")))
		_, err = dev.LoadModule(prog.Image)
		assert.NoError(t, err)
	}
}

func TestChooseTarget(t *testing.T) {
	old, recent := []int{50, 80, 86, 90}, []int{75, 80, 86, 90, 100, 120}
	for _, c := range []struct {
		compiler compiler
		gpu      gpu
		want     string
	}{
		{compiler{12080, recent}, gpu{12000, 86, false}, "sm_86"},
		{compiler{12000, old}, gpu{13000, 90, false}, "sm_90a"},
		{compiler{12000, old}, gpu{13000, 120, false}, "compute_90"},
		{compiler{12090, recent}, gpu{12080, 89, false}, "sm_86"},
		{compiler{13000, recent}, gpu{13000, 90, true}, "compute_90a"},
		{compiler{12090, recent}, gpu{12080, 80, true}, "sm_80"},
	} {
		got, err := chooseTarget(c.compiler, c.gpu)
		assert.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
	for _, c := range []struct {
		compiler compiler
		gpu      gpu
		want     string
	}{
		{compiler{13000, recent}, gpu{12040, 90, false}, "a CUDA 12.4 driver cannot load what NVRTC 13.0 makes"},
		{compiler{13000, recent}, gpu{13000, 70, false}, "no longer compiles for sm_70"},
		{compiler{12090, recent}, gpu{12080, 110, false}, "its PTX is too new"},
	} {
		_, err := chooseTarget(c.compiler, c.gpu)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestHeadersResolveAsInC(t *testing.T) {
	nvrtctest.Need(t)
	first := files(
		"lib/a.h", "#pragma once\n#include \"b.h\"\n  #  include \"../c.h\"\n#include <b.h>\nconstexpr int a = inner + c + outer;",
		"lib/b.h", "\ufeff#include \"./a.h\"\nconstexpr int inner = 1;",
		"b.h", "constexpr int outer = 20;",
		"d.h/unrelated", "\x00",
	)
	second := files("b.h", "#error shadowed", "c.h", "constexpr int c = 300;", "d.h", "constexpr int d = 4000;")
	prog, err := CompileFor("compute_80", `
		#include "lib/a.h"
		#include "lib/../lib/a.h"
		#include "d.h"
		#if 0
		#include "absent.h"
		#endif
		extern "C" __global__ void k(int* p) { *p = a + d + MORE; }`, Headers(first), Headers(second), Flags("-DMORE=50000"))
	require.NoError(t, err)
	assert.Contains(t, string(prog.Image), "54321")
	assert.NotContains(t, string(prog.Image), "\x00")
}

func TestTheLogIsKept(t *testing.T) {
	nvrtctest.Need(t)
	prog, err := CompileFor("sm_80", "__global__ void k() { int idle; }")
	require.NoError(t, err)
	assert.Regexp(t, `kernel\.cu\(1\): warning.*"idle"`, prog.Log)

	for _, c := range []struct {
		target, source string
		option         Option
		want           string
	}{
		{"sm_80", "\n__global__ void k() { oops; }", File("mine.cu"), `mine\.cu\(2\): error.*"oops"`},
		{"sm_80", `#include "lib/a.h"`, Headers(files("lib/a.h", "\n\noops")), `lib/a\.h\(3\): error`},
		{"sm_80", `#include "absent.h"`, nil, `cannot open source file "absent.h"`},
		{"sm_80", scale, Names("shift<int>"), `"shift" is undefined`},
		{"sm_80", scale, Flags("--no-such-flag"), `no-such-flag`},
		{"sm_11", scale, nil, `gpu-architecture`},
	} {
		_, err := CompileFor(c.target, c.source, c.option)
		var rejected *CompileError
		require.ErrorAs(t, err, &rejected)
		assert.Regexp(t, c.want, rejected.Log)
		assert.Regexp(t, c.want, err.Error())
	}

	_, err = CompileFor("sm_80", scale, Flags("-dlto"))
	assert.ErrorContains(t, err, "nothing that a driver can load")
}

type forbidden struct{}

func (forbidden) Open(string) (fs.File, error) { return nil, fs.ErrPermission }

func TestBadRequestsAreRefused(t *testing.T) {
	try := func(target, source string, options ...Option) error {
		_, err := CompileFor(target, source, options...)
		return err
	}
	_, noDevice := Compile(nil, scale)
	for want, err := range map[string]error{
		"device is nil":                          noDevice,
		"not like sm_80":                         try("80", scale),
		"give that to CompileFor":                try("sm_80", scale, Flags("-arch=sm_90")),
		"Headers is nil":                         try("sm_80", scale, Headers(nil)),
		"the source has a zero byte at offset 1": try("sm_80", " \x00"),
		"the header a has a zero byte":           try("sm_80", "#include <a>", Headers(files("a", "\x00"))),
		"a flag has a zero byte":                 try("sm_80", scale, Flags("\x00")),
		"a name expression has a zero byte":      try("sm_80", scale, Names("\x00")),
	} {
		assert.ErrorIs(t, err, driver.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
	assert.ErrorIs(t, try("sm_80", "#include <a>", Headers(forbidden{})), fs.ErrPermission)
}

func TestWithoutTheLibrary(t *testing.T) {
	_, err := Version()
	if err == nil {
		t.Skip("NVRTC is installed")
	}
	assert.ErrorIs(t, err, driver.ErrUnavailable)
	_, err = CompileFor("sm_80", scale)
	assert.ErrorIs(t, err, driver.ErrUnavailable)
	_, err = Compile(cudatest.Simulated(t), scale)
	assert.ErrorIs(t, err, driver.ErrUnavailable)
}

func TestConcurrentCompilations(t *testing.T) {
	nvrtctest.Need(t)
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			n := fmt.Sprint(987650 + i)
			prog, err := CompileFor("compute_80", "__global__ void k(int* p) { *p = "+n+"; }")
			if assert.NoError(t, err) {
				assert.Contains(t, string(prog.Image), n)
			}
		})
	}
	wg.Wait()
}

func TestKernelsLaunchKernels(t *testing.T) {
	dev := cudatest.GPU(t)
	nvrtctest.Need(t)
	runtime, err := DeviceRuntime()
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip(err)
	}
	require.NoError(t, err)
	prog, err := Compile(dev, `
		__global__ void child(int* p) { p[threadIdx.x] = 40 + threadIdx.x; }
		extern "C" __global__ void parent(int* p) { child<<<1, 3>>>(p); }`, Flags("-rdc=true"))
	require.NoError(t, err)

	mod, err := dev.LoadModule(prog.Image)
	if err == nil {
		_, err = mod.Kernel("parent")
	}
	assert.ErrorContains(t, err, "nvrtc.DeviceRuntime")

	mod, err = dev.LinkModule([][]byte{prog.Image, runtime})
	require.NoError(t, err)
	parent, err := mod.Kernel("parent")
	require.NoError(t, err)
	s := gputest.Stream(t, dev)
	x := gputest.Upload(t, s, []int32{0, 0, 0})
	require.NoError(t, s.Launch(parent, driver.Cover(1, 1), x))
	assert.Equal(t, []int32{40, 41, 42}, gputest.Download(t, s, x))
}
