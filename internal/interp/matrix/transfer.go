package matrix

import (
	"encoding/binary"

	"github.com/purecuda/purecuda/internal/interp/alu"
)

// Transfer is a decoded wmma.load or wmma.store. In memory a matrix consists of
// lines, which are its rows or its columns, and lie a stride apart.
type Transfer struct {
	Fragment
	Length    int // elements in a line, which is the default stride
	Alignment int // bytes, of every line

	columnMajor bool
	run         int // elements in each access
}

// Access is a part of a matrix that one thread reads or writes.
type Access struct {
	Lane, Line   int
	Offset, Size int // bytes
}

// DecodeTransfer takes the operand, layout, shape and type of a wmma.load or a
// wmma.store. It returns nil if there is no such instruction.
func DecodeTransfer(m *alu.Modifiers, store bool) *Transfer {
	role, layout, s, e := m.Take("a", "b", "c", "d"), m.Take("row", "col"), takeShape(m), takeElement(m)
	t := &Transfer{columnMajor: (layout == "col") != (role == "b"), run: 1}
	switch isFactor := role == "a" || role == "b"; {
	case role == "" || layout == "" || store != (role == "d"):
		return nil
	case isFactor && exists(true, s, []element{e}, nil) && (e.bits >= 8 || !t.columnMajor):
		t.Fragment = s.factor(e, role == "b", true)
	case !isFactor && exists(true, s, nil, []element{e}):
		t.Fragment = s.accumulator(e)
	default:
		return nil
	}
	if t.Length = t.columns; t.columnMajor {
		t.Length = t.rows
	}
	if t.columnMajor == t.transposed {
		t.run = e.perRegister()
	}
	// The manual asks for the size of a fragment, but CUDA C++ promises no more than 16 bytes.
	t.Alignment = min(t.Count*e.registerBits()/8, 16)
	return t
}

// StrideBits returns the bits that a stride of so many elements spans.
func (t *Transfer) StrideBits(stride int64) int64 { return stride * int64(t.bits) }

func (t *Transfer) access(p place) Access {
	line, along := p.row, p.column
	if t.columnMajor {
		line, along = along, line
	}
	return Access{Lane: int(p.lane), Line: int(line), Offset: int(along) * t.bits / 8, Size: t.run * t.bits / 8}
}

// Load fills registers with a matrix that it reads from memory.
// It changes them only after the last read, since one may hold the address.
func (t *Transfer) Load(to Registers, read func(Access) []byte) {
	var loaded [8]alu.Lanes
	for i := 0; i < len(t.places); i += t.run {
		var word [8]byte
		p := t.places[i]
		size := copy(word[:], read(t.access(p)))
		insert(&loaded[p.register][p.lane], binary.LittleEndian.Uint64(word[:]), p.shift, 1<<(8*size)-1)
	}
	needed := len(t.places) / warpSize / t.perRegister()
	for i, register := range to {
		*register = loaded[i%needed]
	}
}

// Store writes the matrix that registers hold to memory.
func (t *Transfer) Store(from Registers, write func(Access, []byte)) {
	var word [8]byte
	for i := 0; i < len(t.places); i += t.run {
		p := t.places[i]
		binary.LittleEndian.PutUint64(word[:], from[p.register][p.lane]>>p.shift)
		a := t.access(p)
		write(a, word[:a.Size])
	}
}

// Tile is what ldmatrix, stmatrix and movmatrix move: 8 rows of eight 16-bit
// elements, as they are in memory. It fills one register of a warp.
type Tile [8][16]byte

// Transpose exchanges the tile's rows and columns.
//
//go:norace
func (t *Tile) Transpose() {
	for i := range t {
		for j := range i {
			a, b := (*[2]byte)(t[i][2*j:]), (*[2]byte)(t[j][2*i:])
			*a, *b = *b, *a
		}
	}
}

// Get takes the tile from a register.
func (t *Tile) Get(register *alu.Lanes) {
	for lane, value := range register {
		binary.LittleEndian.PutUint32(t[lane/4][lane%4*4:], uint32(value))
	}
}

// Put stores the tile in a register.
func (t *Tile) Put(register *alu.Lanes) {
	for lane := range register {
		register[lane] = uint64(binary.LittleEndian.Uint32(t[lane/4][lane%4*4:]))
	}
}
