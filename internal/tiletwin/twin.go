// Package tiletwin gives the simulator a Go twin of each kernel in package
// tilekernel. Importing it registers them.
//
// A twin does only the work that its grid covers, and faults where a GPU would:
// on a misaligned access, a bad address or too little shared memory.
package tiletwin

import (
	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/sim"
	tk "github.com/purecuda/purecuda/internal/tilekernel"
)

func init() {
	for i := range tk.All {
		k := (*twin)(&tk.All[i])
		var fn any
		switch {
		case k.Path == tk.Bulk:
			fn = k.bulk
		case k.Task == tk.Transpose:
			fn = k.transpose
		default:
			fn = k.box
		}
		kernel, err := sim.NewKernel(fn)
		if err != nil {
			panic(err) // the signatures are fixed
		}
		sim.Register(tk.All[i].Name(), kernel)
	}
}

type twin tk.Kernel

func require(ok bool, fault cu.Result) {
	if !ok {
		panic(fault)
	}
}

// memory is what a kernel can reach from one pointer.
type memory struct {
	addr  uint64
	bytes []byte
}

func memoryAt(g *sim.Grid, addr uint64) memory { return memory{addr, g.Bytes(addr)} }

// at is one access.
func (m memory) at(offset int64, size int) []byte {
	require((m.addr+uint64(offset))%uint64(size) == 0, cu.ErrorMisalignedAddress)
	return m.bytes[offset : offset+int64(size)]
}

// covered returns how many of an order's points the grid reaches.
func (k *twin) covered(g *sim.Grid, order tk.Order, perBlock int) uint32 {
	require(int(g.Threads[0]) == k.Threads, cu.ErrorLaunchFailed)
	return uint32(min(uint64(order.Count), uint64(g.Blocks[0])*uint64(perBlock)))
}

func (k *twin) box(g *sim.Grid, dstAddr, srcAddr uint64, b tk.Box) {
	dst, src := memoryAt(g, dstAddr), memoryAt(g, srcAddr)
	for i := range k.covered(g, b.Units, k.Threads*k.Steps) {
		to, from, has := int64(0), b.SrcStart, true
		for d, c := range b.Units.At(i) {
			to, from = to+int64(c)*b.DstStep[d], from+int64(c)*b.SrcStep[d]
			has = has && c-b.First[d] < b.Length[d]
		}
		switch unit := dst.at(to, k.Width); {
		case k.Task == tk.Reduce:
			combine(b.Arithmetic, unit, src.at(from, k.Width))
		case has:
			copy(unit, src.at(from, k.Width))
		default:
			fill(unit, byte(b.Padding))
		}
	}
}

func fill(b []byte, value byte) {
	for i := range b {
		b[i] = value
	}
}

func (k *twin) transpose(g *sim.Grid, dstAddr, srcAddr uint64, m tk.Matrices) {
	dst, src := memoryAt(g, dstAddr), memoryAt(g, srcAddr)
	side, width := int64(k.Side), int64(k.Width)
	if k.Path == tk.Pipelined {
		bits := int64(dstAddr|srcAddr) | m.DstRow | m.DstPlane | m.SrcRow | m.SrcPlane | int64(m.Rows|m.Cols)*width
		require(bits%tk.Vector == 0, cu.ErrorMisalignedAddress)
	}
	for i := range k.covered(g, m.Tiles, 1) {
		at := m.Tiles.At(i)
		top, left, plane := int64(at[0])*side, int64(at[1])*side, int64(at[2])
		for row := top; row < min(top+side, int64(m.Rows)); row++ {
			for col := left; col < min(left+side, int64(m.Cols)); col++ {
				copy(dst.at(plane*m.DstPlane+col*m.DstRow+row*width, k.Width), src.at(plane*m.SrcPlane+row*m.SrcRow+col*width, k.Width))
			}
		}
	}
}
