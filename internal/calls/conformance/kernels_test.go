package conformance

import (
	_ "embed"

	"github.com/purecuda/purecuda/internal/sim"
)

//go:embed testdata/kernels.ptx
var kernelsPTX string

type pointerAndValue struct{ Pointer, Value uint64 }

// goKernels are the kernels of kernelsPTX.
var goKernels = map[string]any{
	"empty": func(*sim.Grid) {},
	"exact": func(*sim.Grid) {},
	"affine": func(g *sim.Grid, x []uint32, a, b uint32) {
		for i := range g.Threads[0] {
			x[i] = x[i]*a + b
		}
	},
	"shape": func(g *sim.Grid, out []uint32) {
		copy(out, g.Blocks[:])
		copy(out[3:], g.Threads[:])
		out[6] = g.Shared
	},
	"mixed": func(g *sim.Grid, a uint8, s pointerAndValue, b uint16, c uint64) {
		sim.Slice[uint64](g, s.Pointer)[0] = uint64(a) + s.Value + uint64(b) + c
	},
	"count":  func(g *sim.Grid) { sim.Slice[uint32](g, g.Global("counter"))[0]++ },
	"narrow": func(_ *sim.Grid, out []uint32) { out[0] = 5 },
}
