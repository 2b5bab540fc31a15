package sim

import (
	"encoding/binary"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/testutil"
)

func TestBadKernelFunctions(t *testing.T) {
	for _, fn := range []any{
		nil, 1, (func(*Grid))(nil), func() {}, func(Grid) {}, func(*Grid) error { return nil }, func(*Grid, ...int32) {},
		func(*Grid, *int32) {}, func(*Grid, string) {}, func(*Grid, [][]byte) {}, func(*Grid, struct{ p []byte }) {},
		func(*Grid, []struct{}) {},
	} {
		assert.Error(t, testutil.ErrOf(NewKernel(fn)), "%T", fn)
	}
}

func TestKernelsFault(t *testing.T) {
	for name, c := range map[string]struct {
		fn   func(*Grid, []uint32)
		want cu.Result
		text string
	}{
		"overrun":    {func(_ *Grid, x []uint32) { x[2] = 0 }, cu.ErrorIllegalAddress, "index out of range [2]"},
		"own code":   {func(*Grid, []uint32) { panic(cu.ErrorAssert) }, cu.ErrorAssert, "kernel k"},
		"Goexit":     {func(*Grid, []uint32) { runtime.Goexit() }, cu.ErrorLaunchFailed, "Goexit"},
		"Go pointer": {func(g *Grid, _ []uint32) { Slice[*int](g, 0) }, cu.ErrorLaunchFailed, "cannot hold"},
		"no map":     {func(*Grid, []uint32) { TensorMap{}.Tiling() }, cu.ErrorIllegalInstruction, "not a tensor map"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, withKernel(t, c.fn))
			r.ok(r.launch(r.alloc(12) + 4))
			err := r.sync()
			assert.ErrorIs(t, err, c.want)
			assert.ErrorContains(t, err, c.text)
		})
	}
}

func TestAPeersMemoryIsOutOfReachUntilEnabled(t *testing.T) {
	var lengths []int
	r := newRig(t, withKernel(t, func(_ *Grid, x []byte) { lengths = append(lengths, len(x)) }))
	peer := r.on(1)
	p := peer.alloc(5)
	r.ok(r.launch(p))
	r.ok(r.CtxEnablePeerAccess(r.c, peer.c))
	r.ok(r.launch(p))
	r.ok(r.sync())
	assert.Equal(t, []int{0, 5}, lengths)
}

func TestMemoryThatAKernelLookedUpIsInUse(t *testing.T) {
	found, resume := make(chan struct{}), make(chan struct{})
	r := newRig(t, withKernel(t, func(g *Grid, addr uint64) {
		x := g.Bytes(addr)
		close(found)
		<-resume
		x[0] = 1 // still mapped
	}))
	p := r.alloc(2 * heapLimit)
	r.ok(r.launch(p))
	<-found
	r.refused(r.MemFree(r.c, p), "still uses it")
	close(resume)
	r.ok(r.sync())
}

func TestKernelsMustMatchTheirDeclarations(t *testing.T) {
	r := newRig(t, withKernel(t, func(*Grid, []byte, int32) {}))
	r.refused(testutil.ErrOf(r.ModuleGetFunction(r.c, r.load(8, 8), "k")), "parameters of [8 4] bytes, but its PTX has [8 8]")
	m := r.load(8, 4)
	r.refused(r.launchIn(m, uint64(0)), "takes 2 arguments and is given 1")
	r.refused(r.launchIn(m, uint64(0), uint64(0)), "has 8 bytes, not 4")
}

func TestABinaryModuleHasTheRegisteredKernels(t *testing.T) {
	cubin, fatbin := make([]byte, 100), make([]byte, 100)
	copy(cubin, "\x7fELF")
	cubin[18] = 190
	binary.LittleEndian.PutUint32(fatbin, 0xBA55ED50)
	r := newRig(t, withKernel(t, func(_ *Grid, b uint8, x []uint8) { x[0] = b }))
	for i, image := range [][]byte{cubin, fatbin} {
		m, _, err := r.ModuleLoadData(r.c, image)
		r.ok(err)
		offset, size, err := r.FuncGetParamInfo(r.c, testutil.Must(r.ModuleGetFunction(r.c, m, "k"))(t), 1)
		r.ok(err)
		assert.Equal(t, [2]int{8, 8}, [2]int{offset, size})
		p := r.alloc(1)
		r.ok(r.launchIn(m, uint8(i), p))
		assert.Equal(t, []byte{uint8(i)}, r.read(p, 1))
		assert.ErrorIs(t, testutil.ErrOf(r.ModuleGetFunction(r.c, m, "other")), cu.ErrorNotFound)
	}
}

func TestAnImageForAnotherGPU(t *testing.T) {
	r := newRig(t, Config{Major: 10, Minor: 0})
	load := func(image []byte) error {
		_, _, err := r.ModuleLoadData(r.c, image)
		return err
	}
	cubin := func(abi byte, flags uint32) []byte {
		image := append([]byte("\x7fELF"), make([]byte, 100)...)
		image[8], image[18] = abi, 190
		binary.LittleEndian.PutUint32(image[48:], flags)
		return image
	}
	assert.NoError(t, load(cubin(8, 0x6006402)))
	assert.ErrorContains(t, load(cubin(8, 0x6005a04)), "sm_90")
	assert.ErrorContains(t, load(cubin(7, 0x500550)), "sm_80")
	assert.ErrorIs(t, load([]byte(".version 8.0\n.target sm_90a\x00")), cu.ErrorNoBinaryForGpu)
}

func TestAKernelReadsItsTensorMap(t *testing.T) {
	var got calls.Tiling
	r := newRig(t, withKernel(t, func(_ *Grid, m TensorMap) { got = m.Tiling() }))
	want := calls.Tiling{
		DataType: 7, Rank: 5, Base: r.alloc(64), Dims: [5]uint64{1, 2, 3, 4, 1 << 32}, Strides: [4]uint64{16, 32, 48, 1 << 39},
		Box: [5]uint32{8, 2, 256, 1, 3}, ElementStrides: [5]uint32{1, 2, 3, 4, 8}, Interleave: 1, Swizzle: 2, L2Promotion: 3, OOBFill: 1,
	}
	r.ok(r.launch(testutil.Must(r.TensorMapEncodeTiled(r.c, &want))(t)))
	r.ok(r.sync())
	assert.Equal(t, want, got)
}
