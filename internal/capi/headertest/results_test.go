package headertest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/blas/cublas"
	"github.com/purecuda/purecuda/collective/nccl"
	"github.com/purecuda/purecuda/driver/nvml"
	"github.com/purecuda/purecuda/internal/cfixture"
	"github.com/purecuda/purecuda/internal/ffi"
)

// These tests cover what is written by hand beside the generated code.

func TestEveryStatusHasAText(t *testing.T) {
	assertTexts(t, cublasFacts, cublas.ParseResult)
	assertTexts(t, ncclFacts, nccl.ParseResult)
	assertTexts(t, nvmlFacts, nvml.ParseResult)
}

func assertTexts[R interface {
	~int32
	error
	Text() string
}](t *testing.T, f facts, parse func(string) (R, bool)) {
	statuses := 0
	for _, c := range f.consts {
		if r, ok := parse(c.c); ok {
			assert.NotEqual(t, R(12345).Text(), r.Text(), c.c)
			assert.Equal(t, fmt.Sprintf("%s (%s, %d)", r.Text(), c.c, c.value), r.Error())
			statuses++
		}
	}
	assert.Greater(t, statuses, 5)
}

func TestNCCLInitializers(t *testing.T) {
	dir, lib := include(t, newest), libraries[len(libraries)-1]
	file := filepath.Join(t.TempDir(), "initializers.c")
	require.NoError(t, os.WriteFile(file, []byte(lib.includeHeader()+`
		ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
		ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
	`), 0o600))
	handle, err := ffi.Open(cfixture.Build(t, file, "-w", "-I", dir))
	require.NoError(t, err)
	variable := func(name string) unsafe.Pointer { return ffi.Pointer(ffi.Lookup(handle, name)) }

	assert.Equal(t, *(*nccl.Config)(variable("config")), nccl.NewConfig())
	assert.Equal(t, *(*nccl.SimInfo)(variable("info")), nccl.NewSimInfo())
}
