package codeimage

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/codeimage/sample"
	"github.com/purecuda/purecuda/internal/ptx"
	"github.com/purecuda/purecuda/internal/testutil"
)

func read(t *testing.T, name string) *Image { return testutil.Must(Read(sample.File(name)))(t) }

func TestTargets(t *testing.T) {
	for name, c := range map[string]struct {
		description string
		gpus        []int
	}{
		"kernels.ptx":         {"PTX 8.0 for sm_50", []int{75, 80, 86, 90, 91, 100, 103, 120}},
		"cuda12-sm_90.cubin":  {"a cubin for sm_90", []int{90, 91}},
		"cuda12-sm_90a.cubin": {"a cubin for sm_90a", []int{90}},
		"cuda13-sm_90a.cubin": {"a cubin for sm_90a", []int{90}},
		"lz4.fatbin":          {"a fatbin with a cubin for sm_90 and PTX 8.0 for sm_50", []int{75, 80, 86, 90, 91, 100, 103, 120}},
		"others.fatbin":       {"a fatbin with a cubin for sm_80 and a cubin for sm_100f", []int{80, 86, 100, 103}},
	} {
		im := read(t, name)
		assert.Equal(t, c.description, im.String())
		var gpus []int
		for _, gpu := range []int{75, 80, 86, 90, 91, 100, 103, 120} {
			if !im.ForOtherGPUs(gpu) {
				gpus = append(gpus, gpu)
			}
		}
		assert.Equal(t, c.gpus, gpus, name)
	}
}

func TestContents(t *testing.T) {
	for _, c := range []struct {
		name      string
		gpu, pair int
		typed     bool
	}{
		{"kernels.ptx", 90, 24, true},
		{"cuda12-sm_90.cubin", 90, 24, false},
		{"cuda13-sm_90a.cubin", 90, 24, false},
		{"lz4.fatbin", 90, 24, false},
		{"lz4.fatbin", 80, 24, true},
		{"zstd.fatbin", 90, 20000, false},
		{"others.fatbin", 103, 24, false},
	} {
		param := func(size int, declared ptx.Type) Param {
			if !c.typed {
				declared = ""
			}
			return Param{size, declared}
		}
		assert.Equal(t, &Contents{
			Kernels: map[string]*Kernel{
				"put":   {Params: []Param{param(8, ptx.U64), param(8, ptx.F64), param(c.pair, ""), param(1, ptx.U8)}},
				"none":  {Params: []Param{}},
				"fixed": {Params: []Param{param(4, ptx.U32)}, Threads: [3]uint32{64, 2, 1}},
			},
			Variables: []string{"counter"},
			Linked:    !c.typed,
		}, read(t, c.name).Contents(c.gpu), "%s on sm_%d", c.name, c.gpu)
	}
	assert.Nil(t, read(t, "others.fatbin").Contents(90))
}

func TestRelocatableCode(t *testing.T) {
	for _, name := range []string{"caller.cubin", "caller.fatbin"} {
		c := read(t, name).Contents(90)
		assert.True(t, c.Relocatable, name)
		assert.ElementsMatch(t, []string{"base", "triple"}, c.Imports, name)
	}
	assert.Equal(t, []string{"triple"}, read(t, "caller.ptx").Contents(90).Imports)
}

// A later toolkit may record parameters in a form that is not known here.
func TestUnknownParametersAreNotGuessed(t *testing.T) {
	cubin := strings.ReplaceAll(string(sample.File("cuda13-sm_90a.cubin")), "\x04\x17\x0C\x00", "\x04\xF7\x0C\x00")
	c := testutil.Must(Read([]byte(cubin)))(t).Contents(90)
	assert.Contains(t, c.Kernels, "put")
	assert.Nil(t, c.Kernels["put"])
}

