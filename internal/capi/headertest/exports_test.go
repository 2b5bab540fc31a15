package headertest

import (
	"debug/elf"
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/catalog"
	"github.com/purecuda/purecuda/internal/ffi"
	"github.com/purecuda/purecuda/internal/version"
)

// TestExports checks that NVIDIA's libraries export each function that the
// bindings date at or before their version.
func TestExports(t *testing.T) {
	paths := filepath.SplitList(os.Getenv("PURECUDA_TEST_LIBRARIES"))
	if len(paths) == 0 {
		t.Skip("PURECUDA_TEST_LIBRARIES names no real library")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			handle, err := ffi.Open(path)
			require.NoError(t, err)
			lib := libraries[0]
			if ffi.Lookup(handle, lib.Probe.Symbol) == 0 {
				lib = libraries[1]
			}
			probe := ffi.Lookup(handle, lib.Probe.Symbol)
			require.NotZero(t, probe, "neither libcuda nor libcudart")
			var release int32
			require.Zero(t, ffi.Call6(probe, uintptr(unsafe.Pointer(&release)), 0, 0, 0, 0, 0))

			found := 0
			for _, f := range lib.funcs {
				// The driver keeps old symbols for ever. The runtime drops them.
				if f.since <= int(release) && (lib.Library == catalog.Driver || int(release) <= f.last) {
					assert.NotZero(t, ffi.Lookup(handle, f.symbol), f.symbol)
					found++
				}
			}
			assert.Greater(t, found, 200)
			t.Logf("version %d: %d functions", release, found)
		})
	}
}

// TestPinnedExports checks the same of the libraries whose headers come with a stub, or with the
// library itself. It only reads their symbol tables.
func TestPinnedExports(t *testing.T) {
	for _, lib := range libraries {
		if lib.exports == "" {
			continue
		}
		for _, pin := range lib.Binding.Pins {
			t.Run(lib.Name+"/"+version.String(pin.Version), func(t *testing.T) {
				header, err := filepath.EvalSymlinks(filepath.Join(include(t, version.String(pin.CUDA)), lib.Binding.Header))
				require.NoError(t, err)
				exported := symbols(t, filepath.Join(filepath.Dir(header), lib.exports))
				for _, f := range lib.funcs {
					if f.since <= pin.Version && pin.Version <= f.last && f.symbol != missingFromStubs {
						assert.True(t, exported[f.symbol], f.symbol)
					}
				}
			})
		}
	}
}

// missingFromStubs is exported by cuBLASLt, but by none of its stubs.
const missingFromStubs = "cublasLtDisableCpuInstructionsSetMask"

func symbols(t *testing.T, path string) map[string]bool {
	file, err := elf.Open(path)
	require.NoError(t, err)
	defer file.Close()
	list, err := file.DynamicSymbols()
	require.NoError(t, err)
	defined := map[string]bool{}
	for _, s := range list {
		defined[s.Name] = s.Section != elf.SHN_UNDEF
	}
	return defined
}
