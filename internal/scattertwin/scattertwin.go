// Package scattertwin gives the simulator a Go twin of the kernel in package
// scatter. Importing it registers the twin.
package scattertwin

import (
	"github.com/purecuda/purecuda/internal/scatter"
	"github.com/purecuda/purecuda/internal/sim"
)

func init() {
	type entry struct{ Dst, Src, Size uint64 }
	k, err := sim.NewKernel(func(g *sim.Grid, table [scatter.MaxEntries]entry) {
		// A GPU copies in no particular order. Going backwards shows up callers that expect one.
		for i := int(g.Blocks[0]) - 1; i >= 0; i-- {
			e := table[i]
			copy(g.Bytes(e.Dst)[:e.Size], g.Bytes(e.Src)[:e.Size])
		}
	})
	if err != nil {
		panic(err) // the signature is fixed
	}
	sim.Register(scatter.KernelName, k)
}
