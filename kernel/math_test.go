package kernel

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFMARoundsOnce(t *testing.T) {
	check := func(x, y, z float32) {
		exact := new(big.Float).SetPrec(600).SetFloat64(float64(x) * float64(y))
		want, _ := exact.Add(exact, big.NewFloat(float64(z))).Float32()
		if got := FMA(x, y, z); got != want {
			t.Fatalf("FMA(%v, %v, %v) is %v, not %v", x, y, z, got, want)
		}
	}
	// These products lie halfway between two float32s, and z alone breaks the tie.
	for _, z := range []float32{0x1p-80, -0x1p-80, 0} {
		check(1+0x1p-12, 1+0x1p-12, z)
		check(-1-0x3p-12, 1+0x1p-12, z)
	}
	r := rand.New(rand.NewPCG(1, 2))
	number := func() float32 { return float32(math.Ldexp(r.NormFloat64(), r.IntN(140)-80)) }
	for range 5000 {
		check(number(), number(), number())
	}
	require.Equal(t, Inf(1), FMA(Inf(1), 1, 1))
}

// The GPU's algorithms also run natively, which tries far more arguments than the
// interpreter has time for. Only their few approximate instructions differ.
func TestFloat32AlgorithmsKeepTheirStatedError(t *testing.T) {
	for name, c := range map[string]struct {
		got         func(float32) float32
		want        func(float64) float64
		ulps, limit float64
	}{
		"Exp":  {exp32, math.Exp, 3, 88.7},
		"Log":  {log32, math.Log, 1, math.MaxFloat32},
		"Log2": {binaryLog32, math.Log2, 2, math.MaxFloat32},
		"Sin":  {func(x float32) float32 { return sin32(x, 0) }, math.Sin, 2, maxQuickAngle},
		"Cos":  {func(x float32) float32 { return sin32(x, 1) }, math.Cos, 2, maxQuickAngle},
		"Tanh": {tanh32, math.Tanh, 2, math.MaxFloat32},
		"Erf":  {erf32, math.Erf, 2, math.MaxFloat32},
	} {
		worst := 0.0
		for bits := uint64(1); bits < 1<<32; bits += 30011 {
			x := math.Float32frombits(uint32(bits))
			want := c.want(float64(x))
			if math.IsNaN(want) || math.Abs(float64(x)) > c.limit {
				continue
			}
			_, exponent := math.Frexp(max(math.Abs(want), 0x1p-126))
			worst = max(worst, math.Abs(float64(c.got(x))-want)/math.Ldexp(1, exponent-24))
		}
		t.Logf("%s: %.2f ulps", name, worst)
		require.LessOrEqual(t, worst, c.ulps, name)
	}
}
