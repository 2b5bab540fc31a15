package ptx

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Relocation is a place in a variable's initial value that holds an address.
type Relocation struct {
	At     int64 // the offset in the variable
	Size   int   // in bytes
	Symbol Symbol
}

// Apply stores the relocation in data, given the address of its symbol's name.
func (r Relocation) Apply(data []byte, address uint64) {
	address += uint64(r.Symbol.Offset)
	if mask := r.Symbol.Mask; mask != 0 {
		address = address & mask >> bits.TrailingZeros64(mask)
	}
	copy(data[r.At:][:r.Size], binary.LittleEndian.AppendUint64(nil, address))
}

// Data returns the start of the variable's initial value. The rest of the
// variable is zero. So are the relocations, until they are applied. The error
// is an [*Error] if the initializer does not fit the variable.
func (v *Variable) Data() ([]byte, []Relocation, error) {
	if v.Init == nil {
		return nil, nil, nil
	}
	shape := v.Dims
	if v.Lanes > 0 {
		shape = append(slices.Clip(shape), int64(v.Lanes))
	}
	e := dataEncoder{variable: v}
	if err := e.encode(v.Init, shape); err != nil {
		return nil, nil, err
	}
	return e.data, e.relocations, nil
}

type dataEncoder struct {
	variable    *Variable
	data        []byte
	relocations []Relocation
}

// encode appends the values of an initializer. The PTX manual says that a short
// inner list is padded with zeros, but NVIDIA's assembler packs the values, and
// pads only at the end of the variable. This does what the assembler does.
func (e *dataEncoder) encode(init Operand, shape []int64) *Error {
	v := e.variable
	list, isList := init.(Vector)
	switch {
	case isList != (len(shape) > 0):
		return errorf(v.Line, "the braces in the initializer of %s do not match its dimensions", v.Name)
	case !isList:
		return e.scalar(init)
	case int64(len(list)) > shape[0]:
		return errorf(v.Line, "the initializer of %s has %d elements where %d fit", v.Name, len(list), shape[0])
	case v.Lanes > 0 && len(shape) == 1 && len(list) != v.Lanes:
		return errorf(v.Line, "the initializer of %s has %d elements for a vector of %d", v.Name, len(list), v.Lanes)
	}
	for _, item := range list {
		if err := e.encode(item, shape[1:]); err != nil {
			return err
		}
	}
	return nil
}

func (e *dataEncoder) scalar(init Operand) *Error {
	v := e.variable
	var word uint64
	fits := !v.Type.IsFloat()
	switch init := init.(type) {
	case Int:
		word = uint64(init)
	case Float32:
		// The assembler does not convert it for a 64-bit variable either.
		word, fits = uint64(init), v.Type == F32 || v.Type == B32 || v.Type == F64 || v.Type == B64
	case Float64:
		if word, fits = uint64(init), v.Type == F64 || v.Type == B64; !fits {
			word, fits = uint64(NewFloat32(float32(init.Value()))), v.Type == F32 || v.Type == B32
		}
	case Name:
		e.relocate(Symbol{Name: init})
	case Symbol:
		e.relocate(init)
	default:
		fits = false
	}
	if !fits {
		return errorf(v.Line, "%s has the type .%s, which cannot be initialized with %s", v.Name, v.Type, Format(init))
	}
	var bytes [16]byte
	binary.LittleEndian.PutUint64(bytes[:], word)
	e.data = append(e.data, bytes[:v.Type.Size()]...)
	return nil
}

func (e *dataEncoder) relocate(s Symbol) {
	e.relocations = append(e.relocations, Relocation{At: int64(len(e.data)), Size: e.variable.Type.Size(), Symbol: s})
}
