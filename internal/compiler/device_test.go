package compiler

// These tests run kernels whose threads work together, which TestAgainstNative cannot.

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/compiler/compare"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/testutil"
)

// compiledKernel compiles a kernel of testdata/kernels for blocks of 64 threads, and
// with -keep saves the result. For a machine without Go, scripts/gpu-bundle puts such
// results in testdata/compiled, and they are used instead.
func compiledKernel(t *testing.T, name string) (c compare.Compiled) {
	file := name + ".kernel.json"
	if saved, err := os.ReadFile(filepath.Join("testdata/compiled", file)); err == nil {
		require.NoError(t, json.Unmarshal(saved, &c))
		return c
	}
	c = portable(testutil.Must(compileKernel(t, name, 64))(t))
	if *keep != "" {
		require.NoError(t, os.MkdirAll(*keep, 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(*keep, file), testutil.Must(json.Marshal(c))(t), 0o666))
	}
	return c
}

// runKernel launches each entry of a kernel with one block of 64 threads, on a
// slice of zeros. It passes check the slice and the text of any panic.
func runKernel(t *testing.T, dev *driver.Device, name string, length, n int, check func(x []int64, panicked string)) {
	result := compiledKernel(t, name)
	module, s := testutil.Must(dev.LoadModule([]byte(result.PTX)))(t), gputest.Stream(t, dev)
	defer module.Close()
	for _, name := range []string{result.General, result.Fast} {
		x, record := gputest.Upload(t, s, make([]int64, length)), gputest.Upload(t, s, make([]uint32, 16))
		require.NoError(t, s.Launch(testutil.Must(module.Kernel(name))(t), driver.Cover(64, 64), x, int64(length), int64(n), record, int64(0)))
		panicked := ""
		if words := gputest.Download(t, s, record); words[0] != 0 {
			panicked = result.Sites[words[1]].Text
		}
		check(gputest.Download(t, s, x), panicked)
	}
}

const outOfRange = "index out of range [{x}] with length {y}"

func TestBarriersLeaveOutFailedThreads(t *testing.T) {
	runKernel(t, gputest.Device(t), "barriers", 70, 20, func(x []int64, panicked string) {
		assert.Equal(t, outOfRange, panicked)
		assert.Equal(t, []int64{64 - 7, 20}, x[:2]) // the odd threads from 51 on fail
	})
}

func TestWaitingEndsAfterPanic(t *testing.T) {
	dev := gputest.Device(t)
	runKernel(t, dev, "waitsForPanic", 2, 1, func(x []int64, panicked string) {
		assert.Empty(t, panicked)
		assert.Equal(t, []int64{1, 1}, x)
	})
	runKernel(t, dev, "waitsForPanic", 2, 2, func(x []int64, panicked string) {
		assert.Equal(t, outOfRange, panicked)
		assert.Equal(t, []int64{0, 0}, x)
	})
}

func TestAtomicsOrderPlainAccesses(t *testing.T) {
	runKernel(t, gputest.Device(t), "lock", 2, 3, func(x []int64, panicked string) {
		assert.Empty(t, panicked)
		assert.Equal(t, []int64{64 * 3, 0}, x)
	})
}

func TestPointersToAnySpace(t *testing.T) {
	runKernel(t, gputest.Device(t), "spaces", 64, 4, func(x []int64, panicked string) {
		assert.Empty(t, panicked)
		for i, got := range x {
			assert.Equal(t, []int64{1, 30, 100, 0}[i%4], got, "thread %d", i)
		}
	})
}

const printed = "100%: 259 3 false 64.75 18446744073709551615\n"

func TestPrintln(t *testing.T) {
	var output strings.Builder
	runKernel(t, cudatest.Simulated(t, cudatest.KernelOutput(&output)), "prints", 1, 259, func([]int64, string) {})
	assert.Equal(t, strings.Repeat(printed, 2), output.String())
}

// A GPU prints through C's standard output, so only a parent process can read it.
func TestPrintlnOnAGPU(t *testing.T) {
	dev := cudatest.GPU(t)
	if testutil.IsChild(t) {
		runKernel(t, dev, "prints", 1, 259, func([]int64, string) {})
		return
	}
	compiledKernel(t, "prints") // skips where the child would
	out, err := testutil.Command(t, t.Name()).Output()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), strings.Repeat(printed, 2))
}
