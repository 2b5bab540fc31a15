package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/nvrtctest"
)

func TestCUDALaunchers(t *testing.T) {
	nvrtctest.Need(t)
	dir := newModule(t, "cuda")
	status, stderr := cudagen("-nvrtc", "-std=c++17", dir, filepath.Join(dir, "kernels.cu"))
	require.Zero(t, status, stderr)
	text := read(t, dir, goFileName)
	for _, want := range []string{
		"launchScale(s *driver.Stream, config driver.LaunchConfig, x alloc.Buffer[float32], a float32, n int32)",
		"out alloc.Buffer[float64], params params, more alloc.Buffer[params], typeArg uint8, rangeArg uint64)",
		"arg1 bool, arg2 uint8, arg3 [2]int16, arg4 alloc.Buffer[[4]uint32], arg5 alloc.Buffer[byte], " +
			"arg6 alloc.Buffer[cu.DevicePtr], arg7 alloc.Buffer[[4]float32], arg8 tile.TensorMap)",
	} {
		assert.Contains(t, text, want)
	}
	assert.Equal(t, "[2 4 6] [-111111]\n", goRun(t, dir))
}

func TestCUDAMistakesAreExplained(t *testing.T) {
	nvrtctest.Need(t)
	const kernel = "; __global__ void k(S s) {}"
	for _, c := range []struct{ inC, inGo, want string }{
		{"struct S { int a; }" + kernel, "", "kernel k: parameter s: declare a Go struct called S"},
		{"struct S { int rows, cols; }" + kernel, "type S struct{ Cols, Rows int32 }", "S.Cols: it is at byte 0 in Go and 4 in C"},
		{"struct S { int a; float2 b; }" + kernel, "type S struct{ A int32; B [2]float32 }", "at byte 4 in Go and 8 in C; if no field is missing or out of order, add _ [4]byte before it"},
		{"struct S { int a; }" + kernel, "type S struct{ A int }", "S.A: it is int in Go and int in C"},
		{"struct S { int a; }" + kernel, "type S struct{ A float32 }", "S.A: it is float32 in Go and int in C"},
		{"struct S { int a[3]; }" + kernel, "type S struct{ A [2]int32 }", "it is [2]int32 in Go and int[3] in C"},
		{"struct S { int a, b; }" + kernel, "type S struct{ A int32 }", "S has 4 bytes in Go and 8 in C"},
		{"struct S { int a; }" + kernel, "type S struct{ B int32 }", "S.B: the C struct has no field of that name"},
		{"struct S { int* p; }" + kernel, "type S struct{ P *int32 }", "an address is a cu.DevicePtr"},
		{"struct T { short x; }; struct S { T t[2]; }" + kernel, "type S struct{ T [2]struct{ X uint16 } }", "X: it is uint16 in Go and short in C"},
		{"template <class T> struct V { T x; }; using S = V<int>" + kernel, "", "has no form in Go"},
		{"template <int> __global__ void k() {} template __global__ void k<1>();", "", "instance of a template"},
		{"__global__ void k(int) {} __global__ void k(float) {}", "", "k is overloaded"},
		{"__global__ void a_b() {} __global__ void aB() {}", "", "need the name launchAB"},
		{"__device__ void f() {}", "", "there is no __global__ function"},
		{"\n__global__ void k() { nothing; }", "", "k.cu(2): error"},
	} {
		dir := t.TempDir()
		write(t, dir, "k.cu", c.inC)
		_, err := generateSource(t, c.inGo, cudaFile{filepath.Join(dir, "k.cu"), defaultCapability})
		assert.ErrorContains(t, err, c.want, c.inC)
	}
}

func TestCUDABesideGo(t *testing.T) {
	nvrtctest.Need(t)
	dir := t.TempDir()
	write(t, dir, "a b.cu", "\ufeffnamespace { __global__ void hidden(int n) {} }\r\nstatic __global__ void local(long long n) {}\r\n// no line end")
	files, err := generateSource(t, "//cuda:kernel\nfunc f(t kernel.Thread) {}\nvar _, _ = launchHidden, launchLocal", cudaFile{filepath.Join(dir, "a b.cu"), 90})
	require.NoError(t, err)
	assert.Contains(t, string(files["zkernels_a_b_cu.ptx"]), ".target sm_90")
	assert.Contains(t, string(files[goFileName]), `{Name: "f", Image: 1,`)
}

func FuzzMangledNames(f *testing.F) {
	for mangled, want := range map[string]string{
		"f": "float", "PA4_PN2ns1SE": "ns::S*[4]*", "6float4": "float4", "1VIiE": "1VIiE", "99x": "99x", "N1a": "N1a",
	} {
		assert.Equal(f, want, parseType(mangled, "").String())
		f.Add(mangled)
	}
	f.Add(strings.Repeat("P", 1000))
	f.Fuzz(func(t *testing.T, mangled string) {
		_ = parseType(mangled, "").String()
		name, rest := cutName(mangled)
		assert.True(t, strings.HasSuffix(mangled, rest))
		assert.LessOrEqual(t, len(name), 2*len(mangled))
	})
}
