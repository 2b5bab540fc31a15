package headertest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/version"
)

// facts pairs a package's declarations with their C names.
type facts struct {
	types  []typeFact
	consts []constFact
	funcs  []funcFact
}

type typeFact struct {
	release, c string
	goType     reflect.Type
	members    string // "cName GoName, ..."
}

type constFact struct {
	release, c string
	value      any // an int64, a uint64, a float64 or a string
}

type funcFact struct {
	symbol      string
	since, last int // the releases that declare it
	major       int // not 0 if the symbol has another form in another major version
	goFunc      any
}

type library struct {
	facts
	*catalog.Library

	// The loader calls the library's probe for its version. A recorder runs
	// probeBody instead of recording that call.
	probeBody string

	// exports is a file that exports the library's symbols, relative to the
	// directory that holds its header, if the header's package has one.
	exports string
}

const cublasProbe = "*value = type == 0 ? CUBLAS_VER_MAJOR : type == 1 ? CUBLAS_VER_MINOR : 0;"

var libraries = []library{
	{cuFacts, catalog.Driver, "*driverVersion = CUDA_VERSION;", ""},
	{cudartFacts, catalog.Runtime, "*runtimeVersion = CUDART_VERSION;", ""},
	{nvrtcapiFacts, catalog.NVRTC, "*major = 12; *minor = 0;", ""},
	{nvmlFacts, catalog.NVML, `strcpy(version, NVML_API_VERSION_STR ".1.2");`, "../lib/stubs/libnvidia-ml.so"},
	{cublasFacts, catalog.CUBLAS, cublasProbe, "../lib/stubs/libcublas.so"},
	{cublasltFacts, catalog.CUBLASLt, cublasProbe, "../lib/stubs/libcublasLt.so"},
	{ncclFacts, catalog.NCCL, "*version = NCCL_VERSION_CODE;", "../lib/libnccl.so.2"},
}

func TestEveryLibraryIsChecked(t *testing.T) {
	require.Len(t, libraries, len(catalog.All))
	for i, lib := range libraries {
		require.Same(t, catalog.All[i], lib.Library)
	}
}

// newest is the latest pinned release of CUDA.
var newest = version.String(catalog.Toolkits[len(catalog.Toolkits)-1].Version)

// includeHeader returns C source that includes the library's header as the generator does.
func (l library) includeHeader() string {
	var source strings.Builder
	for _, name := range l.Binding.Defines {
		fmt.Fprintf(&source, "#define %s\n", name)
	}
	fmt.Fprintf(&source, "#include <stddef.h>\n#include <%s>\n", l.Binding.Header)
	return source.String()
}

// skips reports whether the catalogue leaves out a function that C can see.
func (l library) skips(symbol string) bool {
	return slices.ContainsFunc(l.Binding.Skips, func(s catalog.Skip) bool {
		return !s.Hidden && slices.ContainsFunc(s.Patterns, func(pattern string) bool {
			ok, _ := path.Match(pattern, symbol)
			return ok
		})
	})
}

func compiler() []string { return strings.Fields(cmp.Or(os.Getenv("PURECUDA_TEST_CC"), "gcc")) }

// include returns the directory of a release's headers, or skips the test.
func include(t *testing.T, release string) string {
	if !ffi.Supported || os.Getenv("PURECUDA_TEST_FIXTURES") != "" {
		t.Skip("this build cannot run a C compiler's output")
	}
	if dir := os.Getenv("PURECUDA_TEST_HEADERS"); dir != "" {
		require.DirExists(t, filepath.Join(dir, release, "crt"))
		return filepath.Join(dir, release)
	}

	cache, _ := os.UserCacheDir() // without one, the headers are not found below
	dir := filepath.Join(cmp.Or(os.Getenv("PURECUDA_CACHE"), filepath.Join(cache, "purecuda")), "headers", release)
	if _, err := os.Stat(dir); err != nil {
		t.Skip("no CUDA headers: run scripts/fetch-headers")
	}
	if _, err := exec.LookPath(compiler()[0]); err != nil {
		t.Skip("no C compiler: install gcc or set PURECUDA_TEST_CC")
	}
	return dir
}

// compile gives source to the C compiler and returns what it printed.
func compile(source string, flags ...string) (string, error) {
	cc := append(compiler(), flags...)
	cmd := exec.Command(cc[0], append(cc[1:], "-w", "-x", "c", "-")...)
	cmd.Stdin = strings.NewReader(source)
	out, err := cmd.CombinedOutput()
	return string(out), err
}
