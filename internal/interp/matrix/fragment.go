package matrix

import "github.com/purecuda/purecuda/internal/ptx"

// Fragment says how a matrix is spread over the registers of a warp. B is
// described by its transpose, so that the rows of both factors have length k.
type Fragment struct {
	// Count is the number of registers in each thread. It may be more than the
	// matrix needs: then a load repeats them, and a product ignores the rest.
	Count int

	element
	rows, columns int
	transposed    bool    // the tiles are those of the transpose
	places        []place // one for each element, by register and then by lane
}

// RegisterType returns the type that a constant has in place of one of the registers.
func (f *Fragment) RegisterType() ptx.Type {
	switch f.name {
	case "f64":
		return ptx.F64
	case "f32", "tf32":
		return ptx.F32
	}
	return ptx.B32
}

// place is where an element is, in the registers and in the matrix.
type place struct {
	register, lane, shift uint8
	row, column           uint16
}

// newFragment lays out a matrix, given where the ith element of each lane belongs.
func newFragment(e element, rows, columns int, locate func(lane, i int) (row, column int)) Fragment {
	f := Fragment{Count: rows * columns / warpSize / e.perRegister(), element: e, rows: rows, columns: columns}
	for register := range f.Count {
		for lane := range warpSize {
			for i := range e.perRegister() {
				row, column := locate(lane, register*e.perRegister()+i)
				f.places = append(f.places, place{uint8(register), uint8(lane), uint8(i * e.bits), uint16(row), uint16(column)})
			}
		}
	}
	return f
}

// tiled is the layout of tensor cores. A matrix consists of tiles of 8 rows. Four
// threads share each row of a tile, and each has a run of adjacent elements.
// Tiles go down and then across a band of rows, and then on to the next band.
func tiled(e element, rows, columns, run, band int) Fragment {
	down, across := min(band, rows)/8, columns/(4*run)
	return newFragment(e, rows, columns, func(lane, i int) (row, column int) {
		tile := i / run
		row = tile/(down*across)*band + tile%down*8 + lane/4
		return row, (tile/down%across*4+lane%4)*run + i%run
	})
}

// wide reports whether a GPU computes the transpose of the product, in which A and B change places.
func (s shape) wide() bool { return s.n == 32 }

// factor returns the layout of A, or that of B.
func (s shape) factor(e element, isB, wmma bool) Fragment {
	rows, band := s.m, 16
	if isB {
		rows = s.n
	}
	if isB != s.wide() {
		band = 8
	}
	f := tiled(e, rows, s.k, e.perRegister(), band)
	if wmma && e.name == "f16" {
		f.Count = 8 // which sm_70 needed
	}
	return f
}

// accumulator returns the layout of C or D.
func (s shape) accumulator(e element) Fragment {
	if !s.wide() {
		return tiled(e, s.m, s.n, 2, 16)
	}
	f := tiled(e, s.n, s.m, 2, 16)
	f.rows, f.columns, f.transposed = s.m, s.n, true
	for i, p := range f.places {
		f.places[i].row, f.places[i].column = p.column, p.row
	}
	return f
}

// The half-precision mma.m8n8k4 is four products at once. Each belongs to a
// quad pair: four adjacent threads and those 16 lanes above. Its fragments hold the
// four matrices one below the other, and quadRow is the first of a lane's four rows.
func quadRow(lane int) int { return lane%16/4*8 + lane/16*4 }

// quadFactor returns the layout of A or B in mma.m8n8k4. AlongK is true for a row-major A and a column-major B.
func quadFactor(e element, alongK bool) Fragment {
	return newFragment(e, 4*8, 4, func(lane, i int) (row, column int) {
		if alongK {
			return quadRow(lane) + lane%4, i
		}
		return quadRow(lane) + i, lane % 4
	})
}

// quadAccumulator returns the layout of C or D in mma.m8n8k4.
func quadAccumulator(e element) Fragment {
	return newFragment(e, 4*8, 8, func(lane, i int) (row, column int) {
		if e.bits == 16 {
			return quadRow(lane) + lane%4, i
		}
		return quadRow(lane) + lane&1 + i&2, i&4 + lane&2 + i&1
	})
}

// gather returns the matrix that the registers hold, row after row, with each element decoded.
//
//go:norace
func gather[T any](f *Fragment, from Registers, decode func(bits uint64) T) []T {
	matrix, mask := make([]T, len(f.places)), f.mask()
	for _, p := range f.places {
		matrix[int(p.row)*f.columns+int(p.column)] = decode(from[p.register][p.lane] >> p.shift & mask)
	}
	return matrix
}

// scatter fills registers with a matrix.
//
//go:norace
func (f *Fragment) scatter(to Registers, matrix []uint64) {
	for _, p := range f.places {
		insert(&to[p.register][p.lane], matrix[int(p.row)*f.columns+int(p.column)], p.shift, f.mask())
	}
}

// insert replaces the bits of a register that mask<<shift names.
//
//go:norace
func insert(register *uint64, value uint64, shift uint8, mask uint64) {
	*register = *register&^(mask<<shift) | value&mask<<shift
}
