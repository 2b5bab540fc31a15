package driver_test

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/codeimage/sample"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

const ptxHeader = ".version 7.0\n.target sm_50\n.address_size 64\n"

var oneThread = driver.Cover(1, 1)

// put stands in for the sample kernel of that name, where the image is a cubin.
var put = cudatest.Kernel("put", func(_ cudatest.Grid, out []float64, value float64, _ [3]uint64, _ uint8) { out[0] = value })

// hopper returns a device that the sample cubins run on.
func hopper(t *testing.T, options ...cudatest.Option) *driver.Device {
	dev := cudatest.Device(t, options...)
	if testutil.Must(dev.Info())(t).Capability.Major != 9 {
		t.Skip("the images are for compute capability 9.0")
	}
	return dev
}

func load(t *testing.T, dev *driver.Device, image []byte) *driver.Module {
	t.Helper()
	m, err := dev.LoadModule(image)
	require.NoError(t, err)
	return m
}

func TestPTXAsPeopleSaveIt(t *testing.T) {
	dev := cudatest.Device(t)
	text := "// one \u2013 é\n" + string(sample.File("kernels.ptx")) + ".file 1 \"é.cu\"\n"
	utf16 := func(order unicode.Endianness) string {
		return testutil.Must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text))(t)
	}
	for name, saved := range map[string]string{
		"UTF-8":             text,
		"UTF-8 with a mark": "\uFEFF" + text,
		"UTF-16 LE":         utf16(unicode.LittleEndian),
		"UTF-16 BE":         utf16(unicode.BigEndian),
		"Windows-1252":      strings.NewReplacer("\u2013", "\x96", "é", "\xE9").Replace(text),
		"CR LF":             strings.ReplaceAll(text, "\n", "\r\n") + "\x1A",
		"CR":                strings.ReplaceAll(text, "\n", "\r"),
		"pasted":            strings.ReplaceAll(text, "\t", "\u00A0"),
		"preprocessed":      "# 1 \"kernels.ptx\"\n" + text,
		"from C":            text + "\x00",
	} {
		m, err := dev.LoadModule([]byte(saved))
		if assert.NoError(t, err, name) {
			assert.Equal(t, []string{"fixed", "none", "put"}, testutil.Must(m.KernelNames())(t), name)
		}
	}

	_, err := dev.LoadModule([]byte(utf16(unicode.LittleEndian)[2:]))
	assert.ErrorContains(t, err, "UTF-16 without a byte-order mark")
	_, err = dev.LoadModule([]byte(ptxHeader + ".entry k() {\x00 ret; }"))
	assert.ErrorContains(t, err, "line 4 has a zero byte")
	_, err = dev.LoadModule([]byte(ptxHeader + ".global .s32 x = \u20131;"))
	assert.ErrorIs(t, err, driver.ErrInvalid)
	assert.ErrorContains(t, err, "line 4: the character U+2013")
}

// Asking the driver for parameters ends in an error, which compute-sanitizer counts.
func TestParametersComeFromTheImage(t *testing.T) {
	for _, version := range []int{0, 4} {
		dev := cudatest.Simulated(t, put, cudatest.DriverVersion(12, version))
		s := gputest.Stream(t, dev)
		out := gputest.Upload(t, s, []float64{0})
		for _, name := range []string{"kernels.ptx", "cuda12-sm_90.cubin", "cuda13-sm_90a.cubin", "lz4.fatbin"} {
			k := testutil.Must(load(t, dev, sample.File(name)).Kernel("put"))(t)
			assert.ErrorContains(t, s.Launch(k, oneThread, out, 1.5), "2 arguments for a kernel that takes 4", name)
			assert.ErrorContains(t, s.Launch(k, oneThread, out, 1.5, [2]uint64{}, true), "16 bytes, but the kernel takes 24", name)
		}
		assert.Zero(t, cudatest.SimulatorOf(dev).Calls("cuFuncGetParamInfo"))
	}
}

func TestTheSimulatorSaysWhatToDoAboutMachineCode(t *testing.T) {
	_, err := load(t, cudatest.Simulated(t), sample.File("cuda12-sm_90.cubin")).Kernel("none")
	assert.ErrorContains(t, err, `cannot run the machine code of kernel "none": load PTX instead`)
}

func TestBinaryImagesRun(t *testing.T) {
	dev := hopper(t, put)
	s := gputest.Stream(t, dev)
	for _, name := range []string{"cuda12-sm_90.cubin", "cuda12-sm_90a.cubin", "lz4.fatbin"} {
		m, out := load(t, dev, sample.File(name)), gputest.Upload(t, s, []float64{0})
		assert.Equal(t, []string{"fixed", "none", "put"}, testutil.Must(m.KernelNames())(t), name)
		require.NoError(t, s.Launch(testutil.Must(m.Kernel("put"))(t), oneThread, out, 1.5, [3]uint64{}, true))
		assert.Equal(t, []float64{1.5}, gputest.Download(t, s, out), name)
	}
}

