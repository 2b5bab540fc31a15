package tiletwin

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/sim"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

// engine moves boxes of a tensor of rank 3, as the copy engine does.
type engine struct {
	calls.Tiling
	memory []byte
	width  int
}

func newEngine(g *sim.Grid, m sim.TensorMap) *engine {
	t := m.Tiling()
	require(t.Rank == 3, cu.ErrorIllegalInstruction)
	return &engine{t, g.Bytes(uint64(t.Base)), [...]int{1, 2, 4, 4, 8, 8, 2, 4, 8, 2}[t.DataType]}
}

func (e *engine) newTile() []byte { return make([]byte, int(e.Box[0]*e.Box[1]*e.Box[2])*e.width) }

// rows calls fn with each part of a tile that the tensor has, and with that part of the tensor.
func (e *engine) rows(tile []byte, at [3]int64, fn func(inTile, inTensor []byte)) {
	width, cols := int64(e.width), int64(e.Box[0])
	require(at[0]*width%tk.Vector == 0, cu.ErrorIllegalInstruction)
	low, high := max(at[0], 0), min(at[0]+cols, int64(e.Dims[0]))
	for row := range int64(e.Box[1] * e.Box[2]) {
		y, z := uint64(at[1]+row%int64(e.Box[1])), uint64(at[2]+row/int64(e.Box[1]))
		if low < high && y < e.Dims[1] && z < e.Dims[2] {
			line, size := e.memory[y*e.Strides[0]+z*e.Strides[1]:], (high-low)*width
			fn(tile[(row*cols+low-at[0])*width:][:size], line[low*width:][:size])
		}
	}
}

func (e *engine) load(tile []byte, at [3]int64) {
	fill(tile, byte(0xff*e.OOBFill))
	e.rows(tile, at, func(inTile, inTensor []byte) { copy(inTile, inTensor) })
}

func (e *engine) store(tile []byte, at [3]int64) {
	// A GPU would write the rest of a row's last 16 bytes too.
	require(e.Dims[0]*uint64(e.width)%tk.Vector == 0, cu.ErrorIllegalAddress)
	e.rows(tile, at, func(inTile, inTensor []byte) { copy(inTensor, inTile) })
}

func (k *twin) bulk(g *sim.Grid, dstMap, srcMap sim.TensorMap, t tk.Tiles) {
	dst, src := newEngine(g, dstMap), newEngine(g, srcMap)
	in, out := src.newTile(), dst.newTile()
	bytes, shared := int(t.Bytes), t.Bytes
	switch k.Task {
	case tk.Transpose:
		bytes, shared, t.Side = k.Side*k.Side*k.Width, 0, [3]uint32{uint32(k.Side), uint32(k.Side), 1}
	case tk.Reduce:
		shared += (t.Bytes + 127) &^ 127
	}
	require(len(in) == bytes && len(out) == bytes, cu.ErrorLaunchTimeout) // the barrier's count would be wrong
	require(g.Shared >= shared && g.Blocks[0] <= t.Order.Count, cu.ErrorIllegalAddress)

	for i := range k.covered(g, t.Order, 1) {
		var to, from [3]int64
		for d, c := range t.Order.At(i) {
			to[d] = int64(c * t.Side[d])
			from[d] = to[d] + int64(t.Origin[d])
		}
		switch k.Task {
		case tk.Copy:
			src.load(out, from)
		case tk.Reduce:
			dst.load(out, to)
			src.load(in, to)
			combine(t.Arithmetic, out, in)
		case tk.Transpose:
			src.load(in, [3]int64{to[1], to[0], to[2]})
			for e := range k.Side * k.Side {
				copy(out[e*k.Width:][:k.Width], in[(e%k.Side*k.Side+e/k.Side)*k.Width:])
			}
		}
		dst.store(out, to)
	}
}
