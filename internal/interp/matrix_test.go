package interp_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/float16"
)

// Package matrix has the tests of each instruction's results.

const (
	fragmentA = "{%r0, %r1, %r2, %r3, %r4, %r5, %r6, %r7}"
	fragmentB = "{%r8, %r9, %r10, %r11, %r12, %r13, %r14, %r15}"
	fragmentC = "{%f0, %f1, %f2, %f3, %f4, %f5, %f6, %f7}"
)

// Two warps share a matrix in shared memory, and each squares it into its half of the result.
func TestMatrixProductOfTwoWarps(t *testing.T) {
	source := kernel(`
	mad.wide.u32 %d0, %t, 8, %x; mad.lo.u32 %r2, %t, 8, %s;
	ld.global.v2.b32 {%r0, %r1}, [%d0]; st.shared.v2.b32 [%r2], {%r0, %r1};
	bar.sync 0;
	mov.u32 %r0, %s;
	wmma.load.a.sync.aligned.row.m16n16k16.shared.f16 ` + fragmentA + `, [%r0];
	wmma.load.b.sync.aligned.row.m16n16k16.shared.f16 ` + fragmentB + `, [words];
	.reg .f32 %c; mov.f32 %c, 0f3F800000;
	wmma.mma.sync.aligned.row.row.m16n16k16.f32.f32 ` + fragmentC + `, ` + fragmentA + `, ` + fragmentB + `, {%c, %c, %c, %c, %c, %c, %c, %c};
	shr.u32 %r0, %t, 5; mad.wide.u32 %d0, %r0, 64, %y; mov.u32 %r1, 32;
	wmma.store.d.sync.aligned.row.m16n16k16.global.f32 [%d0], ` + fragmentC + `, %r1;`)
	at := func(i uint32) float32 { return float32(i*i%23) - 11 }
	x := table(128, func(i uint32) uint32 {
		return uint32(float16.FromFloat32(at(2*i))) | uint32(float16.FromFloat32(at(2*i+1)))<<16
	})
	y := make([]uint32, 16*32)
	require.NoError(t, newRig(t, cudatest.Device(t), source).run("k", shape(1, 64), x, y))
	require.Equal(t, table(len(y), func(i uint32) uint32 {
		sum := float32(1)
		for k := range uint32(16) {
			sum += at(i/32*16+k) * at(k*16+i%16)
		}
		return math.Float32bits(sum)
	}), y)
}

func TestMatrixMistakes(t *testing.T) {
	const (
		loadA  = "wmma.load.a.sync.aligned.row.m16n16k16.global.f16 " + fragmentA
		storeD = "wmma.store.d.sync.aligned.row.m16n16k16.global.f32 "
		tile   = "ldmatrix.sync.aligned.m8n8.x1"
	)
	for _, c := range []struct {
		name, body string
		threads    int
		want       string
	}{
		{"last row outside", loadA + ", [%x], 40;", 32, "out of bounds"},
		{"store outside", storeD + "[%y+32], " + fragmentC + ";", 32, "out of bounds"},
		{"odd stride", loadA + ", [%x], 18;", 32, "multiple of 16 bytes"},
		{"odd address", loadA + ", [%x+4];", 32, "multiple of 16 bytes"},
		{"misaligned row", tile + ".shared.b16 {%r0}, [%st];", 32, "misaligned"},
		{"tile in global memory", tile + ".b16 {%r0}, [%x];", 32, "not an address in shared memory"},
		{"part of a warp", tile + ".shared.b16 {%r0}, [%s];", 24, "only 24 are running"},
		{"no barrier", "st.shared.b32 [%st], %t; " + tile + ".shared.b16 {%r0}, [%s];", 64, "race"},
		{"two warps store a tile", "and.b32 %r0, %t, 7; mad.lo.u32 %r0, %r0, 16, %s; stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r0], {%t};", 64, "race"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dev, source := cudatest.Simulated(t), kernel(c.body)
			_ = newRig(t, dev, source).run("k", shape(1, c.threads), make([]uint32, 256), make([]uint32, 256))
			violations := cudatest.SimulatorOf(dev).Violations()
			require.Len(t, violations, 1)
			require.ErrorContains(t, violations[0], c.want)
			require.ErrorContains(t, violations[0], lineOf(t, source, c.body))
		})
	}
}

func TestMatrixFormsThatAreRefused(t *testing.T) {
	const operands = " {%f0, %f1, %f2, %f3}, {%r0, %r1}, {%r2}, {%f0, %f1, %f2, %f3}"
	for _, instruction := range []string{
		"mma.sp.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%f0, %f1, %f2, %f3}, {%r0, %r1}, {%r2, %r3}, {%f0, %f1, %f2, %f3}, %r4, 0",
		"mma.sync.aligned.m16n8k8.col.row.f32.f16.f16.f32" + operands,
		"mma.sync.aligned.m16n8k8.row.col.f32.f16.bf16.f32" + operands,
		"mma.sync.aligned.m16n8k9.row.col.f32.f16.f16.f32" + operands,
		"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" + operands,
		"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16" + operands,
		"mma.sync.aligned.m16n8k128.row.col.s32.b1.b1.s32" + operands,
		"wmma.load.a.sync.aligned.col.m8n8k32.s4 {%r0}, [%x]",
		"wmma.load.d.sync.aligned.row.m16n16k16.f32 " + fragmentC + ", [%x]",
		"ldmatrix.sync.aligned.m16n16.x1.trans.b8 {%r0, %r1}, [%x]",
	} {
		source := kernel(instruction + ";")
		err := newRig(t, cudatest.Simulated(t), source).run("k", shape(1, 32), []uint32{0}, []uint32{0})
		require.ErrorContains(t, err, strings.Fields(instruction)[0])
		require.ErrorContains(t, err, lineOf(t, source, instruction))
	}
}
