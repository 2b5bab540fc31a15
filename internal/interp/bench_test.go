package interp_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/purecuda/purecuda/async"
	"github.com/purecuda/purecuda/driver/cudatest"
	"github.com/purecuda/purecuda/internal/testutil"
)

const (
	benchThreads, benchBlock = 1 << 20, 256
	prologue                 = 10 // the instructions that kernel adds, with the final ret
)

// workload is a kernel that computes y from x.
type workload struct {
	name, body string
	// run does one thread's work in Go, and says how many instructions of the body that takes.
	run func(x []float32, i int) (y float32, instructions int)
}

func fused(a, b, c float32) float32 { return float32(math.FMA(float64(a), float64(b), float64(c))) }

var workloads = []workload{
	{"scale", "ld.global.f32 %f0, [%xi]; mul.f32 %f0, %f0, 0f40400000; st.global.f32 [%yi], %f0;",
		func(x []float32, i int) (float32, int) { return 3 * x[i], 3 }},

	// The inner loop of a tiled matrix product, in which half the instructions read shared memory.
	{"product", `ld.global.f32 %f0, [%xi]; st.shared.f32 [%st], %f0; bar.sync 0; mov.f32 %f0, 0f00000000;
		and.b32 %r0, %t, 240; mad.lo.u32 %r0, %r0, 4, %s; and.b32 %r1, %t, 15; mad.lo.u32 %r1, %r1, 4, %s;` +
		func() (steps string) {
			for k := range 16 {
				steps += fmt.Sprintf("ld.shared.f32 %%f1, [%%r0+%d]; ld.shared.f32 %%f2, [%%r1+%d]; fma.rn.f32 %%f0, %%f1, %%f2, %%f0;", 4*k, 64*k)
			}
			return steps
		}() + "st.global.f32 [%yi], %f0;",
		func(x []float32, i int) (sum float32, _ int) {
			for k := range 16 {
				sum = fused(x[i&^15+k], x[i&^255+16*k+i%16], sum)
			}
			return sum, 9 + 3*16
		}},

	{"reduction", `ld.global.f32 %f0, [%xi]; st.shared.f32 [%st], %f0; mov.u32 %r1, 128;
		step: bar.sync 0; setp.ge.u32 %p0, %t, %r1; @%p0 bra skip;
		mad.lo.u32 %r2, %r1, 4, %st; ld.shared.f32 %f1, [%r2]; max.f32 %f0, %f0, %f1; st.shared.f32 [%st], %f0;
		skip: shr.u32 %r1, %r1, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra step;
		st.global.f32 [%yi], %f0;`,
		func(x []float32, i int) (float32, int) {
			t, greatest, instructions, stride := i%benchBlock, x[i], 4+6*8, benchBlock
			for ; stride/2 > t; stride /= 2 {
				instructions += 4
			}
			for j := t; j < benchBlock; j += stride {
				greatest = max(greatest, x[i-t+j])
			}
			return greatest, instructions
		}},

	// Each thread loops for as long as its input says, so on average half of a warp is idle.
	{"divergent", `ld.global.f32 %f0, [%xi]; mul.f32 %f1, %f0, 0f42000000; cvt.rzi.s32.f32 %r0, %f1;
		loop: mul.f32 %f0, %f0, 0f3F000000; add.f32 %f0, %f0, %f1; sub.s32 %r0, %r0, 1; setp.gt.s32 %p0, %r0, 0; @%p0 bra loop;
		st.global.f32 [%yi], %f0;`,
		func(x []float32, i int) (float32, int) {
			y, turns := x[i], max(int(32*x[i]), 1)
			for range turns {
				y = y/2 + 32*x[i]
			}
			return y, 4 + 5*turns
		}},
}

// BenchmarkInterpreter reports millions of instructions a second, counting each
// thread's. Run it with GOMAXPROCS=1 in the environment for the speed of one core.
func BenchmarkInterpreter(b *testing.B) {
	x := make([]float32, benchThreads)
	for i, r := 0, rand.New(rand.NewPCG(1, 2)); i < len(x); i++ {
		x[i] = float32(r.IntN(1<<10)) / (1 << 10)
	}
	for _, w := range workloads {
		want, instructions := make([]float32, len(x)), 0
		for i := range x {
			y, n := w.run(x, i)
			want[i], instructions = y, instructions+prologue+n
		}
		for _, mode := range []string{"checked", "unchecked"} {
			b.Run(w.name+"/"+mode, func(b *testing.B) {
				var options []cudatest.Option
				if strings.HasPrefix(mode, "un") {
					options = append(options, cudatest.NoRaceChecks())
				}
				r := newRig(b, cudatest.Simulated(b, options...), kernel(w.body))
				data := testutil.Must(binary.Append(nil, binary.LittleEndian, x))(b)
				in, out, k := r.upload(data), r.upload(data), testutil.Must(r.module.Kernel("k"))(b)
				defer in.Close()
				defer out.Close()
				for b.Loop() {
					require.NoError(b, r.stream.Launch(k, shape(len(x)/benchBlock, benchBlock), in, out))
					require.NoError(b, r.stream.Wait(b.Context()))
				}
				rate := float64(instructions) * float64(b.N) / b.Elapsed().Seconds() / 1e6
				b.ReportMetric(rate, "Minstr/s")
				b.ReportMetric(rate/float64(runtime.GOMAXPROCS(0)), "Minstr/s/core")

				got := make([]float32, len(x))
				require.NoError(b, async.Download(b.Context(), async.Blocking(r.stream), data, out))
				testutil.Must(binary.Decode(data, binary.LittleEndian, got))(b)
				require.Equal(b, want, got)
			})
		}
	}
}
