package nvrtc

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/purecuda/purecuda/internal/nvrtctest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// folder makes a folder with the given files, as pairs of a name and a text.
func folder(t *testing.T, pairs ...string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, files(pairs...)))
	return dir
}

func TestIncludesFindTheRightFile(t *testing.T) {
	nvrtctest.Need(t)
	const right, wrong = "#pragma once\nconstexpr int answer = 42;", "#error the wrong file"
	disk := Flags("-I" + folder(t,
		"outer.h", `#include "inner.h"`, "inner.h", right, "asks.h", "#include <supplied.h>", "both.h", wrong, "asks_both.h", "#include <both.h>"))
	for name, c := range map[string]struct {
		source  string
		options []Option
	}{
		"beside the source": {`#include "a.h"`, []Option{File("src/k.cu"), Headers(files("a.h", wrong, "src/a.h", right))}},
		"beside, in its own file system": {`#include "lib/b.h"`,
			[]Option{Headers(files("lib/a.h", wrong)), Headers(files("lib/a.h", right, "lib/b.h", `#include "a.h"`))}},
		"comments in the directive": {"/* a */ # /* b */ include /* c */ \\\n \"a.h\"", []Option{Headers(files("a.h", right))}},
		"not in comments or strings": {"/*\n#include \"bad.h\"\n*/ // #include \"bad.h\"\n#include \"a.h\"\nstatic_assert(sizeof(R\"(\n#include <a.h>)\") == 16, \"\");",
			[]Option{Headers(files("a.h", right, "bad.h", "\x00"))}},
		"backslashes":       {`#include "lib\a.h"`, []Option{Headers(files("lib/a.h", right))}},
		"a file in the way": {`#include "lib/a.h"`, []Option{Headers(os.DirFS(folder(t, "lib", wrong))), Headers(files("lib/a.h", right))}},
		"named by a macro": {`#include "lib/b.h"` + "\n#include \"lib/a.h\"",
			[]Option{Headers(files("a.h", wrong, "lib/a.h", right, "lib/b.h", "#define A \"a.h\"\n#include A"))}},
		"named by a flag": {"", []Option{Flags("--pre-include=a.h"), Headers(files("a.h", right))}},
		"include_next": {"#include <a.h>",
			[]Option{Headers(files("a.h", "#include_next <a.h>")), Headers(files("a.h", right))}},
		"include_next to disk":       {"#include <inner.h>", []Option{disk, Headers(files("inner.h", "#include_next <inner.h>"))}},
		"from a header on disk":      {"#include <asks.h>", []Option{disk, Headers(files("supplied.h", right))}},
		"before -I":                  {"#include <both.h>\n#include <asks_both.h>", []Option{disk, Headers(files("both.h", right))}},
		"beside a header on disk":    {"#include \"inner.h\"\n#include <outer.h>", []Option{disk, Headers(files("inner.h", "// unrelated"))}},
		"a header's own path":        {"#include <lib/a.h>", []Option{Headers(files("lib/a.h", right+"\nstatic_assert(__LINE__ == 3 && sizeof(__FILE__) == 8, \"\");"))}},
		"joined files, and a Ctrl-Z": {"// one\n\uFEFF#include \"a.h\"", []Option{Headers(files("a.h", right+"\r\n\x1A"))}},
	} {
		_, err := CompileFor("compute_80", c.source+"\nstatic_assert(answer == 42, \"\");", c.options...)
		assert.NoError(t, err, name)
	}
}

func TestHasInclude(t *testing.T) {
	if nvrtctest.Need(t) < 13000 {
		t.Skip("an older NVRTC looks only on disk for __has_include")
	}
	_, err := CompileFor("compute_80", "#if !__has_include(\"a.h\") || __has_include(<b.h>)\n#error\n#endif", Headers(files("a.h", "")))
	assert.NoError(t, err)
}

func TestSourceAsPeopleSaveIt(t *testing.T) {
	nvrtctest.Need(t)
	const source, header = "// \u2013\n#include \"a.h\"\nextern \"C\" __global__ void k(int* p) { *p = \\\n N; }\n", "// é\n#define N 54321\n"
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			return testutil.Must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s))(t)
		}
	}
	want := testutil.Must(CompileFor("compute_80", source, Headers(files("a.h", header))))(t)
	for name, save := range map[string]func(string) string{
		"UTF-8 with a mark": func(s string) string { return "\uFEFF" + s },
		"UTF-16 LE":         utf16(unicode.LittleEndian),
		"UTF-16 BE":         utf16(unicode.BigEndian),
		"Windows-1252":      strings.NewReplacer("\u2013", "\x96", "é", "\xE9").Replace,
		"CR LF":             strings.NewReplacer("\n", "\r\n").Replace,
		"CR":                strings.NewReplacer("\n", "\r").Replace,
	} {
		got, err := CompileFor("compute_80", save(source), Headers(files("a.h", save(header))))
		if assert.NoError(t, err, name) {
			assert.Equal(t, string(want.Image), string(got.Image), name)
		}
	}
	_, err := CompileFor("compute_80", utf16(unicode.LittleEndian)(source)[2:])
	assert.ErrorContains(t, err, "UTF-16 without a byte-order mark")
}