func TestParametersOfAnUnknownFormatComeFromTheDriver(t *testing.T) {
	dev := cudatest.Simulated(t, put)
	cubin := strings.ReplaceAll(string(sample.File("cuda13-sm_90a.cubin")), "\x04\x17\x0C\x00", "\x04\xF7\x0C\x00")
	k := testutil.Must(load(t, dev, []byte(cubin)).Kernel("put"))(t)
	assert.ErrorContains(t, gputest.Stream(t, dev).Launch(k, oneThread), "takes 4, of sizes [8 8 24 1]")
}

func TestArgumentTypes(t *testing.T) {
	dev := cudatest.Device(t)
	s := gputest.Stream(t, dev)
	buffer := gputest.Upload(t, s, []float32{0})
	type meters float32
	type vector struct{ M, X, Y float32 }
	for _, c := range []struct {
		param string
		arg   any
		want  string // "" if it is accepted
	}{
		{".f64 p", 2.0, ""},
		{".f64 p", uint64(1), ""},
		{".f32 p", meters(2), ""},
		{".f32 p", struct{ float32 }{2}, ""},
		{".b32 p", float32(2), ""},
		{".b32 p", int32(2), ""},
		{".s32 p", uint32(2), ""},
		{".u32 p", int32(-2), ""},
		{".u64 p", buffer, ""},
		{".align 4 .b8 p[4]", float32(2), ""},

		{".f64 p", int64(2), "is an integer, but the kernel takes a floating-point number (.f64); convert it to float64"},
		{".f32 p", 2, "convert it to float32"},
		{".f32 p", int32(2), "convert it to float32"},
		{".f32 p", 2.0, "convert it to float32"},
		{".f32 p", uint64(2), "convert it to float32"},
		{".f64 p", float32(2), "convert it to float64"},
		{".f64 p", buffer, "check the order of the arguments"},
		{".u32 p", float32(2), "is a floating-point number, but the kernel takes an integer or an address (.u32); convert it to int32"},
		{".u64 p", 2.0, "convert it to int64"},
		{".u16 p", uint(2), "convert it to uint16"},
		{".u64 p", int32(2), "convert it to int64"},
		{".b32 p", int64(2), "to int32 if the kernel declares an integer, or to float32 if"},
		{".align 8 .b8 p[16]", vector{}, "a float2 is aligned to 8 bytes"},
	} {
		m := load(t, dev, []byte(ptxHeader+".entry k(.param "+c.param+") { ret; }"))
		err := s.Launch(testutil.Must(m.Kernel("k"))(t), oneThread, c.arg)
		if c.want == "" {
			assert.NoError(t, err, "%T for %s", c.arg, c.param)
		} else if assert.ErrorIs(t, err, driver.ErrInvalid, "%T for %s", c.arg, c.param) {
			assert.ErrorContains(t, err, c.want)
		}
	}
}

func TestMisspeltNames(t *testing.T) {
	text := ptxHeader + ".visible .global .u32 counter;"
	for _, name := range strings.Fields("a b c d e f g h i j scale32 transpose _ZN7filters4blurIfEEvPT_") {
		text += ".visible .entry " + name + "() { ret; }"
	}
	m := load(t, cudatest.Device(t), []byte(text))
	for name, want := range map[string]string{
		"scale":                "kernels are scale32, a, c, e, b, d, f, g, h, i and 3 more)",
		"Tranpsose":            "kernels are transpose, ",
		"filters::blur<float>": "kernels are _ZN7filters4blurIfEEvPT_, ",
	} {
		_, err := m.Kernel(name)
		assert.ErrorIs(t, err, cu.ErrorNotFound)
		require.ErrorContains(t, err, want)
		assert.Equal(t, strings.Contains(name, "blur"), strings.Contains(err.Error(), `extern "C"`), "%v", err)
	}
	assert.ErrorContains(t, testutil.ErrOf(m.Global("count")), "the module's variables are counter")

	require.NoError(t, m.Close())
	assert.ErrorIs(t, testutil.ErrOf(m.KernelNames()), driver.ErrClosed)
}

func TestRequiredBlockSize(t *testing.T) {
	dev := cudatest.Device(t)
	s := gputest.Stream(t, dev)
	k := testutil.Must(load(t, dev, sample.File("kernels.ptx")).Kernel("fixed"))(t)
	assert.ErrorContains(t, s.Launch(k, driver.Cover(256, 256), uint32(0)), "blocks of exactly 64×2×1 threads")
	assert.NoError(t, s.Launch(k, driver.LaunchConfig{Grid: driver.Dim{X: 1}, Block: driver.Dim{X: 64, Y: 2}}, uint32(0)))
	assert.Equal(t, 128, testutil.Must(k.Occupancy(0, 0))(t).Threads)
}

