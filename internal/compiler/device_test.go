package compiler

// These tests run kernels whose threads work together, which TestAgainstNative cannot.

import (
	"encoding/json"
	"os"
	"os/exec"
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

// compiledKernel compiles a kernel of testdata/kernels for blocks of 64 threads. With
// -keep it saves the result, or, on a machine without Go, reads what was saved.
func compiledKernel(t *testing.T, name string) (c compare.Compiled) {
	saved := filepath.Join(*keep, name+".json")
	if _, err := exec.LookPath("go"); err != nil && *keep != "" {
		require.NoError(t, json.Unmarshal(testutil.Must(os.ReadFile(saved))(t), &c))
		return c
	}
	c = portable(testutil.Must(compileKernel(t, name, 64))(t))
	if *keep != "" {
		require.NoError(t, os.MkdirAll(*keep, 0o777))
		require.NoError(t, os.WriteFile(saved, testutil.Must(json.Marshal(c))(t), 0o666))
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

func TestPrintln(t *testing.T) {
	var output strings.Builder
	runKernel(t, cudatest.Simulated(t, cudatest.Output(&output)), "prints", 1, 259, func([]int64, string) {})
	assert.Equal(t, strings.Repeat("100%: 259 3 false 64.75 18446744073709551615\n", 2), output.String())
}