func TestToolkitHeaders(t *testing.T) {
	nvrtctest.Need(t)
	if len(loadedToolkit().includeDirs()) == 0 {
		require.Empty(t, os.Getenv("PURECUDA_REQUIRE_HEADERS"), "the toolkit's headers were not found")
		_, err := CompileFor("sm_80", "#include <cuda_fp16.h>")
		assert.ErrorContains(t, err, "The toolkit's headers were not found")
		assert.ErrorContains(t, err, "cuda-cudart-dev")
		return
	}
	_, err := CompileFor("compute_80", `
		#include <cuda_fp16.h>
		#include <cooperative_groups.h>
		#include <cuda/std/cstdint>
		#include <mma.h>
		__global__ void k(__half* x) { x[cooperative_groups::this_grid().thread_rank()] = __float2half(cuda::std::int32_t(1)); }`)
	if err != nil && os.Getenv("PURECUDA_REQUIRE_HEADERS") == "" { // pip may have installed only some of them
		assert.ErrorContains(t, err, "nvidia-cuda-cccl")
		return
	}
	assert.NoError(t, err)
}

func TestStandardHeadersHaveAdvice(t *testing.T) {
	nvrtctest.Need(t)
	_, err := CompileFor("sm_80", "#include <cstdint>")
	assert.ErrorContains(t, err, "<cuda/std/cstdint>")
}

func TestToolkitLayouts(t *testing.T) {
	const fp16, std, crt = "/cuda_fp16.h", "/cuda/std/cstdint", "/crt/host_defines.h"
	for name, c := range map[string]struct {
		library string
		ours    []string // a header in each folder that must be found
		others  []string
	}{
		"toolkit":            {"targets/x86_64-linux/lib/nvrtc", []string{"targets/x86_64-linux/include" + fp16, "targets/x86_64-linux/include/cccl" + std}, nil},
		"conda, not linked":  {"lib/nvrtc", []string{"targets/sbsa-linux/include" + fp16}, []string{"include/zlib.h"}},
		"Debian":             {"usr/lib/x86_64-linux-gnu/nvrtc", []string{"usr/include" + fp16}, nil},
		"Debian, no headers": {"usr/lib/x86_64-linux-gnu/nvrtc", nil, []string{"usr/include/stdint.h"}},
		"Windows, CUDA 13":   {"bin/x64/nvrtc", []string{"include" + fp16, "include/cccl" + std}, nil},
		"conda on Windows":   {"Library/bin/nvrtc", []string{"Library/include" + fp16, "Library/include/targets/x64" + std}, nil},
		"pip, CUDA 12": {"nvidia/cuda_nvrtc/lib/nvrtc",
			[]string{"nvidia/cuda_cccl/include" + std, "nvidia/cuda_nvcc/include" + crt, "nvidia/cuda_runtime/include" + fp16}, []string{"nvidia/cu13/include" + fp16}},
		"pip, CUDA 13": {"nvidia/cu13/lib/nvrtc", []string{"nvidia/cu13/include" + fp16}, []string{"nvidia/cuda_runtime/include" + fp16}},
	} {
		var pairs []string
		for _, file := range append(c.others, c.ours...) {
			pairs = append(pairs, file, "")
		}
		root := folder(t, pairs...)
		var want []string
		for _, file := range c.ours {
			want = append(want, filepath.Join(root, strings.NewReplacer(fp16, "", std, "", crt, "").Replace(file)))
		}
		assert.Equal(t, want, toolkit{filepath.Join(root, c.library)}.includeDirs(), name)
	}
}

func TestDeviceRuntimeIsFoundBesideTheLibrary(t *testing.T) {
	root := folder(t, "cuda/lib64/libcudadevrt.a", "linux", "windows/lib/x64/cudadevrt.lib", "windows", "nvidia/cuda_runtime/lib/libcudadevrt.a", "pip")
	for library, want := range map[string]string{"cuda/lib64/nvrtc": "linux", "windows/bin/x64/nvrtc": "windows", "nvidia/cuda_nvrtc/lib/nvrtc": "pip"} {
		assert.Equal(t, want, string(testutil.Must(toolkit{filepath.Join(root, library)}.deviceRuntime())(t)))
	}
	assert.ErrorIs(t, testutil.ErrOf(toolkit{filepath.Join(root, "other/lib/nvrtc")}.deviceRuntime()), os.ErrNotExist)
}
