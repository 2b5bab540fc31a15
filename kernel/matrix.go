package kernel

import "github.com/purecuda/purecuda/internal/intrinsic"

// MatrixTileSize is the side of the square tiles that [MatrixMulAdd] multiplies.
const MatrixTileSize = 16

// MatrixAccumulator is a 16×16 tile of float32s, spread over the lanes of a warp. Each
// lane declares one, and holds eight of the elements. The zero value is all zeros.
//
// In its methods and in [MatrixMulAdd], a tile in memory starts at a slice's first
// element, and its rows are stride elements apart.
type MatrixAccumulator struct{ elements [8]float32 }

// position returns the row and column of a lane's ith element. The layout is that
// of two of the tensor cores' 16×8 results, side by side.
func position(lane, i int) (row, column int) {
	return lane>>2 + i&2*4, lane&3*2 + i&1 + i&4*2
}

// Load reads the tile from c. Every lane of the warp calls it.
func (a *MatrixAccumulator) Load(t Thread, c []float32, stride int) {
	checkTile(c, stride)
	for i := range a.elements {
		row, column := position(t.Lane(), i)
		a.elements[i] = c[row*stride+column]
	}
}

// Store writes the tile to c. Every lane of the warp calls it.
func (a *MatrixAccumulator) Store(t Thread, c []float32, stride int) {
	checkTile(c, stride)
	for i := range a.elements {
		row, column := position(t.Lane(), i)
		c[row*stride+column] = a.elements[i]
	}
}

// checkTile makes all the lanes panic if any would, before one has been left
// alone at an instruction that needs them all.
func checkTile[T any](tile []T, stride int) {
	if stride < MatrixTileSize || stride > len(tile) || (MatrixTileSize-1)*stride+MatrixTileSize > len(tile) {
		panic("a 16×16 tile does not fit in its slice, or its stride is less than 16")
	}
}

// MatrixMulAdd adds the product of the 16×16 tiles a and b to sum, on the tensor cores.
// All 32 lanes of a warp call it with the same tiles. It needs compute capability 8.0.
//
// The products are exact. GPUs differ in how they round the sum, and from the CPU.
func MatrixMulAdd[T Float16 | BFloat16](t Thread, sum *MatrixAccumulator, a []T, aStride int, b []T, bStride int) {
	checkTile(a, aStride)
	checkTile(b, bStride)
	if t.Ballot(true) != allLanes {
		panic("MatrixMulAdd needs all 32 lanes of a warp")
	}
	if !intrinsic.GPU {
		for i := range sum.elements {
			row, column := position(t.Lane(), i)
			total := float64(sum.elements[i])
			for k := range MatrixTileSize {
				total += float64(widen(a[row*aStride+k])) * float64(widen(b[k*bStride+column]))
			}
			sum.elements[i] = float32(total)
		}
		return
	}

	intrinsic.Require(80)
	// A lane supplies pairs of neighbours along K: four of a's, and two of b's for each half.
	group, k := t.Lane()>>2, t.Lane()&3*2
	upper, lower := group*aStride+k, (group+8)*aStride+k
	left := [4]uint32{pair(a, upper, 1), pair(a, lower, 1), pair(a, upper+8, 1), pair(a, lower+8, 1)}
	e := &sum.elements
	for half := range 2 {
		at := k*bStride + half*8 + group
		right := [2]uint32{pair(b, at, bStride), pair(b, at+8*bStride, bStride)}
		i := half * 4
		d := multiply[T](left, right, [4]float32{e[i], e[i+1], e[i+2], e[i+3]})
		e[i], e[i+1], e[i+2], e[i+3] = d[0], d[1], d[2], d[3]
	}
}

func pair[T ~uint16](s []T, i, step int) uint32 { return uint32(s[i]) | uint32(s[i+step])<<16 }

func multiply[T Float16 | BFloat16](a [4]uint32, b [2]uint32, c [4]float32) [4]float32 {
	const (
		mma      = "mma.sync.aligned.m16n8k16.row.col.f32"
		operands = ".f32 {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};"
	)
	if _, ok := any(T(0)).(Float16); ok {
		return intrinsic.Volatile[[4]float32](mma+".f16.f16"+operands, a, b, c)
	}
	return intrinsic.Volatile[[4]float32](mma+".bf16.bf16"+operands, a, b, c)
}

func widen[T Float16 | BFloat16](v T) float32 {
	if h, ok := any(v).(Float16); ok {
		return h.Float32()
	}
	return BFloat16(v).Float32()
}
