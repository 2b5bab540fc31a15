package headertest

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/ffi"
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
	value      int64
}

type funcFact struct {
	symbol      string
	since, last int // the releases that declare it
	major       int // not 0 if the symbol has another form in another major version
	goFunc      any
}

type library struct {
	facts
	name, header, env string

	// The loader calls probe for the library's version. The fixture runs
	// probeBody instead of recording that call.
	probe, probeBody string
}

var libraries = []library{
	{cuFacts, "cu", "cuda.h", "PURECUDA_LIBCUDA", "cuDriverGetVersion", "*driverVersion = CUDA_VERSION;"},
	{cudartFacts, "cudart", "cuda_runtime_api.h", "PURECUDA_LIBCUDART", "cudaRuntimeGetVersion", "*runtimeVersion = CUDART_VERSION;"},
	{nvrtcapiFacts, "nvrtc", "nvrtc.h", "PURECUDA_LIBNVRTC", "nvrtcVersion", "*major = 12; *minor = 0;"},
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
