package tile

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/driver/nvrtc"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/internal/nvrtctest"
)

// suite is some variants of testdata/header.cu, loaded on a device.
type suite struct {
	*driver.Stream
	variants []variant
	module   *driver.Module
	symbols  map[string]string
}

// newSuite compiles for the device, or to PTX for an older target if one is given.
func newSuite(t *testing.T, target string, variants ...variant) *suite {
	t.Helper()
	nvrtctest.Need(t)
	dev := cudatest.Device(t)
	if sanitized() && len(variants) > 10 {
		// A stride that shares no factor with the lists' loops samples all of them.
		var sample []variant
		for i := 0; i < len(variants); i += 7 {
			sample = append(sample, variants[i])
		}
		variants = sample
	}
	for _, v := range variants {
		needCapability(t, dev, v.arch)
	}
	var prog *nvrtc.Program
	var err error
	if target == "" {
		prog, err = nvrtc.Compile(dev, headerKernels, headerOptions(variants)...)
	} else {
		prog, err = nvrtc.CompileFor(target, headerKernels, headerOptions(variants)...)
	}
	require.NoError(t, err)
	module, err := dev.LoadModule(prog.Image)
	require.NoError(t, err)
	return &suite{gputest.Stream(t, dev), variants, module, prog.Names}
}

func (s *suite) launch(t *testing.T, v variant, blocks, threads, shared int, args ...any) {
	t.Helper()
	k, err := s.module.Kernel(s.symbols[v.name])
	require.NoError(t, err)
	config := driver.LaunchConfig{Grid: driver.Dim{X: blocks}, Block: driver.Dim{X: threads}, SharedMemory: shared}
	require.NoError(t, s.Launch(k, config, args...), v.name)
	require.NoError(t, s.Wait(t.Context()), v.name)
}

func TestHeaderLoad(t *testing.T) {
	t.Parallel()
	s, r := newSuite(t, "", loadVariants()...), newRand(1)
	for _, v := range s.variants {
		records := randomValues[byte](r, 32*64)
		out := gputest.Make[byte](t, s.Stream, len(records))
		s.launch(t, v, 1, 32, 0, out, gputest.Upload(t, s.Stream, records))
		assert.Equal(t, records, gputest.Download(t, s.Stream, out), v.name)
	}
}

// The second target has no cp.async, and so runs the fallback.
var copyTargets = map[string]string{"native": "", "before sm_80": "compute_75"}

func TestHeaderAsyncCopy(t *testing.T) {
	t.Parallel()
	for name, target := range copyTargets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, r := newSuite(t, target, copyVariants()...), newRand(1)
			for _, v := range s.variants {
				in := randomValues[byte](r, 64*v.bytes)
				want := slices.Clone(in)
				for i := range want {
					if thread := i / v.bytes; v.kind != "none" && i%v.bytes >= thread%(v.bytes+1) {
						want[i] = map[string]byte{"zero": 0, "nan": 0xff}[v.kind]
					}
				}
				out := gputest.Upload(t, s.Stream, bytes.Repeat([]byte{0xa5}, len(in)))
				s.launch(t, v, 1, 64, 0, out, gputest.Upload(t, s.Stream, in))
				assert.Equal(t, want, gputest.Download(t, s.Stream, out), v.name)
			}
		})
	}
}

func TestHeaderGroups(t *testing.T) {
	t.Parallel()
	for name, target := range copyTargets {
		s, r := newSuite(t, target, groupVariants...), newRand(1)
		for _, v := range s.variants {
			in, out := randomValues[int32](r, 16*64), gputest.Make[int32](t, s.Stream, 16*64)
			s.launch(t, v, 1, 64, 0, out, gputest.Upload(t, s.Stream, in))
			assert.Equal(t, in, gputest.Download(t, s.Stream, out), "%s, %s", v.name, name)
		}
	}
}

func TestHeaderSpaces(t *testing.T) {
	t.Parallel()
	for _, v := range spaceVariants {
		s := newSuite(t, "", v)
		out := gputest.Upload(t, s.Stream, slices.Repeat([]int32{-1}, 10))
		s.launch(t, v, 1, 1, 4, out, gputest.Upload(t, s.Stream, []int32{1}))
		const generic = 16
		assert.Equal(t, []int32{generic | 1, generic | 2, generic | 4, generic | 8, 1, 2, 3, 4, 2, 0}, gputest.Download(t, s.Stream, out), v.name)
	}
}

func TestHeaderBarrierPhases(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "", phaseVariant)
	in := randomValues[int32](newRand(1), 16*64)
	out := gputest.Upload(t, s.Stream, slices.Repeat([]int32{-1}, len(in)+2))
	s.launch(t, phaseVariant, 1, 64, 0, out, gputest.Upload(t, s.Stream, in))
	assert.Equal(t, append(in, 0, 1), gputest.Download(t, s.Stream, out))
}

func TestHeaderCluster(t *testing.T) {
	t.Parallel()
	s := newSuite(t, "", neighbourVariant)
	out := gputest.Make[int32](t, s.Stream, 3*4)
	s.launch(t, neighbourVariant, 4, 1, 0, out)
	got := gputest.Download(t, s.Stream, out)
	for rank := range int32(4) {
		assert.Equal(t, []int32{100 + (rank+3)%4, 1, 0}, got[3*rank:3*rank+3], fmt.Sprint("block ", rank))
	}
}
