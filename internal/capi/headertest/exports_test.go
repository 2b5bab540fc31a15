package headertest

import (
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/ffi"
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
			if ffi.Lookup(handle, lib.probe) == 0 {
				lib = libraries[1]
			}
			probe := ffi.Lookup(handle, lib.probe)
			require.NotZero(t, probe, "neither libcuda nor libcudart")
			var version int32
			require.Zero(t, ffi.Call6(probe, uintptr(unsafe.Pointer(&version)), 0, 0, 0, 0, 0))

			found := 0
			for _, f := range lib.funcs {
				// The driver keeps old symbols for ever. The runtime drops them.
				if f.since <= int(version) && (lib.name == "cu" || int(version) <= f.last) {
					assert.NotZero(t, ffi.Lookup(handle, f.symbol), f.symbol)
					found++
				}
			}
			assert.Greater(t, found, 200)
			t.Logf("version %d: %d functions", version, found)
		})
	}
}