func TestFilesForTheCPU(t *testing.T) {
	elfFile := func(kind byte) string {
		header := append([]byte(elfMagic), make([]byte, 60)...)
		header[16], header[18] = kind, 62 // for amd64
		return string(header)
	}
	for data, want := range map[string]Kind{
		elfFile(1): Object, elfFile(3): Program, "!<arch>\n": Archive, "\x64\x86\x01\x00": Object, "__global__": Unknown,
	} {
		assert.Equal(t, want, testutil.Must(Read([]byte(data)))(t).Kind, "%q", data)
	}
}

func TestShortFilesAreRefused(t *testing.T) {
	for _, name := range []string{"cuda12-sm_90.cubin", "cuda13-sm_90a.cubin", "lz4.fatbin"} {
		data := sample.File(name)
		for n := 4; n < len(data); n += 1 + (len(data)-n)/16 {
			assert.ErrorContains(t, testutil.ErrOf(Read(data[:n])), "cut short", "%s at %d", name, n)
		}
	}
}

func TestPTXIsMadeASCII(t *testing.T) {
	const saved = "\uFEFF# 1 \"é.cu\"\r\n// \u2013\r\n.version\u00A08.0 // \x96\r.file 1 \"é.cu\" /* \u2028 */\x00junk"
	im := testutil.Must(Read([]byte(saved)))(t)
	assert.Equal(t, "\n\n.version 8.0 // ?\n.file 1 \"?.cu\" /*   */\x00", string(im.Data))

	_, err := Read([]byte(".version 8.0\nadd.s32 a, b, \u20131;"))
	assert.EqualError(t, err, "line 2: the character U+2013 '\u2013' is not ASCII, and is outside a comment")
}

func FuzzRead(f *testing.F) {
	for _, entry := range testutil.Must(os.ReadDir("sample/files"))(f) {
		f.Add(sample.File(entry.Name()))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		im, err := Read(data)
		if err != nil {
			return
		}
		require.Zero(t, im.Data[len(im.Data)-1])
		require.NotEmpty(t, im.String())
		for _, gpu := range []int{80, 90} {
			if im.Contents(gpu) != nil {
				require.False(t, im.ForOtherGPUs(gpu))
			}
		}
	})
}

// BenchmarkReadPTX is all that loading a large module costs besides the driver's own work.
func BenchmarkReadPTX(b *testing.B) {
	const line = "\tld.global.v2.u32 {%r1, %r2}, [%rd1+8]; // a comment\n\tadd.s32 %r3, %r1, %r2;\n\tmul.wide.s32 %rd2, %r3, 4;\n"
	data := []byte(strings.Replace(string(sample.File("kernels.ptx")), "\tret;", strings.Repeat(line, 10_000), 1))
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		require.Len(b, testutil.Must(Read(data))(b).Contents(90).Kernels, 3)
	}
}

// The driver judges a corrupt image, so reading one must neither panic nor hang.
func TestCorruptImagesAreSurvived(t *testing.T) {
	for name, gpu := range map[string]int{"lz4.fatbin": 90, "others.fatbin": 80, "caller.fatbin": 90, "cuda13-sm_90a.cubin": 90} {
		random := rand.New(rand.NewPCG(1, 2))
		unreadable := 0
		for range 300 {
			data := sample.File(name)
			for range 4 {
				data[random.IntN(len(data))] = byte(random.Uint32())
			}
			if im, err := Read(data); err != nil || im.Contents(gpu) == nil {
				unreadable++
			}
		}
		assert.Positive(t, unreadable, "no damage to %s was noticed", name)
	}
}

func TestLZ4(t *testing.T) {
	const overlapping = "\x2Fab\x02\x00\x01\x10c" // "ab", 20 bytes from 2 back, "c"
	assert.Equal(t, strings.Repeat("ab", 11)+"c", string(decodeLZ4([]byte(overlapping), 23)))
	assert.Nil(t, decodeLZ4([]byte(overlapping), 21), "over the limit")
	for _, corrupt := range []string{"\x30ab", "\x10a\x00\x00", "\x10a\x02\x00", "\xF0\xFF\xFF"} {
		assert.Nil(t, decodeLZ4([]byte(corrupt), 100), "%q", corrupt)
	}
}
