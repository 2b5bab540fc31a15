package mathtest

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/driver"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/gputest"
	"github.com/purecuda/purecuda/kernel"
)

// arguments returns pairs of special values, and 2n random pairs of every size.
func arguments(n int) (pairs [][2]float32) {
	special := []float32{0, 0x1p-149, 0x1p-126, 0.49999997, 0.5, 0.75, 1, 2.5, 3, math.Pi, 88.7, 103, 32768, 1e9, math.MaxFloat32, kernel.Inf(1), kernel.NaN()}
	for _, x := range special {
		for _, y := range []float32{0, -0.5, 3, kernel.Inf(-1), kernel.NaN()} {
			pairs = append(pairs, [2]float32{x, y}, [2]float32{-x, y})
		}
	}
	r := rand.New(rand.NewPCG(1, 2))
	for range n {
		bits := r.Uint32()
		moderate := float32(r.NormFloat64() * math.Exp2(float64(r.IntN(10)-3)))
		pairs = append(pairs, [2]float32{math.Float32frombits(bits), secondArgument(bits)}, [2]float32{moderate, secondArgument(bits &^ 1)})
	}
	return pairs
}

func TestMathsKeepsItsStatedError(t *testing.T) {
	dev, n := cudatest.Device(t), 200
	if !dev.Simulated() {
		n = 1 << 16
	}
	pairs, config, s := arguments(n), driver.Cover(128, 128), gputest.Stream(t, dev)
	in, out, worst := gputest.Upload(t, s, pairs), gputest.Make[float32](t, s, len(pairs)), gputest.Make[uint64](t, s, 1)
	for function, name := range functionNames {
		native := make([]float32, len(pairs))
		require.NoError(t, runMaths(config, native, pairs, function, 0, new(uint64)))
		require.NoError(t, launchMaths(s, config, out, in, function, 0, worst))
		for where, results := range map[string][]float32{"CPU": native, "device": gputest.Download(t, s, out)} {
			for i, p := range pairs {
				if _, c := evaluate(function, p[0], p[1]); c.share(results[i]) > 1 {
					t.Errorf("on the %s, %s%v is %v, and should be %v", where, name, p, results[i], c.truth)
					break
				}
			}
		}
	}
}

func TestErrorsAreMeasuredInUlps(t *testing.T) {
	c := claim{truth: 1.5, ulps: 2}
	assert.Equal(t, 1.5, c.share(1.5+3*0x1p-23))
	assert.Greater(t, c.share(kernel.NaN()), 1.0)
	assert.Greater(t, claim{truth: 1}.share(1+0x1p-23), 1.0)
	assert.Greater(t, claim{truth: math.Copysign(0, -1), ulps: 2}.share(0), 1.0)
	assert.Equal(t, 0.5, claim{truth: 0x1p-149, ulps: 2}.share(0))
}

// A GPU is quick enough to try every float32, against package math's float64.
func TestMathsKeepsItsStatedErrorForEveryFloat(t *testing.T) {
	s := gputest.Stream(t, cudatest.GPU(t))
	none, noPairs := gputest.Make[float32](t, s, 0), gputest.Make[[2]float32](t, s, 0)
	every := int64(1) << 32
	for function, name := range functionNames {
		worst := gputest.Make[uint64](t, s, 1)
		require.NoError(t, launchMaths(s, driver.Cover(1<<22, 128), none, noPairs, function, int(every), worst))
		found := gputest.Download(t, s, worst)[0]
		share, x := math.Float32frombits(uint32(found>>32)), math.Float32frombits(uint32(found))
		t.Logf("%s uses %.3f of its allowance, at %v", name, share, x)
		assert.LessOrEqual(t, share, float32(1), "%s(%v, %v)", name, x, secondArgument(uint32(found)))
		if _, c := evaluate(function, 1, 1); c.ulps > 0 || c.absolute > 0 {
			assert.Positive(t, share, "%s rounds, so a sweep that finds no error has tried nothing", name)
		}
	}
}