func TestWrongImagesAreNamed(t *testing.T) {
	dev := hopper(t)
	_, err := dev.LoadModule(sample.File("others.fatbin"))
	assert.ErrorIs(t, err, cu.ErrorNoBinaryForGpu)
	assert.ErrorContains(t, err, "a fatbin with a cubin for sm_80 and a cubin for sm_100f; the GPU is sm_90")

	_, err = dev.LoadModule([]byte("!<arch>\n"))
	assert.ErrorContains(t, err, "the image is a static library")
	if runtime.GOOS == "linux" && runtime.GOARCH == "amd64" {
		_, err = dev.LoadModule(testutil.Must(os.ReadFile("/bin/true"))(t))
		assert.ErrorContains(t, err, "the image is a program or shared library for the CPU")
	}
}

func TestRelocatableCodeNeedsLinking(t *testing.T) {
	dev := hopper(t)
	for _, name := range []string{"caller.ptx", "caller.cubin", "caller.fatbin"} {
		m, err := dev.LoadModule(sample.File(name))
		if err == nil {
			_, err = m.Kernel("caller")
		}
		require.ErrorContains(t, err, "needs linking", name)
		assert.ErrorContains(t, err, "triple")
		assert.NotRegexp(t, "mangles|architecture", err.Error())
	}
}

func TestLinkModule(t *testing.T) {
	dev := hopper(t)
	s := gputest.Stream(t, dev)
	callers := []string{"caller.ptx"}
	if !dev.Simulated() {
		callers = append(callers, "caller.cubin", "caller.fatbin")
	}
	for _, name := range callers {
		m, err := dev.LinkModule([][]byte{sample.File(name), sample.File("callee.ptx"), sample.File("kernels.ptx")})
		require.NoError(t, err, name)
		assert.Equal(t, []string{"caller", "fixed", "none", "put"}, testutil.Must(m.KernelNames())(t))
		out := gputest.Upload(t, s, []uint32{0})
		require.NoError(t, s.Launch(testutil.Must(m.Kernel("caller"))(t), oneThread, out))
		assert.Equal(t, []uint32{42}, gputest.Download(t, s, out), name)
		assert.ErrorContains(t, s.Launch(testutil.Must(m.Kernel("put"))(t), oneThread, out, int64(2), [3]uint64{}, true), "convert it to float64")
	}
}

func TestLinkErrors(t *testing.T) {
	dev := hopper(t)
	caller := sample.File("caller.ptx")
	launches := []byte(ptxHeader + ".extern .func __cudaCDP2LaunchDeviceV2(); .visible .entry k() { call __cudaCDP2LaunchDeviceV2; }")
	for _, c := range []struct {
		images [][]byte
		is     error
		want   string
	}{
		{nil, driver.ErrInvalid, "no images"},
		{[][]byte{caller}, driver.ErrInvalid, "ndefined reference to '"},
		{[][]byte{launches}, driver.ErrInvalid, "libcudadevrt.a"},
		{[][]byte{caller, nil}, driver.ErrInvalid, "image 2: the image is empty"},
		{[][]byte{[]byte("__global__")}, driver.ErrInvalid, "cannot be linked"},
		{[][]byte{sample.File("lz4.fatbin")}, driver.ErrInvalid, "compile it with -rdc=true"},
		{[][]byte{sample.File("others.fatbin")}, cu.ErrorNoBinaryForGpu, "sm_100f"},
		{[][]byte{[]byte(ptxHeader + "junk")}, cu.ErrorInvalidPtx, "junk"},
	} {
		_, err := dev.LinkModule(c.images)
		assert.ErrorIs(t, err, c.is, c.want)
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "nvidia_uvm")
	}

	_, err := cudatest.Simulated(t).LinkModule([][]byte{sample.File("caller.cubin")})
	assert.ErrorContains(t, err, "the simulator cannot link")
}

func TestManagedVariable(t *testing.T) {
	dev := cudatest.Device(t)
	s := gputest.Stream(t, dev)
	m := load(t, dev, []byte(ptxHeader+".visible .global .attribute(.managed) .u32 pair[2] = {7, 8}; .visible .global .u32 plain;"))
	pair := testutil.Must(alloc.View[uint32](testutil.Must(m.Global("pair"))(t)))(t)
	assert.Equal(t, alloc.ManagedMemory, pair.Kind())
	host := testutil.Must(pair.Slice(1, 2).Host())(t)
	assert.Equal(t, []uint32{8}, host)
	host[0] = 9
	assert.Equal(t, []uint32{7, 9}, gputest.Download(t, s, pair))
	assert.NoError(t, pair.Prefetch(s, alloc.OnHost()))

	plain := testutil.Must(alloc.View[uint32](testutil.Must(m.Global("plain"))(t)))(t)
	assert.Equal(t, alloc.DeviceMemory, plain.Kind())
	assert.Error(t, testutil.ErrOf(plain.Host()))

	require.NoError(t, m.Close())
	assert.ErrorIs(t, testutil.ErrOf(pair.Host()), driver.ErrClosed)
}
