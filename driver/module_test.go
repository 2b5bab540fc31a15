package driver_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/alloc"
	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
)

func TestGlobal(t *testing.T) {
	dev := gputest.Device(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	global, err := k.Module.Global("counter")
	require.NoError(t, err)
	counter, err := alloc.View[uint32](global)
	require.NoError(t, err)

	require.NoError(t, async.Upload(t.Context(), s, counter, []uint32{40}))
	require.NoError(t, s.Launch(k.Count, driver.Cover(1, 1), uint32(2)))
	require.NoError(t, counter.Close(), "which leaves the module alone")
	assert.Equal(t, []uint32{42}, gputest.Download(t, s, counter))

	require.NoError(t, k.Module.Close())
	assert.ErrorIs(t, counter.Err(), driver.ErrClosed)
}

func TestMissingSymbols(t *testing.T) {
	k := gputest.Load(t, gputest.Device(t))
	_, err := k.Module.Kernel("absent")
	assert.ErrorIs(t, err, cu.ErrorNotFound)
	assert.ErrorContains(t, err, "find kernel absent")
	assert.ErrorContains(t, err, "the module's kernels are ")
	_, err = k.Module.Global("absent")
	assert.ErrorIs(t, err, cu.ErrorNotFound)
	_, err = k.Module.Kernel("scale\x00d")
	assert.ErrorIs(t, err, driver.ErrInvalid)
}

func TestLoadErrorsSayWhatDecides(t *testing.T) {
	dev := gputest.Device(t)
	info, err := dev.Info()
	require.NoError(t, err)

	_, err = dev.LoadModule(bytes.Replace(gputest.PTX, []byte(".version 7.0"), []byte(".version 99.9"), 1))
	var e *driver.Error
	require.ErrorAs(t, err, &e)
	assert.Equal(t, cu.ErrorUnsupportedPtxVersion, e.Code)
	for _, want := range []string{
		"PTX 99.9 for sm_52", "CUDA " + info.Driver.String(), "the JIT compiler says", "Update the driver",
		fmt.Sprintf("sm_%d%d", info.Capability.Major, info.Capability.Minor),
	} {
		assert.ErrorContains(t, err, want)
	}

	_, err = dev.LoadModule([]byte("__global__ void source() {}"))
	assert.ErrorContains(t, err, "neither PTX nor a cubin nor a fatbin")
}

func TestShortImagesNeverReachTheDriver(t *testing.T) {
	dev := gputest.Device(t)
	elf := append([]byte("\x7fELF"), make([]byte, 60)...)
	elf[40], elf[60] = 64, 3 // three sections, after the header
	fatbin := []byte{0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	for _, image := range [][]byte{nil, elf[:10], elf, fatbin[:8], fatbin} {
		_, err := dev.LoadModule(image)
		assert.ErrorIs(t, err, driver.ErrInvalid, "% x", image)
	}
}

func TestLoadLeavesTheImageAlone(t *testing.T) {
	image := append(bytes.Clone(gputest.PTX), "then other bytes"...)
	_, err := gputest.Device(t).LoadModule(image[:len(gputest.PTX)])
	require.NoError(t, err)
	assert.Equal(t, "then other bytes", string(image[len(gputest.PTX):]))
}

func TestCubinAndFatbin(t *testing.T) {
	dev := cudatest.GPU(t)
	if _, err := exec.LookPath("nvcc"); err != nil {
		t.Skip("nvcc makes the images:", err)
	}
	info, err := dev.Info()
	require.NoError(t, err)
	dir := t.TempDir()
	source := filepath.Join(dir, "kernels.ptx")
	require.NoError(t, os.WriteFile(source, gputest.PTX, 0o600))
	compile := func(format string, major, minor int) []byte {
		out := filepath.Join(dir, "image")
		log, err := exec.CommandContext(t.Context(), "nvcc", format, fmt.Sprintf("-arch=sm_%d%d", major, minor), source, "-o", out).CombinedOutput()
		require.NoError(t, err, "%s", log)
		image, err := os.ReadFile(out)
		require.NoError(t, err)
		return image
	}

	s := gputest.Stream(t, dev)
	for _, format := range []string{"-cubin", "-fatbin"} {
		image := compile(format, info.Capability.Major, info.Capability.Minor)
		mod, err := dev.LoadModule(image)
		require.NoError(t, err, format)
		scale, err := mod.Kernel("scale")
		require.NoError(t, err)
		buf := gputest.Upload(t, s, []float32{21})
		require.NoError(t, s.Launch(scale, driver.Cover(1, 1), buf, float32(2), int64(1)))
		assert.Equal(t, []float32{42}, gputest.Download(t, s, buf))

		_, err = dev.LoadModule(image[:len(image)-1])
		assert.ErrorContains(t, err, "cut short", format)
	}
	if info.Capability.Major != 8 {
		_, err = dev.LoadModule(compile("-cubin", 8, 0))
		assert.ErrorIs(t, err, cu.ErrorNoBinaryForGpu)
	}
}

func TestModuleCloseWaitsForItsKernels(t *testing.T) {
	dev := gputest.Device(t)
	s, k := gputest.Stream(t, dev), gputest.Load(t, dev)
	buf := gputest.Upload(t, s, []float32{1})
	require.NoError(t, s.Launch(k.Spin, driver.Cover(1, 1), int64(5e6)))
	require.NoError(t, s.Launch(k.Scale, driver.Cover(1, 1), buf, float32(2), int64(1)))
	require.NoError(t, k.Module.Close())
	assert.Equal(t, []float32{2}, gputest.Download(t, s, buf))
}
