// Package nvrtctest is for tests that need the run-time compiler.
package nvrtctest

import (
	"os"
	"testing"

	"github.com/purecuda/purecuda/internal/loader"
)

// Need returns NVRTC's version, or skips the test with the reason. With
// PURECUDA_REQUIRE_NVRTC set it fails instead of skipping.
func Need(t testing.TB) int {
	t.Helper()
	info, err := loader.NVRTC.Load()
	if err == nil {
		return info.Version
	}
	if os.Getenv("PURECUDA_REQUIRE_NVRTC") != "" {
		t.Fatal(err)
	}
	t.Skip(err)
	return 0
}
