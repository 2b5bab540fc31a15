package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/async/tile"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/driver/nvrtc"
	"github.com/purecuda/purecuda/internal/nvrtctest"
)

func TestKernelCompiles(t *testing.T) {
	nvrtctest.Need(t)
	prog, err := nvrtc.CompileFor("sm_90", source, nvrtc.Headers(tile.Headers()), nvrtc.Names(kernelName))
	require.NoError(t, err)
	require.Empty(t, prog.Log)
}

func TestBlurMatchesTheCPU(t *testing.T) {
	dev := cudatest.Device(t)
	nvrtctest.Need(t)
	info, err := dev.Info()
	require.NoError(t, err)
	if !info.Capability.AtLeast(9, 0) {
		t.Skip("bulk tensor copies need compute capability 9.0")
	}
	require.NoError(t, run(t.Context(), dev))
}
