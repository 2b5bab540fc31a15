package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/testutil"
)

// BenchmarkStartup runs this test binary to its first line and back, converted and unconverted in turns,
// and reports the medians. The machine needs glibc and no Go, and the binary CGO_ENABLED=0.
func BenchmarkStartup(b *testing.B) {
	image := testutil.Must(os.ReadFile(testutil.Executable(b)))(b)
	dynamic := install(b, filepath.Join(b.TempDir(), "dynamic"), image)
	if changed, err := convert(image); !changed {
		b.Skipf("this binary is not a dynamic one that can be converted: %v", err)
	}
	static := install(b, filepath.Join(b.TempDir(), "static"), image)
	doubtful := install(b, filepath.Join(b.TempDir(), "doubtful"), withTrial(b, image))
	b.Run("this system", func(b *testing.B) { compareStartup(b, dynamic, static) })
	b.Run("with a trial", func(b *testing.B) { compareStartup(b, dynamic, doubtful) })
}

func compareStartup(b *testing.B, dynamic, static string) {
	timeRun := func(path string) time.Duration {
		cmd := exec.Command(path)
		cmd.Env = []string{exitAtOnce + "=1"}
		start := time.Now()
		require.NoError(b, cmd.Run())
		return time.Since(start)
	}
	var before, after, extra []time.Duration
	for b.Loop() {
		d, s := timeRun(dynamic), timeRun(static)
		before, after, extra = append(before, d), append(after, s), append(extra, s-d)
	}
	b.ReportMetric(0, "ns/op")
	for unit, times := range map[string][]time.Duration{"µs-dynamic": before, "µs-converted": after, "µs-extra": extra} {
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)/2].Microseconds()), unit)
	}
}
