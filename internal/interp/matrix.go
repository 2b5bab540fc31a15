package interp

import (
	"math/bits"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/interp/matrix"
	"github.com/purecuda/purecuda/internal/ptx"
)

// This file connects package matrix to a warp's registers and to memory.

func init() {
	decoders["mma"] = func(d *decoder) action { return d.matrixProduct(false) }
	decoders["wmma"] = func(d *decoder) action {
		if step := d.mods.Take("load", "store", "mma"); step != "mma" {
			d.require(step != "")
			return d.fragmentTransfer(step == "store")
		}
		return d.matrixProduct(true)
	}
	decoders["ldmatrix"] = (*decoder).loadTiles
	decoders["stmatrix"] = (*decoder).storeTiles
	decoders["movmatrix"] = (*decoder).transposeTile
}

// allThreads returns an action that runs once for the warp, and needs all 32 of its threads.
func (d *decoder) allThreads(run func(w *warp)) action {
	d.require(d.mods.Flag("sync"))
	d.mods.Flag("aligned") // implied before PTX 6.3
	opcode := d.in.Opcode
	return d.wholeWarp(func(w *warp, mask uint32) {
		if mask != allLanes {
			w.mistake(lowest(mask), cu.ErrorIllegalInstruction, "%s needs all 32 threads of a warp, and only %d are running", opcode, bits.OnesCount32(mask))
		}
		run(w)
	})
}

// allThreadsInMemory is allThreads for a load or store. Which thread moves which
// element is the GPU's choice, so the access races with none of the warp's own.
func (d *decoder) allThreadsInMemory(run func(w *warp)) action {
	return d.allThreads(func(w *warp) {
		w.synchronize(allLanes)
		run(w)
		w.synchronize(allLanes)
	})
}

func (w *warp) registers(rows []operand) matrix.Registers {
	registers := make(matrix.Registers, len(rows))
	for i, o := range rows {
		registers[i] = w.row(o)
	}
	return registers
}

// fragment decodes the registers of a matrix that is read.
func (d *decoder) fragment(o ptx.Operand, f *matrix.Fragment) []operand {
	return d.sources(o, f.RegisterType(), f.Count)
}

func (d *decoder) matrixProduct(wmma bool) action {
	p := matrix.DecodeProduct(d.mods, wmma)
	d.require(p != nil)
	operands := d.operands(4, 4)
	a, b, c := d.fragment(operands[1], &p.A), d.fragment(operands[2], &p.B), d.fragment(operands[3], &p.C)
	result := d.destinations(operands[0], p.D.Count)
	return d.allThreads(func(w *warp) { p.Run(w.registers(result), w.registers(a), w.registers(b), w.registers(c)) })
}

// fragmentTransfer decodes wmma.load and wmma.store.
func (d *decoder) fragmentTransfer(store bool) action {
	t, operands := matrix.DecodeTransfer(d.mods, store), d.operands(2, 3)
	d.require(t != nil)
	a, stride := d.address(operands[1-bit(store)], d.stateSpace()), d.constant(uint64(t.Length))
	if len(operands) == 3 {
		stride = d.source(operands[2], ptx.S32)
	}
	// locate returns a function that gives the offset of each access from its thread's address.
	locate := func(w *warp) func(matrix.Access) int64 {
		var pitches [warpSize]int64
		c := w.cursor(a)
		for lane, elements := range w.row(stride) {
			pitch := t.StrideBits(int64(int32(elements)))
			if c.at(lane)%uint64(t.Alignment) != 0 || pitch%int64(8*t.Alignment) != 0 {
				w.mistake(lane, cu.ErrorMisalignedAddress, "misaligned matrix at %#x with a stride of %d elements: each row or column must start at a multiple of %d bytes",
					c.at(lane)-a.window, int32(elements), t.Alignment)
			}
			pitches[lane] = pitch / 8
		}
		return func(at matrix.Access) int64 { return int64(at.Line)*pitches[at.Lane] + int64(at.Offset) }
	}
	if store {
		rows := d.fragment(operands[1], &t.Fragment)
		return d.allThreadsInMemory(func(w *warp) {
			offset := locate(w)
			t.Store(w.registers(rows), func(at matrix.Access, data []byte) { w.write(a, at.Lane, offset(at), data) })
		})
	}
	rows := d.destinations(operands[0], t.Count)
	d.transfer.kind = fromMemory
	return d.allThreadsInMemory(func(w *warp) {
		offset := locate(w)
		t.Load(w.registers(rows), func(at matrix.Access) []byte { return w.read(a, at.Lane, offset(at), at.Size) })
	})
}

// tiles takes the modifiers of ldmatrix or stmatrix, and decodes its address.
// Threads 0 to 7 give the rows of the first tile, 8 to 15 those of the second, and so on.
func (d *decoder) tiles(o ptx.Operand) (a *address, count int, transpose bool) {
	count, space := map[string]int{"x1": 1, "x2": 2, "x4": 4}[d.mods.Take("x1", "x2", "x4")], d.stateSpace()
	d.require(count > 0 && d.mods.Flag("m8n8") && d.mods.Flag("b16") && (space == genericSpace || space == sharedSpace))
	a = d.address(o, space)
	a.space = sharedSpace // which a generic address has to be in, too
	return a, count, d.mods.Flag("trans")
}

func (d *decoder) loadTiles() action {
	operands := d.operands(2, 2)
	a, count, transpose := d.tiles(operands[1])
	rows := d.destinations(operands[0], count)
	d.transfer.kind = fromMemory
	return d.allThreadsInMemory(func(w *warp) {
		var tiles [4]matrix.Tile // all are read first, because a result may replace the address
		for lane := range 8 * count {
			line := tiles[lane/8][lane%8][:]
			copy(line, w.read(a, lane, 0, len(line)))
		}
		for i, o := range rows {
			if transpose {
				tiles[i].Transpose()
			}
			tiles[i].Put(w.row(o))
		}
	})
}

func (d *decoder) storeTiles() action {
	operands := d.operands(2, 2)
	a, count, transpose := d.tiles(operands[0])
	rows := d.sources(operands[1], ptx.B32, count)
	return d.allThreadsInMemory(func(w *warp) {
		var tile matrix.Tile
		for i, o := range rows {
			if tile.Get(w.row(o)); transpose {
				tile.Transpose()
			}
			for j := range tile {
				w.write(a, 8*i+j, 0, tile[j][:])
			}
		}
	})
}

func (d *decoder) transposeTile() action {
	d.require(d.mods.Flag("m8n8") && d.mods.Flag("trans") && d.mods.Flag("b16"))
	operands := d.operands(2, 2)
	from, to := d.source(operands[1], ptx.B32), d.destination(operands[0])
	return d.allThreads(func(w *warp) {
		var tile matrix.Tile
		tile.Get(w.row(from))
		tile.Transpose()
		tile.Put(w.row(to))
	})
}
