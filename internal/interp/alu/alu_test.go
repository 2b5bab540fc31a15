package alu

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/internal/ptx"
)

// What each instruction computes is tested in package interp, against a GPU.

func TestWarpLoopsAgreeWithEval(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	mnemonics := []string{"setp.lt.s16", "setp.ge.u32", "setp.ne.b64", "setp.le.s64"}
	for mnemonic := range warpOps {
		mnemonics = append(mnemonics, mnemonic)
	}
	for _, mnemonic := range mnemonics {
		op, ok := Decode(ptx.NewInstruction(mnemonic))
		require.True(t, ok, mnemonic)
		mask := lowBits(8 * uint(op.Result.Size()))
		if op.Result == ptx.Pred {
			mask = 1
		}
		for range 100 {
			var d Lanes
			var in [3]Lanes
			for i := range 3 * len(d) { // with junk in the upper half, and often few bits in the lower
				in[i%3][i/3] = r.Uint64() &^ lowBits(r.UintN(32))
			}
			op.Warp(&d, &in[0], &in[1], &in[2])
			for i := range d {
				if want := op.Eval(in[0][i], in[1][i], in[2][i], 0); (want^d[i])&mask != 0 {
					t.Fatalf("%s of %x, %x, %x: %x for a warp, but %x for one thread", mnemonic, in[0][i], in[1][i], in[2][i], d[i], want)
				}
			}
		}
	}
}

// The product is halfway between two float32 values, and the addend too small for a float64 sum to keep.
func TestFusedMultiplyAddRoundsOnce(t *testing.T) {
	op, _ := Decode(ptx.NewInstruction("fma.rn.f32"))
	a, c, want := Lanes{bits32(1 + 0x1p-12)}, Lanes{bits32(0x1p-80)}, bits32(1+0x1p-11+0x1p-23)
	assert.Equal(t, want, op.Eval(a[0], a[0], c[0], 0))
	op.Warp(&c, &a, &a, &c)
	assert.Equal(t, want, c[0])
}

func TestUnknownModifiersAreRefused(t *testing.T) {
	for _, mnemonic := range []string{"add", "add.s32.fast", "add.f32x2", "mul.s32", "cvt.rs.f16x2.f32", "cvt.s32.f32", "setp.s32", "shf.l.b32"} {
		_, ok := Decode(ptx.NewInstruction(mnemonic))
		assert.False(t, ok, mnemonic)
	}
}

func TestConstantsTakeTheInstructionsType(t *testing.T) {
	for _, c := range []struct {
		constant ptx.Operand
		as       ptx.Type
		want     uint64
	}{
		{ptx.NewFloat64(0.1), ptx.F32, uint64(math.Float32bits(0.1))},
		{ptx.NewFloat32(1.5), ptx.F64, math.Float64bits(1.5)},
		{ptx.NewFloat32(1.5), ptx.B32, uint64(math.Float32bits(1.5))},
		{ptx.Int(2), ptx.Pred, 1},
		{ptx.Int(-1), ptx.S64, math.MaxUint64},
	} {
		got, ok := Constant(c.constant, c.as)
		assert.True(t, ok)
		assert.Equal(t, c.want, got, "%v as %s", c.constant, c.as)
	}
}
